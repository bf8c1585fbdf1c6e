package batcher_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/internal/batcher"
	"github.com/dimflow/dimflow/internal/codec/merging"
	"github.com/dimflow/dimflow/maxwell"
)

// hotRecords are mostly updates of a few keys, in runs from two partitions.
func hotRecords(random *rand.Rand, n int) (q queue) {
	var partition int32
	for i := range n {
		table, id, kind, data, old := []string{"a", "b", "fact"}[random.IntN(3)], random.IntN(20), "update", `"v":%d,"w":%[1]d`, `"v":0`
		switch random.IntN(1000) {
		case 0:
			partition = 1 - partition
		case 1:
			old = fmt.Sprintf(`"id":%d`, 2*random.IntN(20)+int(partition)) // The row moves.
		case 2, 3, 4:
			old = `"v":0,"v":1`
		case 5, 6, 7:
			data = `"v":%d,"w":`
		case 8, 9, 10, 11:
			kind = "delete"
		case 12, 13, 14, 15:
			data = `"v":%d`
		case 16, 17, 18, 19:
			old = `"x":1`
		}
		text := fmt.Sprintf(`{"database":"d","table":%q,"type":%q,"data":{"id":%d,%s},"old":{%s}}`, table, kind, 2*id+int(partition), fmt.Sprintf(data, i), old)
		q = append(q, batcher.Record{Text: []byte(text), At: cdc.Position{Partition: partition, Offset: int64(i)}})
	}
	return q
}

// tables is what a reader holds after some records.
type tables struct {
	rows           map[string]string // each value, by table, key and column
	rejects, facts int
	changes        int
}

func (s *tables) apply(batch cdc.Batch) {
	s.rejects, s.changes = s.rejects+len(batch.Rejects), s.changes+len(batch.Changes)
	for _, c := range batch.Changes {
		if c.Table.Name == "fact" {
			s.facts++
		}
		for _, column := range []string{"v", "w", "x"} {
			from, to := c.Table.Name+c.Before.Get("id").String()+column, c.Table.Name+c.After.Get("id").String()+column
			value := s.rows[from] // A row that moves keeps what it had.
			if v := c.After.Get(column); !v.IsAbsent() && from == to {
				value = v.String()
			}
			if delete(s.rows, from); c.Op != cdc.OpDelete {
				s.rows[to] = value
			}
		}
	}
}

// Wherever a batch ends, and so wherever a commit may be, the reader holds what it would without merging.
func TestLeavingOutReplacedUpdatesChangesNoCommit(t *testing.T) {
	for seed, cores := range []int{1, 4} {
		useCores(t, cores)
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		q := hotRecords(random, 30_000)
		merged, whole := batcher.New(maxwell.NewDecoder(maxwell.DecoderConfig{})), batcher.New(maxwell.NewDecoder(maxwell.DecoderConfig{}))
		got, want := tables{rows: map[string]string{}}, tables{rows: map[string]string{}}
		merged.Select(cdc.Selection{Alone: func(c *cdc.Change) bool { return c.Changes([]int{0}) }})
		merged.Merge(&merging.Policy{
			Key:   func(table *cdc.Table) []int { return map[string][]int{"a": {0}, "b": {0}}[table.Name] },
			Count: func(_ *cdc.Table, updates int) { got.changes += updates },
		})
		for len(q) > 0 {
			taken, _ := merged.Fill(q[:min(len(q), 5000+random.IntN(5000))])
			got.apply(merged.Take(false))
			for same := q[:taken]; len(same) > 0; want.apply(whole.Take(false)) {
				n, _ := whole.Fill(same)
				same = same[n:]
			}
			q = q[taken:]
			require.True(t, maps.Equal(want.rows, got.rows), "with %d records to go", len(q))
			require.Equal(t, []int{want.changes, want.rejects, want.facts}, []int{got.changes, got.rejects, got.facts})
		}
		merged.Close()
		whole.Close()
		require.Greater(t, merged.Replaced, int64(10_000))
		require.Positive(t, got.rejects)
	}
}
