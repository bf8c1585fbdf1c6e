package tableprocess_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc/dim"
)

func rule(source, sink, columns, key string) tableprocess.Rule {
	return tableprocess.Rule{SourceTable: source, SinkTable: sink, Columns: strings.Split(columns, ","), Key: strings.Split(key, ",")}
}

func TestValidateNamesTheTableAndTheRemedy(t *testing.T) {
	first := rule("a", "dim_a", "id,x", "")
	for want, bad := range map[string]tableprocess.Rule{
		"source_table is empty":               rule("", "dim_b", "id", ""),
		"sink_table is empty":                 rule("b", " ", "id", ""),
		"the job's own records":               rule("b", "`dimflow_ledger`", "id", ""),
		"sink_columns is empty":               rule("b", "dim_b", " , ", ""),
		"sink_columns has NAME twice":         rule("b", "dim_b", "id,name,Name", ""),
		"a name holds a line break":           rule("b", "dim_b", "id,x\ny", ""),
		"sink_pk has ID twice":                rule("b", "dim_b", "id", "id,ID"),
		"key column ID is not in":             rule("b", "dim_b", "name", ""),
		`the rule for "a" keys DIM_A by (ID)`: rule("b", "dim_a", "id,x", "x"),
		"with other settings":                 rule("a", "dim_a", "id,y", ""),
	} {
		good, errs := tableprocess.Validate([]tableprocess.Rule{first, bad})
		assert.Len(t, good, 1)
		require.Len(t, errs, 1, want)
		assert.ErrorContains(t, errs[0], want)
		assert.ErrorContains(t, errs[0], `source_table "`+bad.SourceTable+`"`)
	}
}

func TestRulesThatAgreeShareATable(t *testing.T) {
	good, bad := tableprocess.Validate([]tableprocess.Rule{
		rule("a", "dim_t", "k1,k2,x", " K2 , k1"),
		rule("A", "DIM_T", "x,k2,k1", "k2,k1"),
		rule("b", "dim_t", "y,k1,k2", "k2,k1"),
	})
	assert.Empty(t, bad)
	assert.Len(t, good, 2)
	assert.Equal(t, []dim.Table{{Name: "DIM_T", Columns: []string{"K1", "K2", "X", "Y"}, Key: []string{"K2", "K1"}}}, tableprocess.Tables(good))
}
