// Package mysqlschema keeps the layouts of a MySQL or MariaDB server's tables.
// It loads them from the server, and then follows the DDL in the binlog, so that
// each row can be read under the layout of its time.
//
// The DDL parser reads only what shapes a layout: names, types and keys. It
// steps over expressions and partition definitions by their parentheses, so a
// function that it has never heard of does not stop the stream.
package mysqlschema

import (
	"cmp"
	"maps"
	"slices"

	"github.com/dimflow/dimflow/cdc"
)

// Name names a table or, if Table is empty, a whole database.
type Name struct{ Database, Table string }

// Table is a layout, with what else it takes to follow DDL. It is immutable.
type Table struct {
	*cdc.Table

	// Versioned says that MariaDB keeps the table's history in it. RowEnd names
	// the column that tells history from current rows, unless that is hidden.
	Versioned bool
	RowEnd    string

	indexes []index // all but the primary key
	engine  string  // in lower case, and empty for InnoDB
}

// Catalog is the layouts at one point of the binlog. It is immutable, and
// versions share whatever did not change between them.
type Catalog struct {
	server    *Server
	databases map[string]database
}

type database struct {
	collation string // empty if unknown
	tables    map[string]*Table
}

// Empty returns a catalog that knows nothing.
func (s *Server) Empty() *Catalog { return &Catalog{server: s, databases: map[string]database{}} }

// Table returns a table's layout, or nil if it is unknown.
func (c *Catalog) Table(database, name string) *Table {
	return c.databases[c.server.fold(database)].tables[c.server.fold(name)]
}

// Tables returns all the tables, ordered by database and name.
func (c *Catalog) Tables() []*Table {
	var tables []*Table
	for _, d := range c.databases {
		tables = slices.AppendSeq(tables, maps.Values(d.tables))
	}
	slices.SortFunc(tables, func(a, b *Table) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Name, b.Name))
	})
	return tables
}

// With returns a catalog in which t takes the place of any table of its name.
func (c *Catalog) With(t *Table) *Catalog {
	e := editor{Catalog: c}
	e.put(t)
	return e.Catalog
}

// Without returns a catalog that does not know the table.
func (c *Catalog) Without(database, name string) *Catalog {
	e := editor{Catalog: c}
	e.remove(Name{database, name})
	return e.Catalog
}

// Adopt returns c with the databases and tables that only other knows.
func (c *Catalog) Adopt(other *Catalog) *Catalog {
	e := editor{Catalog: c}
	for name, d := range other.databases {
		if c.databases[name].collation == "" && d.collation != "" {
			e.setCollation(name, d.collation)
		}
		for _, t := range d.tables {
			if c.Table(t.Database, t.Name) == nil {
				e.put(t)
			}
		}
	}
	return e.Catalog
}

// editor makes the next version of a catalog, and copies each map at most once.
type editor struct {
	*Catalog
	owned map[string]bool // nil until the first write
}

// own returns a database whose map may be written to.
func (e *editor) own(name string) database {
	name = e.server.fold(name)
	if e.owned == nil {
		e.owned = map[string]bool{}
		e.Catalog = &Catalog{server: e.server, databases: maps.Clone(e.databases)}
	}
	d := e.databases[name]
	if !e.owned[name] {
		if d.tables = maps.Clone(d.tables); d.tables == nil {
			d.tables = map[string]*Table{}
		}
		e.databases[name], e.owned[name] = d, true
	}
	return d
}

func (e *editor) put(t *Table) { e.own(t.Database).tables[e.server.fold(t.Name)] = t }

func (e *editor) remove(name Name) {
	if e.Table(name.Database, name.Table) != nil {
		delete(e.own(name.Database).tables, e.server.fold(name.Table))
	}
}

func (e *editor) setCollation(name, collation string) {
	d := e.own(name)
	d.collation = collation
	e.databases[e.server.fold(name)] = d
}

func (e *editor) removeDatabase(name string) {
	e.own(name)
	delete(e.databases, e.server.fold(name))
	delete(e.owned, e.server.fold(name))
}
