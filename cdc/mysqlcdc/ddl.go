package mysqlcdc

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// movesRows matches the ALTERs that add or remove rows, with no trace of those in the log.
var movesRows = regexp.MustCompile(`(?i)\b((DROP|TRUNCATE|EXCHANGE)\s+PARTITION|IMPORT\s+(PARTITION\s.*)?TABLESPACE)\b`)

func (e *engine) readStatement() error {
	r, l := &e.tx, e.layouts
	statement := r.event.Statement()
	if l.server.Writes(statement) {
		return e.checkWrite(statement)
	}
	catalog, changes, err := l.catalog.Apply(statement, e.filter.captures)
	if err != nil {
		return err
	}
	for i := range changes {
		if c := &changes[i]; e.lacksLayout(c) && l.mayLookUp(nameOf(c.Table)) {
			after := e.cursor.Clone()
			after.Pass(r.Transaction)
			e.lookUp(after, nameOf(c.Table))
			l.lookup.afterStatement = true
			return nil
		}
	}
	l.catalog = catalog
	if l.deferred != nil {
		l.adopt(l.deferred)
		l.deferred = nil
	}
	if l.reach(r.End) {
		e.tags.stale = true
	}
	if len(changes) > 0 {
		clear(l.asked)
	}
	r.compact()
	for i := range changes {
		e.applyDDL(&changes[i])
	}
	return nil
}

func (e *engine) lacksLayout(c *cdc.Change) bool {
	return c.Op == cdc.OpSchema && len(c.Table.Columns) == 0 && e.filter.captures(c.Table.Database, c.Table.Name) &&
		(c.Schema.Action == cdc.CreateTable || c.Schema.Action == cdc.AlterTable)
}

// checkWrite stops at a write that was logged as SQL, if it may be to a table that is wanted.
func (e *engine) checkWrite(statement mysqlschema.Statement) error {
	named := func(t *mysqlschema.Table) bool {
		return e.filter.captures(t.Database, t.Name) && e.tx.wanted.Wants(t.Database, t.Name) && mentions(statement.SQL, t.Name) &&
			(e.filter.matchesText(t.Database, statement.Database) || mentions(statement.SQL, t.Database))
	}
	if tables := e.layouts.catalog.Tables(); slices.ContainsFunc(tables, named) {
		return errors.New("a session with binlog_format STATEMENT or MIXED logged a write that names " +
			tables[slices.IndexFunc(tables, named)].String() + " as SQL, so its rows are unknown; " +
			"have every writer use binlog_format=ROW, then delete the checkpoint to take new snapshots")
	}
	return nil
}

// mentions reports whether a name stands in a statement as a whole word.
func mentions(sql, name string) bool {
	sql, name = strings.ToLower(sql), strings.ToLower(name)
	inWord := func(i int) bool {
		return i >= 0 && i < len(sql) && (sql[i] == '_' || sql[i] == '$' || sql[i]-'a' < 26 || sql[i]-'0' < 10)
	}
	for from := 0; ; from++ {
		at := strings.Index(sql[from:], name)
		if at < 0 {
			return false
		}
		if from += at; !inWord(from-1) && !inWord(from+len(name)) {
			return true
		}
	}
}

// applyDDL brings the snapshots in line with a statement's effect on one table, and delivers that.
func (e *engine) applyDDL(c *cdc.Change) {
	r := &e.tx
	if t := e.layouts.catalog.Table(c.Table.Database, c.Table.Name); t != nil && e.lacksLayout(c) {
		c.Table = t.Table
	}
	now, old := nameOf(c.Table), nameOf(c.Table)
	if c.Schema != nil && c.Schema.Old != nil {
		old = nameOf(c.Schema.Old)
	}
	wanted := r.wanted.Wants(now.database, now.table) || r.wanted.Wants(old.database, old.table)
	if now.table == "" {
		wanted = e.filter.covers(now.database)
	} else {
		e.followDDL(c, old, now)
	}
	if wanted {
		delivered := r.template()
		delivered.Op, delivered.Table, delivered.Schema = c.Op, c.Table, c.Schema
		r.queue = append(r.queue, delivered)
	}
}

func (e *engine) followDDL(c *cdc.Change, old, now name) {
	if t := e.snapshots.byName[old]; t != nil && len(t.chunks) > 0 {
		e.replan()
	}
	switch {
	case c.Op == cdc.OpTruncate:
	case c.Schema.Action == cdc.DropTable:
		e.forget(now)
	case c.Schema.Action == cdc.CreateTable:
		e.forget(now)
		e.tags.complete(now)
	case old != now:
		// A reader with tags keeps each name apart, so it has not seen these rows under the new one.
		state := e.tags.states[old]
		seen := state != nil && !state.Pending && e.tags.selection.Snapshot == nil
		e.forget(old)
		e.forget(now)
		if seen {
			e.tags.complete(now)
		} else if e.tags.tagOf(now) != "" {
			e.schedule(now)
		}
	case movesRows.MatchString(c.Schema.SQL):
		if e.tags.selection.Snapshot == nil {
			e.Logger.Warn("a statement may have added or removed rows that the binlog does not show", "table", now.String())
		} else if e.tags.tagOf(now) != "" {
			e.forget(now)
			e.schedule(now)
		}
	}
}
