package mysqlcdc

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

const firstChunkRows = 1024

// snapshots plans the chunks of the pending snapshots. They are read side by
// side, and delivered in the order that they were planned in.
type snapshots struct {
	pool    *wire.Pool
	reports chan report
	slots   int
	visible *atomic.Int64 // how many of the stream's transactions queries are known to see

	queue   []*tableSnapshot
	byName  map[name]*tableSnapshot
	chunks  []*chunk
	holding bool // the stream stands still, for a table with no key
}

func newSnapshots(s *settings) snapshots {
	slots := s.SnapshotWorkers + 2
	visible := new(atomic.Int64)
	visible.Store(-1)
	return snapshots{
		pool: wire.NewPool(s.dialer, s.SnapshotWorkers), reports: make(chan report, 2*slots),
		slots: slots, visible: visible, byName: map[name]*tableSnapshot{},
	}
}

// tableSnapshot is one table's pending snapshot.
type tableSnapshot struct {
	*tableState
	progress  *SnapshotStats
	layout    *mysqlschema.Table
	key       []int
	started   bool // OpSnapshotStart has gone out
	estimated bool

	chunks    []*chunk
	chunkRows int
	next      mysqlrows.Bound // where the next chunk starts
	probing   bool            // that is not known yet
	planned   bool            // there is no next chunk
	dueAt     time.Time       // with no key: it starts once the stream is current as of then
}

// schedule starts or resumes a table's snapshot, unless it is queued.
func (e *engine) schedule(n name) {
	s := &e.snapshots
	if s.byName[n] != nil {
		return
	}
	state := e.tags.states[n]
	if state == nil {
		state = &tableState{Database: n.database, Table: n.table, Tag: e.tags.tagOf(n), Pending: true}
		e.tags.states[n], e.tags.changed[n] = state, true
	}
	t := &tableSnapshot{
		tableState: state, progress: e.shared.track(n, state.Rows), chunkRows: min(firstChunkRows, e.ChunkRows),
		started: state.After != nil || state.Scanned,
	}
	t.rewind()
	s.queue, s.byName[n] = append(s.queue, t), t
}

func (e *engine) unschedule(n name) {
	s := &e.snapshots
	t := s.byName[n]
	if t == nil {
		return
	}
	if len(t.chunks) > 0 {
		e.replan()
	}
	at := slices.Index(s.queue, t)
	s.queue = slices.Delete(s.queue, at, at+1)
	delete(s.byName, n)
	e.shared.untrack(n)
}

// rewind goes back to what has been delivered.
func (t *tableSnapshot) rewind() {
	t.chunks, t.next, t.probing, t.planned, t.dueAt = nil, t.After, false, t.Scanned, time.Time{}
}

// restart goes back to the first row.
func (e *engine) restart(t *tableSnapshot) {
	if len(t.chunks) > 0 {
		e.replan()
	}
	t.After, t.Scanned, t.Reread, t.Rows, t.started = nil, false, nil, 0, false
	t.rewind()
	e.tags.changed[t.name()] = true
}

// replan drops the chunks under way.
func (e *engine) replan() {
	s := &e.snapshots
	for _, c := range s.chunks {
		c.cancel()
		c.dropped = true
		c.table.rewind()
	}
	s.chunks, s.holding = nil, false
}

// announce appends OpSnapshotStart if that is due. It must come before any
// change that a chunk may leave out, and can wait until then.
func (t *tableSnapshot) announce(changes []cdc.Change) []cdc.Change {
	if t.started || len(t.chunks) == 0 {
		return changes
	}
	t.started = true
	return append(changes, t.change(cdc.OpSnapshotStart, time.Now()))
}

func (t *tableSnapshot) change(op cdc.Op, at time.Time) cdc.Change {
	return cdc.Change{
		Op: op, Table: t.layout.Table, Time: at.UTC(),
		Position: cdc.Position{Medium: cdc.InSnapshot, Name: t.name().String(), Offset: t.Rows},
	}
}

func (e *engine) advanceSnapshots() error {
	if len(e.snapshots.queue) == 0 {
		return nil
	}
	for c := e.headChunk(); c != nil && !e.out.isFull(); c = e.headChunk() {
		if err := e.deliverChunk(c); err != nil {
			return fmt.Errorf("snapshot of %s: %w", c.table.name(), err)
		}
	}
	if e.synced || !e.streams() {
		e.plan()
	}
	return nil
}

func (e *engine) plan() {
	s := &e.snapshots
	for i := 0; i < len(s.queue) && len(s.chunks) < s.slots; {
		t := s.queue[i]
		switch {
		case len(t.chunks) == 0 && !e.refreshLayout(t):
			e.unschedule(t.name()) // It comes back when its layout is known.
		case t.key == nil:
			e.planWhole(t)
			return
		case t.probing:
			return
		case !t.planned:
			t.probing = true
			e.dispatch(&chunk{table: t, after: t.next, limit: t.chunkRows})
		case len(t.chunks) == 0:
			e.dispatch(&chunk{table: t, keys: slices.Clone(t.Reread[:min(len(t.Reread), t.chunkRows)])})
		default:
			i++
		}
	}
}

// planWhole reads a table with no key. Its rows cannot be merged with changes, so
// the stream waits; what is committed between that stop and the read comes twice.
func (e *engine) planWhole(t *tableSnapshot) {
	if len(e.snapshots.chunks) > 0 {
		return
	}
	if e.streams() {
		if t.dueAt.IsZero() {
			t.dueAt = e.marks.hurry()
		}
		if e.marks.pass(e.cursor.Position); e.marks.reached.Before(t.dueAt) {
			return
		}
	}
	e.snapshots.holding = true
	e.dispatch(&chunk{table: t, whole: true})
}

// refreshLayout follows DDL, and reports whether the layout is known.
func (e *engine) refreshLayout(t *tableSnapshot) bool {
	layout := e.layouts.catalog.Table(t.Database, t.Table)
	if layout == nil || layout == t.layout {
		return layout != nil
	}
	t.layout, t.key = layout, layout.PagingKey()
	var declaration strings.Builder
	for _, i := range t.key {
		c := &layout.Columns[i]
		fmt.Fprintf(&declaration, "%s %s(%d,%d) %t %s %q;", c.Name, c.Type, c.Length, c.Scale, c.Unsigned, c.Collation, c.Labels)
	}
	if t.Key != declaration.String() { // The order may have changed with it.
		t.Key = declaration.String()
		e.restart(t)
	}
	return true
}
