package mysqlcdc

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

const (
	firstChunkRows = 1024

	// maxMisfits is how often in a row a table's layout is read anew, before the server's refusal counts.
	maxMisfits = 3
)

// snapshots is the state machine that merges snapshots into the stream. It does no
// I/O and reads no clock: it is told of changes, reports and the stream's position,
// and answers with changes and orders. Chunks of several tables are read side by
// side, and go out in the order of the list that they were planned into.
type snapshots struct {
	tags      tags
	slots     int  // the most chunks under way
	chunkRows int  // the most rows in one
	streams   bool // there is a binlog to merge with

	stale    bool // a table may need a snapshot that is not queued
	unranked bool // the queue may be out of order
	queue    []*tableSnapshot
	byName   map[name]*tableSnapshot
	chunks   []*chunk
	orders   orders
}

// orders are what the snapshots need done, in this order.
type orders struct {
	cancel   []*chunk
	read     []*chunk
	proceed  *chunk // whose worker waits to send a whole table
	pollEnd  bool
	progress map[name]*SnapshotStats // nil for one that was given up
}

// streamState is where the stream stands, between two transactions.
type streamState struct {
	cursor    binlog.Cursor
	synced    bool // the cursor is on the server that is being read
	currentAt time.Time
	now       time.Time
}

// tableSnapshot is one table's pending snapshot. Its tableState is what has been delivered.
type tableSnapshot struct {
	*tableState
	layout   *mysqlschema.Table
	key      []int
	started  bool // OpSnapshotStart has gone out
	estimate int64
	misfits  int // since the last chunk that went out

	chunks     []*chunk
	chunkRows  int
	next       mysqlrows.Bound // where the next chunk starts
	probing    bool            // that is not known yet
	counter    counter
	planned    bool      // there is no next chunk
	dueAt      time.Time // with no key: it starts once the stream is current as of then
	wholeReads int       // with no key: the views given up
}

func newSnapshots(t tags, slots, chunkRows int, streams bool) *snapshots {
	return &snapshots{tags: t, slots: slots, chunkRows: chunkRows, streams: streams, stale: true, byName: map[name]*tableSnapshot{}}
}

func (s *snapshots) isIdle() bool { return !s.stale && len(s.queue) == 0 }

func (s *snapshots) takeOrders() (taken orders) {
	taken, s.orders = s.orders, orders{}
	return taken
}

// reselect forgets at once each tag that no longer matches, as rows of its table may
// now be skipped, and each that the selection wants again. It returns their tables.
func (s *snapshots) reselect(l *layouts, selection cdc.Selection) (forgotten []name) {
	s.tags.selection, s.stale = selection, true
	if selection.Again != nil && s.tags.adopt {
		s.reconcile(l) // Or it would adopt the tags that are forgotten here.
	}
	for n, state := range s.tags.states {
		if state.Tag != s.tags.tagOf(n) || !s.tags.filter.captures(n.database, n.table) || selection.Again != nil && selection.Again(n.database, n.table) {
			s.forget(n)
			forgotten, s.stale = append(forgotten, n), true
		}
	}
	return forgotten
}

// reconcile queues each snapshot that the reader is owed.
func (s *snapshots) reconcile(l *layouts) {
	if !s.stale {
		return
	}
	for _, table := range l.catalog.Tables() {
		if n := nameOf(table.Table); s.tags.adopt {
			s.tags.complete(n)
		} else if s.tags.awaitsSnapshot(n) {
			s.schedule(n)
		}
	}
	for n := range l.awaited {
		if s.tags.adopt {
			s.tags.complete(n)
		}
	}
	s.stale, s.tags.adopt = false, false
}

// request starts some tables' snapshots anew.
func (s *snapshots) request(l *layouts, tables []name) {
	s.reconcile(l)
	for _, n := range tables {
		s.forget(n)
		s.schedule(n)
	}
}

// schedule starts or resumes a table's snapshot, unless it is queued.
func (s *snapshots) schedule(n name) {
	if s.byName[n] != nil {
		return
	}
	if s.tags.states[n] == nil {
		s.tags.set(n, &tableState{Database: n.database, Table: n.table, Tag: s.tags.tagOf(n), Pending: true})
	}
	state := s.tags.states[n]
	t := &tableSnapshot{tableState: state, chunkRows: min(firstChunkRows, s.chunkRows), started: state.After != nil || state.Scanned}
	t.rewind()
	s.queue, s.byName[n] = append(s.queue, t), t
	s.noteProgress(t)
}

func (s *snapshots) unschedule(n name) {
	if t := s.byName[n]; t != nil {
		s.replanTable(n)
		s.noteProgress(t)
		at := slices.Index(s.queue, t)
		s.queue, s.orders.progress[n] = slices.Delete(s.queue, at, at+1), nil
		delete(s.byName, n)
	}
}

// forget drops a table's tag, and its snapshot if one is pending.
func (s *snapshots) forget(n name) {
	s.unschedule(n)
	s.tags.set(n, nil)
}

func (s *snapshots) noteProgress(t *tableSnapshot) {
	if s.unranked = true; s.orders.progress == nil {
		s.orders.progress = map[name]*SnapshotStats{}
	}
	s.orders.progress[t.name()] = &SnapshotStats{Database: t.Database, Table: t.Table, Rows: t.Rows, EstimatedRows: t.estimate}
}

// rewind goes back to what has been delivered.
func (t *tableSnapshot) rewind() {
	t.chunks, t.next, t.probing, t.counter, t.planned, t.dueAt = nil, t.After, false, counter{}, t.Scanned, time.Time{}
}

func (t *tableSnapshot) isUnread() bool { return t.Rows == 0 && len(t.chunks) == 0 }

func (t *tableSnapshot) pager() *mysqlrows.Pager { return mysqlrows.NewPager(t.layout.Table, t.key) }

// restart goes back to the first row.
func (s *snapshots) restart(t *tableSnapshot) {
	s.replanTable(t.name())
	t.After, t.Scanned, t.Reread, t.Rows, t.started = nil, false, nil, 0, false
	t.rewind()
	s.tags.changed[t.name()] = true
}

// reconsider follows a change of the server, or of the layouts, that no DDL explains.
func (s *snapshots) reconsider() {
	for len(s.chunks) > 0 {
		s.replan(s.chunks[0].table)
	}
	s.stale = true
}

// advance delivers the chunks whose time has come, and plans more.
func (s *snapshots) advance(l *layouts, at streamState, out *batcher) error {
	s.reconcile(l)
	s.advanceWhole(at, out)
	s.plan(l.catalog, at) // A new table's chunk must take its place before any goes out.
	for c := s.dueChunk(at.cursor.Position); c != nil && !out.isFull(); c = s.dueChunk(at.cursor.Position) {
		switch err := c.result.err; {
		case errors.Is(err, errTooLarge):
			c.table.chunkRows = max(1, len(c.result.rows)/4)
			s.replan(c.table)
		case errors.Is(err, errInterrupted), err != nil && c.altered:
			s.replan(c.table)
		case errors.Is(err, errMisfit) && c.table.misfits < maxMisfits:
			// No DDL up to the read explains it: that was not logged, or the binlog is not read.
			c.table.misfits++
			s.restart(c.table)
			l.catalog = l.catalog.Without(c.table.Database, c.table.Table)
			l.lookUp(lookup{at: at.cursor.Clone(), atEnd: !s.streams, wanted: c.table.name()})
			return nil
		case err != nil:
			return fmt.Errorf("snapshot of %s: %w", c.table.name(), err)
		default:
			s.deliverChunk(c, at.now, out)
		}
	}
	s.plan(l.catalog, at)
	return nil
}

// touch notes a change of a table whose snapshot is pending.
func (s *snapshots) touch(t *tableSnapshot, c *cdc.Change, catalog *mysqlschema.Catalog) {
	if len(t.chunks) == 0 && t.After == nil && !t.Scanned || !s.refreshLayout(t, catalog) {
		return
	}
	if t.key == nil {
		if whole := s.whole(); whole != nil && whole.table == t && whole.view.pastLow && !whole.view.sending {
			whole.view.inDoubt = true
		}
		return
	}
	oldKey, known := keyOf(c.Before, c.After, t.key)
	newKey, _ := keyOf(c.After, c.Before, t.key)
	if !known || c.Table != t.layout.Table {
		s.replan(t)
		return
	}
	for _, chunk := range t.chunks {
		chunk.touch(c, oldKey, newKey)
	}
	if len(t.chunks) > 0 && t.chunks[0].touchedBytes > maxTouchedBytes {
		s.replan(t)
	}
	if c.Op == cdc.OpUpdate && oldKey != newKey && c.After.IsPartial() {
		s.noteMove(t, oldKey, newKey)
	}
}

// noteMove has a row read again, as it may have gone from a range that is still to
// be read to one that has been, and the change does not carry all of it.
func (s *snapshots) noteMove(t *tableSnapshot, oldKey, newKey string) {
	switch {
	case t.Scanned && !hasKey(t.Reread, oldKey), hasKey(t.Reread, newKey):
	case len(t.Reread) >= maxReread:
		s.restart(t)
	default:
		t.Reread, s.tags.changed[t.name()] = append(t.Reread, []byte(newKey)), true
	}
}

// receive takes a worker's report.
func (s *snapshots) receive(r report, out *batcher) {
	c, t := r.chunk, r.chunk.table
	if !slices.Contains(s.chunks, c) {
		return // It was dropped.
	}
	t.estimate = max(t.estimate, r.estimate)
	switch r.kind {
	case reportBound:
		c.upTo, t.next, t.probing, t.planned = r.bound, r.bound, false, r.bound == nil
		if r.span != nil {
			t.counter = counter{dense: true, span: r.span}
		}
	case reportOpened:
		c.view = wholeRead{opened: true, low: r.low, high: r.high}
	case reportPage:
		t.deliver(r.rows, r.time, out)
	case reportDone:
		if c.result = &r; c.whole && r.err == nil {
			r.high = binlog.Position{} // The stream has passed its view, so there is nothing to wait for.
		}
	}
	s.noteProgress(t)
}

// dueChunk returns the next chunk, if it is read and the stream has reached the moment of that.
// No chunk waits behind a whole table, which can take hours. Nor does that wait behind any, as it may be holding the stream.
func (s *snapshots) dueChunk(at binlog.Position) *chunk {
	first := true
	for _, c := range s.chunks {
		if r := c.result; (first || c.whole) && r != nil && (!s.streams || r.high.File == "" || at.Reached(r.high)) {
			return c
		}
		first = first && c.whole
	}
	return nil
}

func (s *snapshots) deliverChunk(c *chunk, now time.Time, out *batcher) {
	t, r := c.table, c.result
	t.deliver(c.merge(), r.time, out)
	out.Changes = append(out.Changes, c.missed...)
	s.chunks, t.chunks = slices.DeleteFunc(s.chunks, func(other *chunk) bool { return other == c }), slices.Delete(t.chunks, 0, 1)
	t.chunkRows, t.misfits = min(s.chunkRows, fitRows(t.chunkRows, len(r.rows), r.bytes)), 0
	if c.keys == nil {
		t.After, t.Scanned = c.upTo, c.upTo == nil
		t.counter.learn(t.pager(), c)
	}
	t.Reread, s.tags.changed[t.name()] = slices.DeleteFunc(t.Reread, c.settles), true
	s.noteProgress(t)
	if t.Scanned && len(t.Reread) == 0 {
		out.Changes = append(out.Changes, t.change(cdc.OpSnapshotEnd, now))
		if c.view.inDoubt && s.tags.selection.Unlogged {
			doubt := t.change(cdc.OpUnlogged, now)
			doubt.Unlogged = &cdc.Unlogged{Cause: "the table has no key, and was written to as its snapshot began"}
			out.Changes = append(out.Changes, doubt)
		}
		s.unschedule(t.name())
		s.tags.complete(t.name())
		if len(s.queue) == 0 {
			// A reader may start here what needs all its tables, so a crash must not move this place.
			out.sealed, out.mustSave = true, true
		}
		s.orders.progress[t.name()] = &SnapshotStats{Database: t.Database, Table: t.Table, Rows: t.Rows, EstimatedRows: t.Rows, Done: true}
	}
}

func (t *tableSnapshot) deliver(rows []cdc.Row, readAt time.Time, out *batcher) {
	for i, row := range rows {
		if row.Table() != t.layout.Table { // It was read before DDL that left it as it was.
			rows[i] = cdc.NewRow(t.layout.Table).Fill(row)
		}
	}
	out.Changes = t.announce(out.Changes)
	out.addRows(t.change(cdc.OpRead, readAt), rows)
	t.Rows += int64(len(rows))
}

// announce appends OpSnapshotStart if that is due. It must come before any
// change that a chunk may leave out, and can wait until then.
func (t *tableSnapshot) announce(changes []cdc.Change) []cdc.Change {
	if t.started || len(t.chunks) == 0 || t.chunks[0].whole {
		return changes
	}
	t.started = true
	return append(changes, t.change(cdc.OpSnapshotStart, t.chunks[0].plannedAt))
}

func (t *tableSnapshot) change(op cdc.Op, at time.Time) cdc.Change {
	return cdc.Change{
		Op: op, Table: t.layout.Table, Time: at.UTC(),
		Position: cdc.Position{Medium: cdc.InSnapshot, Name: t.name().String(), Offset: t.Rows},
	}
}
