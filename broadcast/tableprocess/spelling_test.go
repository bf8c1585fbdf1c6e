package tableprocess

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
)

func TestTablesKeepTheFamilyAndTheSpelling(t *testing.T) {
	rules, err := ReadCSV(strings.NewReader("source_table;sink_table;sink_family;sink_columns;sink_row_key\n" +
		"user;DIM_USER; cf ;ID,nickName,age,LOWER(a) AS `Low`;ID\n" +
		"shop;dim_shop;;*;id\n"))
	require.NoError(t, err)
	rules = append(rules, Rule{SourceTable: "go", SinkTable: "DimGo", Columns: []string{"ID", "userId"}})
	source := func(name string, columns ...string) *cdc.Table {
		table := &cdc.Table{Database: "edu", Name: name}
		for _, column := range columns {
			table.Columns = append(table.Columns, cdc.Column{Name: column})
		}
		return table
	}
	spellings := func(sources ...*cdc.Table) (all []string) {
		router, err := NewRouter(RouterConfig{Rules: rules, Sources: sources})
		require.NoError(t, err)
		for _, table := range router.Tables() {
			all = append(all, table.SpeltName+"/"+table.Family+"/"+strings.Join(table.SpeltColumns, ","))
		}
		return all
	}
	assert.Equal(t, []string{"DIM_USER/cf/ID,nickName,Low", "//", "DimGo//userId"}, spellings())
	assert.Equal(t, []string{"DIM_USER/cf/Low,NickName,AGE", "//Id,shopName", "DimGo//userId"},
		spellings(source("user", "id", "NickName", "AGE", "a", "LOW"), source("shop", "Id", "shopName")), "the source's spelling wins")

	// Neither may start a backfill, but a store must hear of another family.
	plain := Rule{SourceTable: "user", SinkTable: "dim_user", Columns: []string{"id", "nickname", "age", "LOWER(a) AS `Low`"}}.normal()
	assert.Equal(t, fingerprint([]Rule{plain}, ""), fingerprint(rules[:1], ""))
	assert.False(t, plain.Equal(rules[0]))
	plain.Family = "cf"
	assert.True(t, plain.Equal(rules[0]))
}
