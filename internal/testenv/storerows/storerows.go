// Package storerows writes and reads rows as plain text, for the tests of the SQL and Phoenix stores.
package storerows

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Items has a key of one column.
var Items = dim.Table{Name: "ITEMS", Columns: []string{"NAME", "ID", "NOTE"}, Key: []string{"ID"}}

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

// Scan returns a whole table, read in pages of the given size.
func Scan(t testing.TB, store dim.Store, table string, size int) (all []cdc.Row) {
	t.Helper()
	var after []string
	for {
		page, err := store.Scan(t.Context(), table, after, size)
		require.NoError(t, err)
		require.LessOrEqual(t, len(page), size)
		if all = append(all, page...); len(page) < size {
			return all
		}
		after = dim.Key(page[size-1])
	}
}

// Users is a table like a real dimension, for benchmarks.
var Users = dim.Table{Name: "USERS", Columns: strings.Fields("ID A B C D E F G H I J K L"), Key: []string{"ID"}}

// UserWrites returns upserts to [Users] of the n keys from first.
func UserWrites(first, n int) []dim.Write {
	layout := Users.Layout()
	writes := make([]dim.Write, n)
	for i := range writes {
		writes[i] = Upsert(layout, strconv.Itoa(first+i), "uc4ca4238a0", "学员1234", Null, "钱某某", "10000001234",
			"u1234@example.com", "2", "1985-01-02", "F", "2022-02-21 08:00:01", Null, "1001")
	}
	return writes
}

// BenchmarkApply times apply on flushes of new keys, and checks that store then has them all.
func BenchmarkApply(b *testing.B, store dim.Store, apply func([]dim.Write)) {
	const flush = 10_000
	Define(b, store, Users)
	b.ReportAllocs()
	rows := 0
	for b.Loop() {
		b.StopTimer()
		writes := UserWrites(rows, flush)
		b.StartTimer()
		apply(writes)
		rows += flush
	}
	b.ReportMetric(float64(rows)/b.Elapsed().Seconds(), "rows/s")
	if count, err := store.Count(b.Context(), Users.Name); err != nil || count != int64(rows) {
		b.Fatalf("the table has %d rows of %d: %v", count, rows, err)
	}
}

// OpensVersion1 runs a dialect's fixture through exec, and has store take the table over as it is.
// The fixtures are never edited: each makes a table as version 1 stored it, a statement a line.
func OpensVersion1(t *testing.T, store dim.Store, dialect string, exec func(statement string)) {
	script, err := os.ReadFile("testdata/v1/" + dialect + ".sql")
	require.NoError(t, err)
	for statement := range strings.Lines(string(script)) {
		exec(strings.TrimSpace(statement))
	}

	table := dim.Table{Name: "DIM_KEPT", Columns: []string{"ID", "NAME", "NOTE"}, Key: []string{"ID"}}
	ddl, err := store.Plan(t.Context(), table)
	require.NoError(t, err)
	assert.Empty(t, ddl)
	layout := Define(t, store, table)
	assert.Equal(t, []string{"1|JavaEE学科|<null>", "a |null|19.90"}, Texts(Scan(t, store, table.Name, 1), table.Columns...))

	Apply(t, store, Upsert(layout, "a ", Absent, "20.00"), Delete(layout, "1", Absent, Absent))
	assert.Equal(t, []string{"a |null|20.00"}, Texts(Find(t, store, table.Name, "ID", "1", "a", "a "), table.Columns...))
}
