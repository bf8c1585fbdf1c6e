package mysqlcdc

import (
	"slices"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

// Whatever finds that rows may have changed with no row events says so to
// txDecoder.report. The reports go out after the rest of their transaction.

// maxMissed is how many reports a chunk remembers before it keeps one on the whole table.
const maxMissed = 32

func unloggedChange(table *cdc.Table, cause string) cdc.Change {
	return cdc.Change{Op: cdc.OpUnlogged, Table: table, Unlogged: &cdc.Unlogged{Cause: cause}}
}

func (d *txDecoder) wants(n name) bool {
	return d.filter.captures(n.database, n.table) && d.wanted.Wants(n.database, n.table)
}

// canReadAgain reports whether the reader gets a table's rows anew when they are in doubt.
func (d *txDecoder) canReadAgain() bool {
	return d.reportsUnlogged || d.snapshots.tags.selection.Snapshot != nil
}

// report says that rows of a table may have changed. A reader that did not ask
// for that gets a new snapshot if it gives tags, and otherwise a warning.
func (d *txDecoder) report(table *cdc.Table, u *cdc.Unlogged) {
	n, s := nameOf(table), d.snapshots
	covered := func(c cdc.Change) bool {
		return nameOf(c.Table) == n && c.Unlogged.Columns == nil && c.Unlogged.By == nil && (c.Unlogged.Written || !u.Written)
	}
	switch {
	case d.reportsUnlogged:
		if d.wants(n) && !slices.ContainsFunc(d.reports, covered) {
			d.reports = append(d.reports, cdc.Change{Op: cdc.OpUnlogged, Table: table, Unlogged: u})
		}
	case s.tags.tagOf(n) == "":
	case d.canReadAgain():
		s.forget(n)
		s.schedule(n)
	default:
		d.logger.Warn("MySQL may have changed, added or removed rows that the binlog does not show", "table", n.String(), "cause", u.Cause)
	}
}

// reportChanged reports a table whose layout on the server is not the one that the binlog led to.
func (d *txDecoder) reportChanged(table *cdc.Table) {
	d.logger.Warn("a table has changed with no DDL in the binlog; reading its layout anew", "table", table.String())
	d.report(table, &cdc.Unlogged{Cause: "its layout changed with no DDL in the binlog"})
}

// queueReports queues the transaction's reports, once all its events are read.
func (d *txDecoder) queueReports() {
	if d.found != nil && d.found.surveyed {
		d.judgeLooks(d.found.looks)
	}
	for _, c := range d.Unlogged {
		d.reportCascade(nameOf(c.Table), c.Unlogged)
	}
	for _, report := range d.reports {
		c := d.template()
		c.Op, c.Table, c.Unlogged, c.Time = cdc.OpUnlogged, report.Table, report.Unlogged, time.Unix(int64(d.Done), 0).UTC()
		if known := d.layouts.catalog.Table(c.Table.Database, c.Table.Name); known != nil {
			c.Table = known.Table
		}
		if snapshot := d.snapshots.byName[nameOf(c.Table)]; snapshot != nil {
			for _, chunk := range snapshot.chunks {
				chunk.miss(c)
			}
		}
		d.queue = append(d.queue, c)
	}
}

// reportCascade passes on a report that was made under today's keys, as far as it fits the table of its time.
func (d *txDecoder) reportCascade(n name, u *cdc.Unlogged) {
	t := d.layouts.catalog.Table(n.database, n.table)
	if t == nil {
		t = d.layouts.awaited[n].table
	}
	if t == nil || !d.reportsUnlogged {
		return
	}
	if slices.ContainsFunc(slices.Concat(u.By, u.Columns), func(column string) bool { return t.Index(column) < 0 }) {
		u = &cdc.Unlogged{Cause: u.Cause}
	}
	d.report(t.Table, u)
}

// miss keeps a report to go out again after the chunk. The chunk's rows may be from
// before that change, and would undo the work of a reader that had read them again.
func (c *chunk) miss(report cdc.Change) {
	if len(c.missed) >= maxMissed || len(c.missed) == 1 && c.missed[0].Unlogged.Columns == nil && c.missed[0].Unlogged.By == nil {
		c.missed, report.Unlogged = nil, &cdc.Unlogged{Cause: report.Unlogged.Cause}
	}
	c.missed = append(c.missed, report)
}
