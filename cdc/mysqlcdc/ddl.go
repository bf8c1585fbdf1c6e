package mysqlcdc

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

func (d *txDecoder) readStatement() error {
	l := d.layouts
	statement := d.event.Statement()
	if written, isWrite := l.catalog.Written(statement); isWrite {
		return d.readWrite(written)
	}
	catalog, changes, err := d.replay(statement)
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
		c := &changes[i]
		if c.Op != cdc.OpUnlogged {
			d.applyDDL(c)
		} else if d.snapshots.replanTable(nameOf(c.Table)); d.reportsUnlogged || needsSnapshot(c, changes[:i]) {
			d.report(c.Table, c.Unlogged)
		}
	}
	return nil
}

// replay applies a statement to the layouts. If it does not fit them, they have changed
// unseen; where that can be made up for or is to be expected, they are dropped, to be looked up.
func (d *txDecoder) replay(statement mysqlschema.Statement) (*mysqlschema.Catalog, []cdc.Change, error) {
	l := d.layouts
	catalog, changes, err := l.catalog.Apply(statement, d.filter.captures)
	if err == nil || !d.watching && (!errors.Is(err, mysqlschema.ErrConflict) || !d.canReadAgain() && !d.filtered) {
		return catalog, changes, err
	}
	touched := l.server.Touches(statement)
	for _, n := range touched {
		catalog = catalog.Without(n.Database, n.Table)
	}
	if after, changes, err := catalog.Apply(statement, d.filter.captures); err == nil || len(touched) == 0 {
		return after, changes, err
	}
	for _, n := range touched {
		changes = append(changes, unloggedChange(&cdc.Table{Database: n.Database, Name: n.Table}, "a DDL statement could not be read"))
	}
	return catalog, changes, nil
}

func (d *txDecoder) lacksLayout(c *cdc.Change) bool {
	return c.Op == cdc.OpSchema && len(c.Table.Columns) == 0 && d.filter.captures(c.Table.Database, c.Table.Name) &&
		(c.Schema.Action == cdc.CreateTable || c.Schema.Action == cdc.AlterTable)
}

// needsSnapshot reports whether a report of a statement concerns a reader that gets
// none: rows have come or gone, and not by way of a new name, which followDDL sees to.
func needsSnapshot(report *cdc.Change, schema []cdc.Change) bool {
	gaveName := func(c cdc.Change) bool {
		return c.Op == cdc.OpSchema && nameOf(c.Table) == nameOf(report.Table) && (c.Schema.Old == nil || nameOf(c.Schema.Old) != nameOf(c.Table))
	}
	return report.Unlogged.Columns == nil && !slices.ContainsFunc(schema, gaveName) && !report.Unlogged.Discarded
}

// readWrite reports a write that was logged as SQL, or stops at it, if it is to a table that is wanted.
func (d *txDecoder) readWrite(written []mysqlschema.Name) error {
	for _, n := range written {
		t := d.layouts.catalog.Table(n.Database, n.Table)
		if t == nil {
			t = d.layouts.awaited[name{n.Database, n.Table}].table
		}
		switch {
		case t == nil || !d.wants(nameOf(t.Table)):
		case d.reportsUnlogged:
			d.report(t.Table, &cdc.Unlogged{Cause: "a write was logged as SQL, by a session whose binlog_format is not ROW", Written: true})
		default:
			return fmt.Errorf("a session with binlog_format STATEMENT or MIXED logged a write that names %s as SQL, so its rows are unknown; "+
				"have every writer use binlog_format=ROW, then delete the checkpoint to take new snapshots", t)
		}
	}
	return nil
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
	if d.watching && c.Op == cdc.OpTruncate {
		d.report(c.Table, &cdc.Unlogged{Cause: "TRUNCATE TABLE"})
	} else if wanted && !d.watching {
		delivered := d.template()
		delivered.Op, delivered.Table, delivered.Schema = c.Op, c.Table, c.Schema
		d.queue = append(d.queue, delivered)
	}
}

func (d *txDecoder) followDDL(c *cdc.Change, old, now name) {
	s := d.snapshots
	if c.Op == cdc.OpSchema && c.Schema.Action == cdc.AlterTable && old == now {
		s.followAlter(now, d.layouts.catalog)
		return
	}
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
		pending := state != nil && state.Pending
		seen := state != nil && s.tags.selection.Snapshot == nil
		s.forget(old)
		s.forget(now)
		if !pending && (seen || d.reportsUnlogged) {
			s.tags.complete(now)
		} else if s.tags.tagOf(now) != "" {
			s.schedule(now)
		}
	}
}
