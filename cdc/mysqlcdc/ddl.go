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

func (d *txDecoder) readStatement() error {
	l := d.layouts
	statement := d.event.Statement()
	if l.server.Writes(statement) {
		return d.checkWrite(statement)
	}
	catalog, changes, err := l.catalog.Apply(statement, d.filter.captures)
	if err != nil {
		return err
	}
	for i := range changes {
		if c := &changes[i]; d.lacksLayout(c) && l.mayLookUp(nameOf(c.Table)) {
			after := d.before.Clone()
			after.Pass(d.Transaction)
			d.redo = true
			l.lookUp(lookup{at: after, wanted: nameOf(c.Table), afterStatement: true})
			return nil
		}
	}
	if l.passDDL(catalog, d.End, len(changes) > 0) {
		d.snapshots.stale = true
	}
	d.compact()
	for i := range changes {
		d.applyDDL(&changes[i])
	}
	return nil
}

func (d *txDecoder) lacksLayout(c *cdc.Change) bool {
	return c.Op == cdc.OpSchema && len(c.Table.Columns) == 0 && d.filter.captures(c.Table.Database, c.Table.Name) &&
		(c.Schema.Action == cdc.CreateTable || c.Schema.Action == cdc.AlterTable)
}

// checkWrite stops at a write that was logged as SQL, if it may be to a table that is wanted.
func (d *txDecoder) checkWrite(statement mysqlschema.Statement) error {
	named := func(t *mysqlschema.Table) bool {
		return d.filter.captures(t.Database, t.Name) && d.wanted.Wants(t.Database, t.Name) && mentions(statement.SQL, t.Name) &&
			(d.filter.matchesText(t.Database, statement.Database) || mentions(statement.SQL, t.Database))
	}
	if tables := d.layouts.catalog.Tables(); slices.ContainsFunc(tables, named) {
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
func (d *txDecoder) applyDDL(c *cdc.Change) {
	if t := d.layouts.catalog.Table(c.Table.Database, c.Table.Name); t != nil && d.lacksLayout(c) {
		c.Table = t.Table
	}
	now, old := nameOf(c.Table), nameOf(c.Table)
	if c.Schema != nil && c.Schema.Old != nil {
		old = nameOf(c.Schema.Old)
	}
	wanted := d.wanted.Wants(now.database, now.table) || d.wanted.Wants(old.database, old.table)
	if now.table == "" {
		wanted = d.filter.covers(now.database)
	} else {
		d.followDDL(c, old, now)
	}
	if wanted {
		delivered := d.template()
		delivered.Op, delivered.Table, delivered.Schema = c.Op, c.Table, c.Schema
		d.queue = append(d.queue, delivered)
	}
}

func (d *txDecoder) followDDL(c *cdc.Change, old, now name) {
	s := d.snapshots
	s.replanTable(old)
	switch {
	case c.Op == cdc.OpTruncate:
	case c.Schema.Action == cdc.DropTable:
		s.forget(now)
	case c.Schema.Action == cdc.CreateTable:
		s.forget(now)
		s.tags.complete(now)
	case old != now:
		// A reader with tags keeps each name apart, so it has not seen these rows under the new one.
		state := s.tags.states[old]
		seen := state != nil && !state.Pending && s.tags.selection.Snapshot == nil
		s.forget(old)
		s.forget(now)
		if seen {
			s.tags.complete(now)
		} else if s.tags.tagOf(now) != "" {
			s.schedule(now)
		}
	case movesRows.MatchString(c.Schema.SQL):
		if s.tags.selection.Snapshot == nil {
			d.logger.Warn("a statement may have added or removed rows that the binlog does not show", "table", now.String())
		} else if s.tags.tagOf(now) != "" {
			s.forget(now)
			s.schedule(now)
		}
	}
}
