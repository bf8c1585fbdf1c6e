package dim_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

// tally keeps each row's last value, refuses those that say so, and counts how often a table is written.
type tally struct {
	dim.Applier
	rows   map[[2]string]string
	visits int
}

func (*tally) Check(dim.Write) error { return nil }

func (s *tally) Apply(_ context.Context, writes []dim.Write) (refused []dim.Refusal, _ error) {
	tables := map[*cdc.Table]bool{}
	for i, w := range writes {
		if tables[w.Row.Table()] = true; w.Row.Value(1).IsNull() {
			refused = append(refused, dim.Refusal{Index: i, Err: assert.AnError})
		} else {
			s.rows[[2]string{w.Row.Table().Name, w.Row.Value(0).String()}] = w.Row.Value(1).String()
		}
	}
	s.visits += len(tables)
	return refused, nil
}

func TestOfManyTablesTheFullestAreWrittenAndNothingIsMixedUp(t *testing.T) {
	const tables, flushKeys, changes = 200, 1000, 50_000
	var layouts []*cdc.Table
	for i := range tables {
		layouts = append(layouts, dim.Table{Name: fmt.Sprint("T", i), Columns: []string{"ID", "A"}, Key: []string{"ID"}}.Layout())
	}
	store, want := &tally{rows: map[[2]string]string{}}, map[[2]string]string{}
	sink, err := dim.NewSink(store, dim.SinkConfig{FlushKeys: flushKeys})
	require.NoError(t, err)
	var rejects cdc.Rejects
	random := rand.New(rand.NewPCG(1, 2))
	for i := range int64(changes) {
		layout, key, value := layouts[random.IntN(tables)], cdc.Int(random.Int64N(100)), cdc.Int(i)
		if i%100 == 0 {
			key, value = cdc.Int(-1-i), cdc.Null()
		} else {
			want[[2]string{layout.Name, key.String()}] = value.String()
		}
		c := cdc.Change{Op: cdc.OpInsert, Table: layout, After: cdc.NewRow(layout, key, value), Position: cdc.Position{Offset: i}, Record: fmt.Append(nil, i)}
		require.NoError(t, rejects.Collect(sink.Write(t.Context(), []cdc.Change{c})))
	}
	require.NoError(t, rejects.Collect(sink.Flush(t.Context())))
	assert.Equal(t, want, store.rows)
	assert.Less(t, store.visits, changes/flushKeys*tables*2/3, "whole buffers would each visit every table")
	require.Len(t, rejects, changes/100)
	for _, r := range rejects {
		require.Zero(t, r.Position.Offset%100)
		require.Equal(t, fmt.Sprint(r.Position.Offset), string(r.Record))
	}
}

// stuck holds the writes to T until their context ends.
type stuck struct{ dim.Store }

func (s stuck) Apply(ctx context.Context, writes []dim.Write) ([]dim.Refusal, error) {
	if writes[0].Row.Table() == layout {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return s.Store.Apply(ctx, writes)
}

func TestFlushTablePassesAnotherTablesWrite(t *testing.T) {
	store, small := dimtest.SQLite(t, ":memory:"), dim.Table{Name: "SMALL", Columns: []string{"ID"}, Key: []string{"ID"}}
	_, err := store.Define(t.Context(), small)
	require.NoError(t, err)
	sink, err := dim.NewSink(stuck{store}, dim.SinkConfig{FlushKeys: 3})
	require.NoError(t, err)
	defer sink.Discard()
	row := cdc.NewRow(small.Layout(), cdc.Text("1"))
	require.NoError(t, sink.Write(t.Context(), []cdc.Change{put("1"), put("2"), put("3"), put("4"), {Op: cdc.OpRead, Table: row.Table(), After: row}}))
	require.NoError(t, sink.FlushTable(t.Context(), "SMALL"))
	assert.Equal(t, []string{"ID=1"}, dimtest.Lines(store, "SMALL"))
}

func TestFlushTableWaitsForItsOwnTablesWrite(t *testing.T) {
	sink, store := inFlight(t.Context(), t)
	store.outcomes <- nil
	store.outcomes <- nil
	var rejects cdc.Rejects
	require.NoError(t, rejects.Collect(sink.FlushTable(t.Context(), "T")))
	assert.Len(t, rejects, 1)
	assert.Equal(t, []string{"ID=1 A=new B=y"}, dimtest.Lines(store, "T"))
}
