package storetest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

// flawed is a good store, but for the fault that it names.
type flawed struct {
	dim.Store
	fault string
}

func (f flawed) Apply(ctx context.Context, writes []dim.Write) ([]dim.Refusal, error) {
	writes = slices.Clone(writes)
	edit := func(change func(cdc.Value) cdc.Value) {
		for i, w := range writes {
			var values []cdc.Value
			for _, v := range w.Row.All() {
				values = append(values, change(v))
			}
			writes[i].Row = cdc.NewRow(w.Row.Table(), values...)
		}
	}
	switch f.fault {
	case "ignores deletes":
		writes = slices.DeleteFunc(writes, func(w dim.Write) bool { return w.Delete })
	case "drops a batch's tail":
		writes = writes[:min(len(writes), 5000)]
	case "ignores fences":
		ctx = dim.WithFence(ctx, nil)
	case "ignores its context":
		ctx = context.WithoutCancel(ctx)
	case "clears absent columns":
		edit(func(v cdc.Value) cdc.Value {
			if v.IsAbsent() {
				return cdc.Null()
			}
			return v
		})
	case "trims spaces":
		edit(func(v cdc.Value) cdc.Value {
			if v.Kind() == cdc.KindText {
				return cdc.Text(strings.TrimRight(v.String(), " "))
			}
			return v
		})
	}
	refused, err := f.Store.Apply(ctx, writes)
	if f.fault == "hides refusals" {
		return nil, err
	}
	return refused, err
}

func (f flawed) Find(ctx context.Context, table string, by []string, values [][]string) ([]cdc.Row, error) {
	rows, err := f.Store.Find(ctx, table, by, values)
	switch {
	case f.fault == "finds one row":
		rows = rows[:min(1, len(rows))]
	case f.fault == "has its own error for no table" && err != nil:
		err = errors.New(err.Error())
	}
	return rows, err
}

func (f flawed) Scan(ctx context.Context, table string, after []string, limit int) ([]cdc.Row, error) {
	rows, err := f.Store.Scan(ctx, table, after, limit)
	if f.fault == "scans out of order" {
		slices.Reverse(rows)
	}
	return rows, err
}

func (f flawed) Define(ctx context.Context, table dim.Table) (dim.Table, error) {
	stored, err := f.Store.Define(ctx, table)
	if f.fault == "takes any definition" {
		return table, nil
	}
	return stored, err
}

// Each fault is tried on one check alone, which must pass without it.
func TestTheChecksCatchPlantedFaults(t *testing.T) {
	for _, test := range []struct {
		fault string
		check func(*trial)
	}{
		{"has its own error for no table", absentTable}, {"takes any definition", badDefinitions},
		{"ignores deletes", upsertPatchDelete}, {"clears absent columns", upsertPatchDelete}, {"clears absent columns", randomWrites},
		{"trims spaces", values}, {"trims spaces", keysAreBytes}, {"scans out of order", keysAreBytes}, {"finds one row", findByOthers},
		{"hides refusals", refusals}, {"ignores its context", badArguments}, {"drops a batch's tail", manyRows},
		{"ignores fences", fences},
	} {
		try := func(fault string) error {
			store := flawed{dimtest.SQLite(t, ":memory:"), fault}
			trial := &trial{ctx: t.Context(), store: store}
			trial.Open = func(context.Context) (dim.Writer, error) { return store, nil }
			if !strings.Contains(test.fault, "no table") {
				newTables(trial)
			}
			require.NoError(t, trial.err)
			test.check(trial)
			return trial.err
		}
		assert.NoError(t, try(""), test.fault)
		assert.Error(t, try(test.fault), test.fault)
	}
}

func TestASuiteNeedsAStore(t *testing.T) {
	assert.ErrorContains(t, TestStore(t.Context(), Suite{}), "Open is required")
	failure := errors.New("down")
	assert.ErrorIs(t, TestStore(t.Context(), Suite{Open: func(context.Context) (dim.Writer, error) { return nil, failure }}), failure)
}
