package mysqlcdc

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// engine turns what the goroutines read into batches.
type engine struct {
	*settings
	ctx        context.Context // ends at Close
	stop       context.CancelFunc
	goroutines sync.WaitGroup
	started    bool
	err        error // final

	feed      *feed
	marks     marks
	layouts   *layouts
	tags      tags
	snapshots snapshots
	out       output
	requested chan struct{}
	shared    shared

	cursor         binlog.Cursor        // after the last whole transaction delivered
	settledCatalog *mysqlschema.Catalog // at the cursor
	partial        *partial
	horizon        binlog.Position // the furthest the cursor has been, as a reconnect by GTID takes it back
	passed         int64           // transactions
	synced         bool            // the cursor's position has come from the feed

	block *block
	index int // in block, of the transaction being read
	tx    txReader

	idleSince time.Time // since when no snapshot is pending; zero while one is
	announced time.Time // the last CurrentAt
}

func newEngine(s *settings, layouts *layouts, l *ledger) *engine {
	e := &engine{
		settings: s, layouts: layouts, marks: newMarks(), tags: newTags(s, l), requested: make(chan struct{}, 1),
		cursor: l.cursor.Clone(), settledCatalog: layouts.catalog, horizon: l.cursor.Position,
	}
	e.ctx, e.stop = context.WithCancel(context.Background())
	if l.partial != nil {
		e.partial = &partial{l.partial.Transaction, maps.Clone(l.partial.Rows)}
	}
	e.feed = newFeed(s, binlog.Options{
		ServerID: s.ServerID, Heartbeat: min(time.Second, s.Timeout/3),
		Tables: s.filter.captures, Server: layouts.server, TempDir: s.TempDir,
	}, l.cursor)
	e.snapshots = newSnapshots(s)
	e.tx.tables = map[uint64]*mappedTable{}
	e.publish(0)
	return e
}

// streams reports whether the binlog is read at all.
func (s *settings) streams() bool { return s.Startup.mode != startSnapshot }

func (e *engine) start() {
	e.started = true
	e.reselect(e.tags.selection)
	if e.streams() {
		e.goroutines.Go(func() { e.feed.run(e.ctx) })
		e.goroutines.Go(func() { e.marks.poll(e.ctx, e.feed) })
	}
}

func (e *engine) close() {
	e.stop()
	e.goroutines.Wait()
	e.snapshots.pool.Close()
	if e.block != nil {
		e.block.close()
	}
	for len(e.feed.blocks) > 0 {
		(<-e.feed.blocks).close()
	}
}
