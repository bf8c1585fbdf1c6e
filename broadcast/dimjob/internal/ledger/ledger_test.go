package ledger_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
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
