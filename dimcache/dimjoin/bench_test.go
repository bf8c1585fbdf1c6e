package dimjoin_test

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/jsonl"
	"github.com/dimflow/dimflow/dimcache/dimjoin"
)

// loop gives its first batch once, and then the others in turn until it has given enough.
type loop struct {
	batches     [][]cdc.Change
	given, last int
}

func (l *loop) Next(context.Context) (cdc.Batch, error) {
	if l.given++; l.given == 1 {
		return cdc.Batch{Changes: l.batches[0]}, nil
	} else if l.given > l.last {
		return cdc.Batch{}, io.EOF
	}
	return cdc.Batch{Changes: l.batches[1+l.given%(len(l.batches)-1)], More: true}, nil
}

func (*loop) Commit(context.Context) error { return nil }

func layout(name string, columns ...string) *cdc.Table {
	t := &cdc.Table{Database: "shop", Name: name, Key: []int{0}, Complete: true}
	for _, column := range columns {
		t.Columns = append(t.Columns, cdc.Column{Name: column, Type: cdc.TypeBigInt})
	}
	return t
}

// An operation is one order with six dimensions. Each transaction has 10 updates of users and 100 orders.
func BenchmarkAsOf(b *testing.B) {
	const users, perBatch = 50_000, 1000
	facts := layout("orders", "id", "order_id", "course_id", "user_id", "province_id", "source_id", "amount", "at")
	tables, text, source := []*cdc.Table{facts}, "SELECT o.*", &loop{batches: make([][]cdc.Change, 1+users/perBatch), last: 1 + b.N/perBatch}
	var rows cdc.RowBuilder
	row := func(t *cdc.Table, values ...cdc.Value) cdc.Row {
		for _, v := range values {
			rows.Add(v)
		}
		return rows.Row(t)
	}
	dimensionRow := func(t *cdc.Table, id, name int64) cdc.Row {
		return row(t, cdc.Int(id), cdc.Text(fmt.Sprint("课程", name)), cdc.Int(id%10+1))
	}
	for i, size := range []int64{users, 1000, 100, 10, 34, 5} {
		t := layout(fmt.Sprint("d", i), "id", "name", "parent")
		tables, text = append(tables, t), text+fmt.Sprintf(", d%d.name AS name%[1]d", i)
		snapshot := []cdc.Change{{Op: cdc.OpSnapshotStart, Table: t}}
		for id := range size {
			snapshot = append(snapshot, cdc.Change{Op: cdc.OpRead, Table: t, After: dimensionRow(t, id+1, id)})
		}
		source.batches[0] = append(append(source.batches[0], snapshot...), cdc.Change{Op: cdc.OpSnapshotEnd, Table: t})
	}
	for n := range int64(users) {
		batch, u := &source.batches[1+n/perBatch], tables[1]
		for i := int64(0); n%100 == 0 && i < 10; i++ {
			id := n/10 + i + 1
			*batch = append(*batch, cdc.Change{Op: cdc.OpUpdate, Table: u, Before: dimensionRow(u, id, 0), After: dimensionRow(u, id, n), Binlog: cdc.Binlog{TxRow: int32(i)}})
		}
		after := row(facts, cdc.Int(n), cdc.Int(n/3), cdc.Int(n%1000+1), cdc.Int(n*7919%users+1), cdc.Int(n%34+1), cdc.Int(n%5+1),
			cdc.NewValue(cdc.KindDecimal, "123.50"), cdc.NewValue(cdc.KindDateTime, "2022-02-22 09:00:00"))
		*batch = append(*batch, cdc.Change{Op: cdc.OpInsert, Table: facts, After: after, Binlog: cdc.Binlog{TxRow: 10, LastInTx: n%100 == 99}})
	}
	query, err := dimjoin.Parse(text + ` FROM orders o LEFT JOIN d0 ON d0.id = o.user_id LEFT JOIN d1 ON d1.id = o.course_id
		LEFT JOIN d2 ON d2.id = d1.parent LEFT JOIN d3 ON d3.id = d2.parent LEFT JOIN d4 ON d4.id = o.province_id LEFT JOIN d5 ON d5.id = o.source_id`)
	require.NoError(b, err)
	db, err := sql.Open("sqlite", filepath.Join(b.TempDir(), "join.db"))
	require.NoError(b, err)
	defer db.Close()
	join, err := dimjoin.NewAsOf(b.Context(), query, tables, db, dimjoin.Config{})
	require.NoError(b, err)
	defer join.Close()
	_, err = join.Load(b.Context())
	require.NoError(b, err)
	sink, err := jsonl.NewSink(io.Discard, jsonl.SinkConfig{Encoder: new(dimjoin.Encoder)})
	require.NoError(b, err)
	b.ReportAllocs()
	b.ResetTimer()
	require.NoError(b, join.Run(b.Context(), source, sink, cdc.RunConfig{}))
	require.InDelta(b, b.N, join.Stats().Joined, 2*perBatch)
}
