// Package dimtest helps the tests of the DIM job to make stores and read them.
package dimtest

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // the driver

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/sqlsink"
)

// SQLite returns a store in a file, or in memory if path is ":memory:".
func SQLite(t testing.TB, path string) dim.Store {
	t.Helper()
	db, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { _ = db.Close() })
	store, err := sqlsink.NewSQLiteStore(db, sqlsink.StoreConfig{})
	require.NoError(t, err)
	return store
}

// Rule returns a rule from comma-separated columns, of which the first is the key.
func Rule(source, sink, columns string) tableprocess.Rule {
	names := strings.Split(columns, ",")
	return tableprocess.Rule{SourceTable: source, SinkTable: sink, Columns: names, Key: names[:1]}
}

// Line returns a row as "ID=1 NAME=a", without its NULLs.
func Line(row cdc.Row) string {
	var cells []string
	for name, v := range row.All() {
		if !v.IsNull() {
			cells = append(cells, strings.ToUpper(name)+"="+v.String())
		}
	}
	return strings.Join(cells, " ")
}

// Lines returns a table's rows by Line in key order, or the error as its one line.
func Lines(store dim.Store, table string) (lines []string) {
	const pageSize = 5000
	for after := []string(nil); ; {
		page, err := store.Scan(context.Background(), table, after, pageSize)
		if err != nil {
			return []string{err.Error()}
		}
		for _, row := range page {
			lines = append(lines, Line(row))
		}
		if len(page) < pageSize {
			return lines
		}
		after = dim.Key(page[len(page)-1])
	}
}

// Expected returns the Lines that a rule's table must have, by MySQL's own cast
// to text. The rule's key must be one column.
func Expected(t testing.TB, db *sql.DB, rule tableprocess.Rule) (lines []string) {
	t.Helper()
	var cells []string
	for _, name := range rule.Columns {
		cells = append(cells, fmt.Sprintf("CONCAT('%s=', `%s`)", strings.ToUpper(name), name))
	}
	rows, err := db.Query(fmt.Sprintf("SELECT CONCAT_WS(' ', %s) FROM `%s` ORDER BY CAST(`%s` AS BINARY)",
		strings.Join(cells, ", "), rule.SourceTable, rule.Key[0]))
	require.NoError(t, err)
	defer rows.Close()
	for rows.Next() {
		var line string
		require.NoError(t, rows.Scan(&line))
		lines = append(lines, line)
	}
	require.NoError(t, rows.Err())
	return lines
}
