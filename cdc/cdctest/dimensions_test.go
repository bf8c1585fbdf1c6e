package cdctest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc/cdctest"
	"github.com/dimflow/dimflow/cdc/dim"
)

func TestDimensionsFindByAnyColumns(t *testing.T) {
	var store cdctest.Dimensions
	store.Define("dim_price", "shop, sku, price", "sku,shop")
	store.Define("dim_shop", "id", "id")
	store.Put("dim_price", 1, "a", 1.5)
	store.Put("DIM_PRICE", 1, "a", 2.5)
	store.Put("dim_price", int64(2), "a", nil)
	store.Put("dim_price", 1, "b", 2.5)
	store.Delete("dim_price", "b", 1)
	find := func(by []string, values ...[]string) (found string) {
		rows, err := store.Find(t.Context(), "dim_price", by, values)
		require.NoError(t, err)
		for _, row := range rows {
			found += string(row.AppendJSON(nil))
		}
		return found
	}
	assert.Equal(t, `{"SHOP":2,"SKU":"a","PRICE":null}`, find([]string{"shop", "sku"}, []string{"2", "a"}, []string{"1", "b"}))
	assert.Equal(t, `{"SHOP":1,"SKU":"a","PRICE":2.5}`, find([]string{"price"}, []string{"2.5"}, []string{""}))

	table, err := store.Describe(t.Context(), "Dim_Shop")
	require.NoError(t, err)
	assert.Equal(t, dim.Table{Name: "DIM_SHOP", Columns: []string{"ID"}, Key: []string{"ID"}}, table)
	_, err = store.Describe(t.Context(), "dim_none")
	require.ErrorIs(t, err, dim.ErrNoTable)
	assert.Panics(t, func() { store.Put("dim_price", 1) })
	assert.Panics(t, func() { store.Put("dim_shop", nil) })
	assert.Panics(t, func() { store.Define("dim_x", "a", "b") })
}
