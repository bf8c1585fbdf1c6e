package mysqlschema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlcharset"
)

// Apply returns the catalog after a statement, which is c itself if no layout
// changed, and a change for each captured table that the statement is on. A
// rename counts if either name is captured. Every statement on a database gives a
// change too. After those comes an OpUnlogged for each captured table whose rows
// the statement may have changed. The changes have only Op, Table, and Schema or
// Unlogged set.
//
// Where a table's layout is unknown, as when it is renamed from a database that
// was not loaded, its change has no columns, and the catalog lacks the table.
//
// A statement that cannot be read, or does not fit, is an error if it is on a
// captured table. Otherwise the catalog forgets the tables that it is on.
func (c *Catalog) Apply(st Statement, captured cdc.TableFilter) (*Catalog, []cdc.Change, error) {
	p, parsed := c.server.parse(st)
	if parsed.action == 0 {
		return c, nil, nil
	}
	r := replay{editor: editor{Catalog: c}, session: p.session, statement: parsed, captured: captured, sql: strings.ToValidUTF8(p.sql, "\uFFFD")}
	err := p.err
	if err == nil {
		err = r.run()
	}
	if err == nil {
		return r.Catalog, append(r.changes, r.unlogged...), nil
	}
	if len(parsed.names) == 0 {
		return c, nil, fmt.Errorf("cannot tell what table a DDL statement is on: %w", err)
	}
	e := editor{Catalog: c}
	for _, name := range parsed.touched() {
		if r.wants(name) {
			return c, nil, fmt.Errorf("cannot follow a DDL statement on %s.%s: %w", name.Database, name.Table, err)
		}
		e.remove(name)
	}
	return e.Catalog, nil, nil
}

// Touches returns the tables whose layouts a statement may change, and any database that it drops.
func (s *Server) Touches(st Statement) []Name {
	switch _, parsed := s.parse(st); parsed.action {
	case cdc.CreateTable, cdc.AlterTable, cdc.DropTable, cdc.DropDatabase:
		if !parsed.repairs {
			return parsed.touched()
		}
	case cdc.CreateDatabase:
		if parsed.orReplace {
			return parsed.names
		}
	}
	return nil
}

func (s *Server) parse(st Statement) (*parser, *statement) {
	ses := s.session(st)
	if ses.unfinished {
		return nil, &statement{}
	}
	p := newParser(ses.text(st.SQL), ses)
	parsed := p.statement()
	if parsed.newName.Table != "" && parsed.newName.Database == "" {
		parsed.newName.Database = parsed.names[0].Database
	}
	return p, parsed
}

func (st *statement) touched() []Name {
	names := slices.Concat(st.names, []Name{st.newName, st.splitOff, st.mergedIn})
	return slices.DeleteFunc(names, func(name Name) bool { return name == Name{} })
}

// replay is one statement's run over a catalog.
type replay struct {
	editor
	*statement
	session  *session
	captured cdc.TableFilter
	sql      string
	changes  []cdc.Change
	unlogged []cdc.Change
}

func (r *replay) run() error {
	name := r.names[0]
	switch {
	case r.renames:
		for pair := range slices.Chunk(r.names, 2) {
			if err := r.alterTable(pair[0], &edit{newName: pair[1], ifExists: r.ifExists}); err != nil {
				return err
			}
		}
	case r.repairs:
		for _, name := range r.names {
			r.report(name, &cdc.Unlogged{Cause: "REPAIR TABLE"})
		}
	case r.action == cdc.CreateTable:
		return r.createTable(name, r.like)
	case r.action == cdc.AlterTable:
		return r.alterTable(name, &r.edit)
	case r.action == cdc.DropTable:
		for _, name := range r.names {
			r.dropTable(name)
		}
	case r.action == cdc.TruncateTable:
		r.emit(cdc.TruncateTable, r.layout(name), nil)
	default:
		r.onDatabase(name.Database)
	}
	return nil
}

func (r *replay) wants(name Name) bool {
	return name.Table != "" && r.captured.Wants(name.Database, name.Table)
}

func (r *replay) find(name Name) *Table { return r.Table(name.Database, name.Table) }

// layout returns a table's layout or, if that is unknown, one without columns.
func (r *replay) layout(name Name) *cdc.Table {
	if t := r.find(name); t != nil {
		return t.Table
	}
	return &cdc.Table{Database: name.Database, Name: name.Table}
}

func (r *replay) emit(action cdc.SchemaAction, t, old *cdc.Table) {
	if t.Name != "" && !r.wants(Name{t.Database, t.Name}) && (old == nil || !r.wants(Name{old.Database, old.Name})) {
		return
	}
	change := cdc.Change{Op: cdc.OpSchema, Table: t, Schema: &cdc.SchemaChange{Action: action, SQL: r.sql, Old: old}}
	if action == cdc.TruncateTable {
		change.Op = cdc.OpTruncate
	}
	r.changes = append(r.changes, change)
}

// report says that a table's rows may have changed, unless u is nil.
func (r *replay) report(name Name, u *cdc.Unlogged) {
	if u != nil && r.wants(name) {
		r.unlogged = append(r.unlogged, cdc.Change{Op: cdc.OpUnlogged, Table: r.layout(name), Unlogged: u})
	}
}

// withdraw takes back the reports on a name that a later part of the statement has vacated.
func (r *replay) withdraw(name Name) {
	r.unlogged = slices.DeleteFunc(r.unlogged, func(c cdc.Change) bool { return r.server.same(Name{c.Table.Database, c.Table.Name}, name) })
}

func (r *replay) databaseCollation(name string) string {
	return cmp.Or(r.databases[r.server.fold(name)].collation, r.session.serverCollation)
}

func (r *replay) createTable(name, like Name) error {
	switch model := r.find(like); {
	case r.ifNotExists && r.find(name) != nil:
		return nil
	case model != nil:
		d := model.draft()
		d.name = name
		r.replaceTable(name, d)
	case like != Name{}:
		r.replaceTable(name, nil)
	default:
		d := &draft{name: name, collation: r.databaseCollation(name.Database)}
		if err := r.session.alteration(d, &r.edit).run(d.collation); err != nil {
			return err
		}
		r.replaceTable(name, d)
	}
	r.emit(cdc.CreateTable, r.layout(name), nil)
	// A reader may still keep the rows of an earlier table of this name.
	r.report(name, &cdc.Unlogged{Cause: "CREATE TABLE"})
	return nil
}

func (r *replay) replaceTable(name Name, d *draft) {
	if r.orReplace && r.find(name) != nil {
		r.dropTable(name)
	}
	if r.remove(name); d != nil {
		r.put(d.table())
	}
}

func (r *replay) alterTable(name Name, e *edit) error {
	t, old, newName := r.find(name), r.layout(name), cmp.Or(e.newName, name)
	if t == nil && e.ifExists {
		return nil
	}
	r.remove(name)
	r.remove(newName)
	unlogged := &cdc.Unlogged{Cause: "ALTER TABLE on a table whose layout is unknown"}
	if t != nil {
		d := t.draft()
		d.name = cmp.Or(e.newName, d.name)
		// A bare rename does not rebuild the table, so the session's settings do not touch it.
		a := r.session.alteration(d, e)
		if !r.renames {
			if err := a.run(r.databaseCollation(name.Database)); err != nil {
				return err
			}
		}
		r.put(d.table())
		unlogged = a.unlogged(t, r.find(newName))
	}
	if !r.server.same(name, newName) {
		r.withdraw(name)
		unlogged = &cdc.Unlogged{Cause: "another table was renamed to this name"}
	}
	r.emit(cdc.AlterTable, r.layout(newName), old)
	r.report(newName, unlogged)
	r.report(e.exchanged, &cdc.Unlogged{Cause: e.movesRows})
	if e.mergedIn != (Name{}) {
		r.dropTable(e.mergedIn)
	}
	if e.splitOff != (Name{}) {
		return r.createTable(e.splitOff, name)
	}
	return nil
}

func (r *replay) dropTable(name Name) {
	if r.find(name) != nil || !r.ifExists {
		r.emit(cdc.DropTable, r.layout(name), nil)
	}
	r.remove(name)
}

func (r *replay) onDatabase(name string) {
	d := r.databases[r.server.fold(name)]
	collation := r.databaseCollation(name)
	if r.action == cdc.DropDatabase || r.orReplace {
		for _, table := range slices.Sorted(maps.Keys(d.tables)) {
			r.emit(cdc.DropTable, d.tables[table].Table, nil)
		}
		r.removeDatabase(name)
	}
	switch {
	case r.action == cdc.DropDatabase, r.ifNotExists && d.collation != "":
	case r.action == cdc.CreateDatabase, r.charset.charset == "default":
		collation = r.session.serverCollation
		fallthrough
	case r.charset != charsetSpec{}:
		collation = r.session.collation(r.charset, collation)
		r.setCollation(name, collation)
	}
	r.emit(r.action, &cdc.Table{Database: name, Charset: mysqlcharset.Of(collation), Collation: collation}, nil)
}
