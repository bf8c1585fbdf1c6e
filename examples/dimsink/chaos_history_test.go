package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/internal/testenv"
)

const (
	hotKeys      = 32  // of each table, at any moment
	changesToAge = 200 // after which the oldest hot key cools, and another takes its place
)

var (
	chaosTables  = []string{"users", "seats", "late"} // seats has a key of two columns
	chaosColumns = []string{"a", "b", "c"}
)

type chaosRow map[string]any

// history is a seeded stream of Maxwell's messages, and the tables that it ends in.
//
// A key that stayed hot would heal a lost write with its next change. So the hot
// keys move on, and at every moment some key is getting its last change.
type history struct {
	db     testenv.Database // empty until load, and not on the job's upstream, so that no healing hides a loss
	random *rand.Rand
	rows   map[string]map[int]chaosRow
	count  atomic.Int64
}

func newHistory(t *testing.T, seed uint64) *history {
	h := &history{db: testenv.NewDatabase(t, testenv.MySQL(t)), random: rand.New(rand.NewPCG(seed, 0)), rows: map[string]map[int]chaosRow{}}
	for _, table := range chaosTables {
		h.rows[table] = map[int]chaosRow{}
	}
	return h
}

func (h *history) oldestHotKey() int { return int(h.count.Load()) / changesToAge }

func chaosKey(table string, id int) chaosRow {
	if table == "seats" {
		return chaosRow{"id": id / 4, "seat": id % 4}
	}
	return chaosRow{"id": id}
}

func (h *history) next() *kgo.Record {
	table, id := chaosTables[h.random.IntN(len(chaosTables))], h.oldestHotKey()+h.random.IntN(hotKeys)
	serial := h.count.Add(1)
	value := func() any {
		if h.random.IntN(5) == 0 {
			return nil
		}
		return "值" + strconv.FormatInt(serial, 10)
	}
	row, column := h.rows[table][id], chaosColumns[h.random.IntN(len(chaosColumns))]
	switch choice := h.random.IntN(10); {
	case row == nil:
		row = chaosKey(table, id)
		for _, column := range chaosColumns {
			row[column] = value()
		}
		h.rows[table][id] = row
		return h.record(table, id, "insert", row, nil)
	case choice < 2:
		delete(h.rows[table], id)
		return h.record(table, id, "delete", row, nil)
	case choice < 6:
		old := chaosRow{column: row[column]}
		row[column] = value()
		return h.record(table, id, "update", row, old)
	default: // as under binlog_row_image=MINIMAL
		partial := chaosKey(table, id)
		row[column] = value()
		partial[column] = row[column]
		return h.record(table, id, "update", partial, nil)
	}
}

func (h *history) bootstrap(table string) (records []*kgo.Record) {
	for _, id := range slices.Sorted(maps.Keys(h.rows[table])) {
		records = append(records, h.record(table, id, "bootstrap-insert", h.rows[table][id], nil))
	}
	return records
}

func (h *history) record(table string, id int, kind string, data, old chaosRow) *kgo.Record {
	message := chaosRow{"database": h.db.Name, "table": table, "type": kind, "data": data}
	if old != nil {
		message["old"] = old
	}
	text, _ := json.Marshal(message) // Numbers and text cannot fail.
	return kgo.KeySliceRecord(fmt.Append(nil, table, id), text)
}

// load puts the tables in MySQL as they are now.
func (h *history) load(t *testing.T) {
	db := h.db
	for _, table := range chaosTables {
		key := strings.Join(slices.Sorted(maps.Keys(chaosKey(table, 0))), ", ")
		testenv.Exec(t, db.DB, "CREATE TABLE "+table+" (id INT, seat INT, a TEXT, b TEXT, c TEXT, PRIMARY KEY ("+key+"))")
		for rows := range slices.Chunk(slices.Collect(maps.Values(h.rows[table])), 1000) {
			var values []any
			for _, row := range rows {
				values = append(values, row["id"], row["seat"], row["a"], row["b"], row["c"])
			}
			testenv.Exec(t, db.DB, "INSERT INTO "+table+" VALUES "+strings.Repeat(",(?,?,?,?,?)", len(rows))[1:], values...)
		}
	}
}
