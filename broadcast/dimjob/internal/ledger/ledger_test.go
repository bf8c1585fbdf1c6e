package ledger_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

func TestTwoWritersSeeEachOthersFeeders(t *testing.T) {
	store := dimtest.SQLite(t, ":memory:")
	writers := map[string]*ledger.Ledger{"a": ledger.New(store), "b": ledger.New(store)}
	for _, l := range writers {
		require.NoError(t, l.Create(t.Context()))
	}
	for database, l := range writers {
		require.NoError(t, l.Write(t.Context(), ledger.Edit{Put: []ledger.Entry{ledger.Feeder{Dimension: "D", Database: database, Table: "t"}}}))
	}
	for _, l := range writers {
		require.NoError(t, l.Refresh(t.Context()))
		assert.Len(t, l.View().Feeders("D"), 2)
	}
}

// dying makes only the first write of a call, and fails if there were more.
type dying struct{ dim.Store }

func (d dying) Apply(ctx context.Context, writes []dim.Write) ([]dim.Refusal, error) {
	if _, err := d.Store.Apply(ctx, writes[:1]); err != nil || len(writes) == 1 {
		return nil, err
	}
	return nil, assert.AnError
}

func TestACrashLeavesNoFeederWithoutItsDebt(t *testing.T) {
	store := dimtest.SQLite(t, ":memory:")
	after := ledger.New(store)
	require.NoError(t, after.Create(t.Context()))
	edit := ledger.Edit{Put: []ledger.Entry{ledger.Feeder{Dimension: "D", Table: "t"}, ledger.Recheck("D", "t feeds it now")}}
	require.ErrorIs(t, ledger.New(dying{store}).Write(t.Context(), edit), assert.AnError)
	require.NoError(t, after.Load(t.Context()))
	assert.Len(t, after.View().Feeders("D"), 1)
	assert.Len(t, after.View().Debts("D"), 1)
}
