package cdctest_test

import (
	"context"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/cdctest"
)

var items = &cdc.Table{Name: "items", Columns: []cdc.Column{{Name: "id"}, {Name: "v"}}, Key: []int{0}}

func item(values ...any) cdc.Row {
	var b cdc.RowBuilder
	for _, v := range values {
		if v == nil {
			b.Add(cdc.Value{})
		} else {
			b.Add(cdc.Text(fmt.Sprint(v)))
		}
	}
	return b.Row(items)
}

func next(t *testing.T, source cdc.Source, more bool, lines ...int64) cdc.Batch {
	t.Helper()
	batch, err := source.Next(t.Context())
	require.NoError(t, err)
	var got []int64
	for _, c := range batch.Changes {
		got = append(got, c.Position.Offset)
	}
	require.Equal(t, lines, got)
	require.Equal(t, more, batch.More)
	return batch
}

func TestSourceGoesBackToItsCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, insert := &cdctest.Source{BatchSize: 2}, cdc.Change{Op: cdc.OpInsert, Table: items}
		require.NotZero(t, next(t, source, false).CurrentAt)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := source.Next(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		time.AfterFunc(time.Second, func() { source.Add(insert, insert, insert) })
		require.Zero(t, next(t, source, true, 1, 2).CurrentAt)
		require.NoError(t, source.Commit(t.Context()))
		source.Revoke()
		next(t, source, false, 3)
		source.Restart()
		lease := next(t, source, false, 3).Lease
		source.Revoke()
		require.Error(t, lease.Err())
		require.ErrorIs(t, source.Commit(t.Context()), cdc.ErrRevoked)
		require.Equal(t, 2, source.Committed())
		next(t, source, false, 3)

		time.AfterFunc(time.Second, source.End)
		_, err = source.Next(t.Context())
		require.Equal(t, io.EOF, err)
	})
}

func TestSourceSelects(t *testing.T) {
	var source cdctest.Source
	insert, update := cdc.Change{Op: cdc.OpInsert, Table: items}, cdc.Change{Op: cdc.OpUpdate, Table: items}
	source.Add(insert, cdc.Change{Op: cdc.OpInsert, Table: &cdc.Table{}}, update, insert)
	source.Select(cdc.Selection{Tables: func(_, name string) bool { return name == "items" }, Alone: func(*cdc.Change) bool { return true }})
	for _, line := range []int64{1, 3, 4} {
		next(t, &source, false, line)
		require.NoError(t, source.Commit(t.Context()))
	}
}

func TestReplay(t *testing.T) {
	change := func(op cdc.Op, before, after cdc.Row) cdc.Change {
		return cdc.Change{Op: op, Table: items, Before: before, After: after}
	}
	var none cdc.Row
	require.Equal(t, []cdc.Row{item(2, "d"), item(4, "c"), item(5, "e")}, cdctest.Replay(items, []cdc.Change{
		change(cdc.OpInsert, none, item(9, "z")), change(cdc.OpTruncate, none, none),
		change(cdc.OpRead, none, item(1, "a")), change(cdc.OpInsert, none, item(2, "b")), change(cdc.OpInsert, none, item(3, "c")),
		change(cdc.OpDelete, item(1), none), change(cdc.OpUpdate, item(2), item(nil, "d")), change(cdc.OpUpdate, item(3), item(4)),
		change(cdc.OpUpdate, none, item(5, "e")), {Op: cdc.OpTruncate, Table: &cdc.Table{Name: "other"}},
	}))
}

func TestSelectionPassesAWrapper(t *testing.T) {
	var source cdctest.Source
	source.Add(cdc.Change{Op: cdc.OpInsert, Table: &cdc.Table{}}, cdc.Change{Op: cdc.OpInsert, Table: items})
	ctx := cdc.WithSelection(t.Context(), &cdc.Selection{Tables: func(_, name string) bool { return name == "items" }})
	batch, err := struct{ cdc.Source }{&source}.Next(ctx)
	require.NoError(t, err)
	require.Len(t, batch.Changes, 1)
	require.Same(t, items, batch.Changes[0].Table)
}

func TestSourceClaims(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, insert, receipt := &cdctest.Source{BatchSize: 1}, cdc.Change{Op: cdc.OpInsert, Table: items}, "first"
		line := func(n int64) cdc.Position { return cdc.Position{Medium: cdc.InFile, Name: "cdctest", Offset: n} }
		source.Select(cdc.Selection{Receipt: func(int32) string { return receipt }})
		source.Add(insert, insert)
		first := next(t, source, true, 1)
		require.Equal(t, &cdc.Claim{Total: 1, Parts: []cdc.Part{{Start: line(1)}}}, first.Claim)
		require.Equal(t, []cdc.Position{line(2)}, first.Reached)
		require.Zero(t, first.CurrentAt)

		time.Sleep(time.Minute)
		source.Add(insert)
		require.WithinRange(t, next(t, source, true, 2).CurrentAt, time.Now().Add(-time.Second), time.Now().Add(-1))
		caughtUp := next(t, source, false, 3).CurrentAt
		require.NoError(t, source.Commit(t.Context()))
		idle := next(t, source, false)
		require.Equal(t, caughtUp.Add(time.Second), idle.CurrentAt)
		require.Same(t, first.Claim, idle.Claim)
		require.Empty(t, idle.Reached)
		require.NoError(t, first.Lease.Err())

		receipt = "second"
		require.NoError(t, source.Commit(t.Context()))
		source.Restart()
		require.Error(t, first.Lease.Err())
		require.Equal(t, []cdc.Part{{Start: line(4), Resumed: true, Receipt: "second"}}, next(t, source, false).Claim.Parts)
	})
}
