package cdc

import "strings"

// Table is one version of a table's layout. It must not be changed once a row
// points at it: a schema change makes a new Table, so comparing pointers tells
// whether the layout may have changed.
type Table struct {
	Database string
	Name     string
	Columns  []Column

	// Key holds the indexes in Columns of the primary key, in key order. It is
	// empty if the table has none, or the input does not tell.
	Key []int

	// UniqueKey is set for a table with no primary key, if it has a unique key of
	// NOT NULL columns. A snapshot's rows then replace earlier ones by that.
	UniqueKey []int

	// Complete says that Columns are all that the table has, as the source read
	// them from the database. A message may leave columns out, so a column that
	// another layout lacks is unknown, not gone.
	Complete bool

	// Charset and Collation are the defaults for new text columns, if known.
	Charset   string
	Collation string
}

// String returns database.name, or the name alone if there is no database.
func (t *Table) String() string {
	if t.Database == "" {
		return t.Name
	}
	return t.Database + "." + t.Name
}

// Index returns the position of the named column, in any letter case, or -1.
func (t *Table) Index(column string) int {
	for i := range t.Columns {
		if strings.EqualFold(t.Columns[i].Name, column) {
			return i
		}
	}
	return -1
}

// Column is a column's name and, where the input tells, its declaration in
// MySQL. Input with no schema, such as Maxwell's JSON, sets only the name.
type Column struct {
	Name string
	Type Type

	// Length is the first number in the type's parentheses: characters for
	// text, bytes for BINARY, digits for DECIMAL and FLOAT, bits for BIT, and
	// the display width for integers, unless that is the usual one. It is 0 if
	// the type has none.
	Length int

	// Scale is the digits after the point: of DECIMAL, of FLOAT(M,D), and of
	// the seconds in TIME, DATETIME and TIMESTAMP.
	Scale int

	Unsigned      bool
	ZeroFill      bool
	NotNull       bool
	AutoIncrement bool
	Generated     bool
	Invisible     bool

	// Charset and Collation are set for text, ENUM and SET columns.
	Charset   string
	Collation string

	// Labels are the members of an ENUM or a SET.
	Labels []string

	// Default is absent if there is none, or it is NULL. Otherwise it is text: a
	// constant in the form of the column's values or, if DefaultIsExpression, an
	// expression such as CURRENT_TIMESTAMP.
	Default             Value
	DefaultIsExpression bool
}
