package cdctest

import (
	"maps"
	"slices"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

// Replay returns the rows that changes leave in a table that was empty, in an
// order that depends only on their keys. It takes the changes of that database
// and name, and matches their columns to the table's by name, so they may come
// from a format that tells no key. It panics if the table has none.
func Replay(table *cdc.Table, changes []cdc.Change) []cdc.Row {
	if len(table.Key) == 0 {
		panic("cdctest: Replay needs the key of " + table.String())
	}
	rows := map[string]cdc.Row{}
	for _, c := range changes {
		// Under the table's own layout, a column that a message lacks is absent.
		blank := cdc.NewRow(table)
		before, after := blank.Fill(c.Before), blank.Fill(c.After)
		switch {
		case c.Table.Database != table.Database || c.Table.Name != table.Name:
		case c.Op == cdc.OpTruncate:
			clear(rows)
		case c.Op == cdc.OpDelete:
			delete(rows, keyOf(before))
		case c.Op.IsRow():
			row, old := after.Fill(before), keyOf(before.Fill(after))
			row = row.Fill(rows[old]).Fill(rows[keyOf(row)])
			delete(rows, old)
			rows[keyOf(row)] = row
		}
	}
	var sorted []cdc.Row
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		sorted = append(sorted, rows[key])
	}
	return sorted
}

func keyOf(row cdc.Row) string {
	var key []byte
	for _, i := range row.Table().Key {
		key = rowkey.Append(key, row.Value(i).String())
	}
	return string(key)
}
