// Package sqlstore is the one engine behind every [dim.Store]. It reconciles
// tables with their definitions, groups writes, isolates bad rows and reads by
// key, and leaves the wording of SQL and the meaning of errors to a [Dialect].
package sqlstore

import (
	"context"
	"database/sql"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Dialect is what differs from one database to another. It is safe for
// concurrent use. Table names reach it in upper case.
type Dialect interface {
	// Tables returns the names of the tables, in any order.
	Tables(ctx context.Context) ([]string, error)

	// Describe reads a table from the catalog. It returns nil if there is none.
	Describe(ctx context.Context, table string) (*Shape, error)

	// Validate returns why the database can never hold table, or nil.
	Validate(table dim.Table) error

	// Create returns the DDL that makes a table.
	Create(ctx context.Context, table dim.Table) ([]string, error)

	// Alter returns the DDL that adds text columns to a table.
	Alter(ctx context.Context, table *Shape, columns []string) ([]string, error)

	// RunDDL runs one statement of Create or Alter.
	RunDDL(ctx context.Context, table, statement string) error

	// Check returns why the database is sure to refuse w, or nil.
	Check(w dim.Write) error

	// Begin starts the writes of one call to tables, and raises the fence that ctx
	// carries if it is new.
	Begin(ctx context.Context, tables []string) (Session, error)

	// Query runs a SELECT, and has read go through its rows.
	Query(ctx context.Context, query string, args []any, read func(*sql.Rows) error) error

	// Match returns a condition that holds at least for the rows whose columns
	// equal one of the tuples, or "" if no row can.
	Match(columns []Column, tuples [][]string) (condition string, args []any, err error)

	// FindsKeysFirst reports whether a search of a table by other columns is faster
	// if it selects only the keys, and then reads the rows by those.
	FindsKeysFirst(ctx context.Context, table string) (bool, error)

	// After returns a condition for the rows whose key sorts after tuple.
	After(key []Column, tuple []string) (condition string, args []any, err error)

	// Stored returns v as it reads back.
	Stored(v cdc.Value) cdc.Value

	// Classify explains an error of the driver, with no row values.
	Classify(err error) *Fault
}

// Session is the writes of one call. It is safe for concurrent use.
type Session interface {
	// Commit makes writes durable.
	Commit(ctx context.Context, writes []Write) error

	// Truncate deletes every row of a table.
	Truncate(ctx context.Context, table *Shape) error

	// Fenced reports whether the writes to a table were safe from earlier ones that land late.
	Fenced(table string) bool

	// End frees what the session holds, once its last call has returned.
	End()
}

// Quote returns name between two quotes, with any quote in it doubled.
func Quote(name, quote string) string {
	return quote + strings.ReplaceAll(name, quote, quote+quote) + quote
}

// List joins the text of each item with commas.
func List[T any](items []T, text func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return strings.Join(texts, ", ")
}

// Names returns the columns' quoted names, with commas.
func Names(columns []Column) string {
	return List(columns, func(c Column) string { return c.Quoted })
}

// Repeat returns n copies of text, with separator between them.
func Repeat(text, separator string, n int) string {
	return strings.Repeat(text+separator, n-1) + text
}

// Equal returns the condition that each column equals a parameter.
func Equal(columns []Column) string {
	terms := make([]string, len(columns))
	for i, c := range columns {
		terms[i] = c.Quoted + " = ?"
	}
	return strings.Join(terms, " AND ")
}

// Querier is a [sql.DB] or a [sql.Conn].
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Query is the usual body of [Dialect.Query].
func Query(ctx context.Context, db Querier, query string, args []any, read func(*sql.Rows) error) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	if err := read(rows); err != nil {
		return err
	}
	return rows.Err()
}

// Texts runs a small query, such as one of the catalog. NULL is empty text.
func Texts(ctx context.Context, d Dialect, query string, args ...any) (texts [][]string, err error) {
	err = d.Query(ctx, query, args, func(rows *sql.Rows) error {
		texts = nil
		return ReadRows(rows, nil, func(row cdc.Row) error {
			line := make([]string, row.Len())
			for i := range line {
				line[i] = row.Value(i).String()
			}
			texts = append(texts, line)
			return nil
		})
	})
	return texts, err
}

// FirstColumn is [Texts] for a query of one column.
func FirstColumn(ctx context.Context, d Dialect, query string, args ...any) ([]string, error) {
	rows, err := Texts(ctx, d, query, args...)
	var column []string
	for _, row := range rows {
		column = append(column, row[0])
	}
	return column, err
}
