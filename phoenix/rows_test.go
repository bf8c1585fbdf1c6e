package phoenix_test

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// itemsTable has a key of one column.
var itemsTable = dim.Table{Name: "ITEMS", Columns: []string{"NAME", "ID", "NOTE"}, Key: []string{"ID"}}

// inParallel runs tests all at once, whatever -parallel says: they mostly wait for DDL.
func inParallel(t *testing.T, name string, tests map[string]func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		var group sync.WaitGroup
		for name, test := range tests {
			group.Go(func() { t.Run(name, test) })
		}
		group.Wait()
	})
}

// Words that stand for values which are not text, in [upsertOf] and [textsOf].
const (
	nullWord   = "<null>"
	absentWord = "<absent>"
)

// upsertOf returns a write of the values, in the layout's order.
func upsertOf(layout *cdc.Table, texts ...string) dim.Write {
	values := make([]cdc.Value, len(texts))
	for i, text := range texts {
		if text == nullWord {
			values[i] = cdc.Null()
		} else if text != absentWord {
			values[i] = cdc.Text(text)
		}
	}
	return dim.Write{Row: cdc.NewRow(layout, values...)}
}

// deleteOf is [upsertOf] for a delete.
func deleteOf(layout *cdc.Table, texts ...string) dim.Write {
	return dim.Write{Row: upsertOf(layout, texts...).Row, Delete: true}
}

// mustApply makes writes, and fails the test if any is refused.
func mustApply(t testing.TB, store dim.Store, writes ...dim.Write) {
	t.Helper()
	refused, err := store.Apply(t.Context(), writes)
	require.NoError(t, err)
	require.Empty(t, refused)
}

// mustDefine defines a table, and returns its layout.
func mustDefine(t testing.TB, store dim.Store, table dim.Table) *cdc.Table {
	t.Helper()
	_, err := store.Define(t.Context(), table)
	require.NoError(t, err)
	return table.Layout()
}

// textsOf returns the named columns of each row, joined by "|".
func textsOf(rows []cdc.Row, columns ...string) []string {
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

// mustFind returns the rows whose column has one of the values.
func mustFind(t testing.TB, store dim.Finder, table, column string, values ...string) []cdc.Row {
	t.Helper()
	tuples := make([][]string, len(values))
	for i, value := range values {
		tuples[i] = []string{value}
	}
	rows, err := store.Find(t.Context(), table, []string{column}, tuples)
	require.NoError(t, err)
	return rows
}

// scanAll returns a whole table, read in pages of the given size.
func scanAll(t testing.TB, store dim.Store, table string, size int) (all []cdc.Row) {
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

// usersTable is a table like a real dimension, for benchmarks.
var usersTable = dim.Table{Name: "USERS", Columns: strings.Fields("ID A B C D E F G H I J K L"), Key: []string{"ID"}}

// userWrites returns upserts to [usersTable] of the n keys from first.
func userWrites(first, n int) []dim.Write {
	layout := usersTable.Layout()
	writes := make([]dim.Write, n)
	for i := range writes {
		writes[i] = upsertOf(layout, strconv.Itoa(first+i), "uc4ca4238a0", "学员1234", nullWord, "钱某某", "10000001234",
			"u1234@example.com", "2", "1985-01-02", "F", "2022-02-21 08:00:01", nullWord, "1001")
	}
	return writes
}

// benchmarkApply times apply on flushes of new keys, and checks that store then has them all.
func benchmarkApply(b *testing.B, store dim.Store, apply func([]dim.Write)) {
	const flush = 10_000
	mustDefine(b, store, usersTable)
	b.ReportAllocs()
	rows := 0
	for b.Loop() {
		b.StopTimer()
		writes := userWrites(rows, flush)
		b.StartTimer()
		apply(writes)
		rows += flush
	}
	b.ReportMetric(float64(rows)/b.Elapsed().Seconds(), "rows/s")
	if count, err := store.Count(b.Context(), usersTable.Name); err != nil || count != int64(rows) {
		b.Fatalf("the table has %d rows of %d: %v", count, rows, err)
	}
}

// opensVersion1 runs a dialect's fixture through exec, and has store take the table over as it is.
// The fixtures are never edited: each makes a table as version 1 stored it, a statement a line.
func opensVersion1(t *testing.T, store dim.Store, dialect string, exec func(statement string)) {
	script, err := os.ReadFile("testdata/v1/" + dialect + ".sql")
	require.NoError(t, err)
	for statement := range strings.Lines(string(script)) {
		exec(strings.TrimSpace(statement))
	}

	table := dim.Table{Name: "DIM_KEPT", Columns: []string{"ID", "NAME", "NOTE"}, Key: []string{"ID"}}
	ddl, err := store.Plan(t.Context(), table)
	require.NoError(t, err)
	assert.Empty(t, ddl)
	layout := mustDefine(t, store, table)
	assert.Equal(t, []string{"1|JavaEE学科|<null>", "a |null|19.90"}, textsOf(scanAll(t, store, table.Name, 1), table.Columns...))

	mustApply(t, store, upsertOf(layout, "a ", absentWord, "20.00"), deleteOf(layout, "1", absentWord, absentWord))
	assert.Equal(t, []string{"a |null|20.00"}, textsOf(mustFind(t, store, table.Name, "ID", "1", "a", "a "), table.Columns...))
}
