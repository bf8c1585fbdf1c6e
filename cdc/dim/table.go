package dim

import (
	"slices"

	"github.com/dimflow/dimflow/cdc"
)

// Table is a dimension table's definition. Its names are in upper case.
type Table struct {
	Name string

	// Columns are all the columns, those of the key included.
	Columns []string

	// Key names the primary key's columns, in key order.
	Key []string

	// Options are Phoenix's table options, such as "SALT_BUCKETS=4", which
	// count only when the table is created. Other stores ignore them.
	Options string

	// Family is the column family in plain HBase; empty means "info". Other
	// stores ignore it, and describe their tables with none.
	Family string

	// SpeltName and SpeltColumns are the names in the letter case that plain HBase
	// stores them in, the columns in any order. A name that is not here is in lower
	// case there, and one that is already stored keeps its spelling.
	SpeltName    string
	SpeltColumns []string
}

// Layout returns a new layout for the table's rows.
func (t Table) Layout() *cdc.Table {
	layout := &cdc.Table{Name: t.Name, Columns: make([]cdc.Column, len(t.Columns))}
	for i, name := range t.Columns {
		layout.Columns[i] = cdc.Column{Name: name, Type: cdc.TypeVarChar, NotNull: slices.Contains(t.Key, name)}
	}
	for _, name := range t.Key {
		layout.Key = append(layout.Key, slices.Index(t.Columns, name))
	}
	return layout
}
