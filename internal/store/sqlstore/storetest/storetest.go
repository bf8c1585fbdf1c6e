// Package storetest is the conformance suite that every [dim.Store] passes.
package storetest

import (
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Database is an empty database, schema or file.
type Database struct {
	// Open returns another store on it, as another process would have.
	Open func(t *testing.T, logger *slog.Logger) dim.Store

	// Drop drops a table behind the stores' backs.
	Drop func(t *testing.T, table string)
}

// Tables that the suite makes once, as DDL can take seconds. Tests that share
// one keep to their own keys, or empty it first.
var (
	// Items has a key of one column.
	Items = dim.Table{Name: "ITEMS", Columns: []string{"NAME", "ID", "NOTE"}, Key: []string{"ID"}}

	// Pairs has a key of two, in another order than its columns, and names that need quoting.
	Pairs = dim.Table{
		Name: "PAIRS-2", Columns: []string{"ORDER", "VALUE", "KEY", "名称 A.B:C-'D';`?"}, Key: []string{"KEY", "ORDER"},
		Options: "salt_buckets=2",
	}
)

// Run tests the stores of an empty database.
func Run(t *testing.T, database Database) {
	s := suite{Database: database, store: database.Open(t, nil)}
	Parallel(t, "before any table", map[string]func(*testing.T){"absent table": s.absentTable, "bad definitions": s.badDefinitions})
	Parallel(t, "definitions", map[string]func(*testing.T){"shared tables": s.defineShared, "races": s.races, "repair": s.repair})
	for _, test := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"existing table", s.existingTable}, {"upsert, patch and delete", s.upsertPatchDelete}, {"values", s.values},
		{"keys are bytes", s.keysAreBytes}, {"find by other columns", s.findByOthers}, {"refusals", s.refusals},
		{"bad arguments", s.badArguments}, {"many rows", s.manyRows}, {"random writes", s.randomWrites},
	} {
		t.Run(test.name, test.run)
	}
}

// Parallel runs tests all at once, whatever -parallel says: they mostly wait for DDL.
func Parallel(t *testing.T, name string, tests map[string]func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		var group sync.WaitGroup
		for name, test := range tests {
			group.Go(func() { t.Run(name, test) })
		}
		group.Wait()
	})
}

type suite struct {
	Database
	store dim.Store
}

// Words that stand for values which are not text, in [Upsert] and [Texts].
const (
	Null   = "<null>"
	Absent = "<absent>"
)

// Upsert returns a write of the values, in the layout's order.
func Upsert(layout *cdc.Table, texts ...string) dim.Write {
	values := make([]cdc.Value, len(texts))
	for i, text := range texts {
		if text == Null {
			values[i] = cdc.Null()
		} else if text != Absent {
			values[i] = cdc.Text(text)
		}
	}
	return dim.Write{Row: cdc.NewRow(layout, values...)}
}

// Delete is [Upsert] for a delete.
func Delete(layout *cdc.Table, texts ...string) dim.Write {
	return dim.Write{Row: Upsert(layout, texts...).Row, Delete: true}
}

// Apply makes writes, and fails the test if any is refused.
func Apply(t testing.TB, store dim.Store, writes ...dim.Write) {
	t.Helper()
	refused, err := store.Apply(t.Context(), writes)
	require.NoError(t, err)
	require.Empty(t, refused)
}

// Define defines a table, and returns its layout.
func Define(t testing.TB, store dim.Store, table dim.Table) *cdc.Table {
	t.Helper()
	_, err := store.Define(t.Context(), table)
	require.NoError(t, err)
	return table.Layout()
}

// Texts returns the named columns of each row, joined by "|".
func Texts(rows []cdc.Row, columns ...string) []string {
	lines := make([]string, len(rows))
	for i, row := range rows {
		texts := make([]string, len(columns))
		for j, column := range columns {
			if v := row.Get(column); v.Kind() == cdc.KindText {
				texts[j] = v.String()
			} else {
				texts[j] = "<" + v.Kind().String() + ">"
			}
		}
		lines[i] = strings.Join(texts, "|")
	}
	return lines
}

// Find returns the rows whose column has one of the values.
func Find(t testing.TB, store dim.Finder, table, column string, values ...string) []cdc.Row {
	t.Helper()
	tuples := make([][]string, len(values))
	for i, value := range values {
		tuples[i] = []string{value}
	}
	rows, err := store.Find(t.Context(), table, []string{column}, tuples)
	require.NoError(t, err)
	return rows
}

// ScanAll returns a whole table, read in pages of the given size.
func ScanAll(t testing.TB, store dim.Store, table string, size int) (all []cdc.Row) {
	t.Helper()
	var after []string
	for {
		page, err := store.Scan(t.Context(), table, after, size)
		require.NoError(t, err)
		require.LessOrEqual(t, len(page), size)
		if all = append(all, page...); len(page) < size {
			return all
		}
		last := page[size-1]
		after = nil
		for _, i := range last.Table().Key {
			after = append(after, last.Value(i).String())
		}
	}
}
