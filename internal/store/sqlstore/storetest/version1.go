package storetest

import (
	"embed"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc/dim"
)

// The fixtures are never edited: each makes a table as version 1 stored it, a statement a line.
//
//go:embed testdata/v1
var fixtures embed.FS

// OpensVersion1 runs a dialect's fixture through exec, and has store take the table over as it is.
func OpensVersion1(t *testing.T, store dim.Store, dialect string, exec func(statement string)) {
	script, err := fixtures.ReadFile("testdata/v1/" + dialect + ".sql")
	require.NoError(t, err)
	for statement := range strings.Lines(string(script)) {
		exec(strings.TrimSpace(statement))
	}

	table := dim.Table{Name: "DIM_KEPT", Columns: []string{"ID", "NAME", "NOTE"}, Key: []string{"ID"}}
	ddl, err := store.Plan(t.Context(), table)
	require.NoError(t, err)
	assert.Empty(t, ddl)
	layout := Define(t, store, table)
	assert.Equal(t, []string{"1|JavaEE学科|<null>", "a |null|19.90"}, Texts(ScanAll(t, store, table.Name, 1), table.Columns...))

	Apply(t, store, Upsert(layout, "a ", Absent, "20.00"), Delete(layout, "1", Absent, Absent))
	assert.Equal(t, []string{"a |null|20.00"}, Texts(Find(t, store, table.Name, "ID", "1", "a", "a "), table.Columns...))
}
