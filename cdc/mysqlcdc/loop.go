package mysqlcdc

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
)

// gatherTime is the longest that changes wait for others: behind a backlog that is filtered out, or a chunk that is being read.
const gatherTime = 50 * time.Millisecond

// loop carries what the goroutines read to the parts that decide, and their orders back.
type loop struct {
	config *settings
	status *status

	tasks   *tasks
	feed    *feed
	ends    endPoller
	readers *chunkReaders
	loader  layoutLoader

	stream    *stream
	layouts   *layouts
	snapshots *snapshots
	freshness freshness
	out       batcher
	requested []name // snapshots that were asked for since the last commit
}

// tasks are goroutines that end together.
type tasks struct {
	sync.WaitGroup
	ctx  context.Context
	stop context.CancelFunc
}

// newLoop returns a loop that goes on from a point, once it is started.
func newLoop(loader layoutLoader, status *status, from resumePoint, layouts *layouts, tags tags) *loop {
	s := loader.settings
	l := &loop{config: s, status: status, tasks: new(tasks), ends: newEndPoller(), loader: loader, layouts: layouts}
	l.tasks.ctx, l.tasks.stop = context.WithCancel(context.Background())
	keepsRows := s.filter.captures
	if s.watching {
		keepsRows = func(_, _ string) bool { return false }
	}
	l.feed = newFeed(s, status, binlog.Options{
		ServerID: s.ServerID, Heartbeat: min(time.Second, s.Timeout/3),
		Tables: keepsRows, Server: loader.server, TempDir: s.TempDir, RowQueries: s.RowQueries,
	}, from.cursor)
	l.readers = newChunkReaders(s, loader.server, l.tasks, &l.feed.received)
	l.snapshots = newSnapshots(tags, s.SnapshotWorkers+2, s.ChunkRows, s.streams())
	l.stream = newStream(from, txDecoder{
		filter: &s.filter, logger: s.Logger, layouts: layouts, snapshots: l.snapshots, ahead: l.feed.ahead, watching: s.watching,
	})
	status.dropPendingSnapshots()
	l.publish(0)
	return l
}

func (l *loop) start() {
	if l.config.streams() {
		l.tasks.Go(func() { l.feed.run(l.tasks.ctx) })
		l.tasks.Go(func() { l.ends.run(l.tasks.ctx, l.feed) })
	}
}

// reselect returns the tables whose tags the selection has made it forget.
func (l *loop) reselect(selection cdc.Selection) (forgotten []name) {
	forgotten, selection.Again = l.snapshots.reselect(l.layouts, selection), nil
	l.stream.selection, l.stream.epoch = selection, l.stream.epoch+1
	l.feed.cascades.wanted.Store(selection.Unlogged)
	l.feed.surveyor.wanted.Store(&selection.Tables)
	return forgotten
}

func (l *loop) request(tables []name) {
	if len(tables) > 0 {
		l.snapshots.request(l.layouts, tables)
		l.requested = append(l.requested, tables...)
	}
}

func (l *loop) close() {
	l.tasks.stop()
	l.tasks.Wait()
	l.feed.ahead.pool.Cancel()
	l.readers.pool.Close()
	l.stream.block.close()
	for len(l.feed.blocks) > 0 {
		(<-l.feed.blocks).close()
	}
}

// next returns a batch, unless ctx ends before there is a change. With an error
// it returns the changes that came before that.
func (l *loop) next(ctx context.Context) (cdc.Batch, error) {
	out, began := &l.out, time.Now()
	for since := began; ; {
		if len(out.Changes) == 0 {
			if err := ctx.Err(); err != nil {
				return cdc.Batch{}, err
			}
			since = time.Now()
		}
		busy, err := l.step()
		hasNews := len(out.Changes) > 0 || !out.CurrentAt.IsZero()
		switch {
		case err != nil:
			return l.take(false), err
		case !busy && out.promised && !hasNews && !out.isFull() && len(l.snapshots.chunks) > 0 && time.Since(began) < gatherTime:
			// Wait briefly for the next chunk, as an empty batch would make the reader flush.
			soon, cancel := context.WithDeadline(ctx, began.Add(gatherTime))
			l.wait(soon)
			cancel()
		case out.isFull(), hasNews && (!busy || len(out.Changes) == 0 || time.Since(since) >= gatherTime),
			!busy && out.promised, out.moved && !hasNews && since.Sub(l.status.publishedAt) >= pollInterval:
			return l.take(l.hasBacklog()), nil
		case !busy && l.isOver():
			return cdc.Batch{}, io.EOF
		case !busy:
			l.wait(ctx)
		}
	}
}

// step does some work without waiting, and reports whether there may be more.
func (l *loop) step() (busy bool, err error) {
	if lookup := l.layouts.lookup; lookup != nil {
		select {
		case <-l.loader.start(l.tasks, lookup):
		default:
			return false, nil
		}
		if lookup.err != nil {
			return false, lookup.err
		}
		l.layouts.finishLookup()
		l.snapshots.reconsider()
	}
	if b := l.stream.block; l.stream.canRead() {
		if err = l.stream.read(&l.out); l.stream.block == nil {
			l.feed.recycle(b)
		}
		return true, err
	}
	// All the rest happens only here, between two transactions.
	if err := l.collect(); err != nil {
		return false, err
	}
	if err := l.advanceSnapshots(); err != nil || l.layouts.lookup != nil {
		return false, err
	}
	if l.freshness.setIdle(l.snapshots.isIdle(), time.Now()) {
		l.ends.hurry()
		l.readers.pool.Drain()
	}
	l.freshness.announce(&l.out.CurrentAt)
	select {
	case l.stream.block = <-l.blocks():
		return true, nil
	default:
		return l.stream.canRead(), nil
	}
}

// blocks returns the feed's channel, or nil while the stream has a block or must stand still.
func (l *loop) blocks() <-chan *block {
	if l.stream.block != nil || l.stream.isHeld() || l.isOver() {
		return nil
	}
	return l.feed.blocks
}

// collect takes what the goroutines have for us, but for the binlog.
func (l *loop) collect() error {
	for !l.out.isFull() && len(l.ends.arrivals)+len(l.readers.reports)+len(l.status.requested) > 0 {
		l.receive(nil, l.tasks.ctx.Done())
	}
	if l.stream.synced {
		l.freshness.pass(l.stream.cursor.Position)
	}
	return l.freshness.err
}

func (l *loop) wait(ctx context.Context) {
	if l.layouts.lookup == nil {
		l.receive(l.blocks(), ctx.Done())
		return
	}
	select {
	case <-l.loader.start(l.tasks, l.layouts.lookup):
	case <-ctx.Done():
	}
}

// receive waits for one message.
func (l *loop) receive(blocks <-chan *block, done <-chan struct{}) {
	select {
	case l.stream.block = <-blocks:
	case end := <-l.ends.arrivals:
		l.freshness.add(end)
	case r := <-l.readers.reports:
		l.snapshots.receive(r, &l.out)
	case <-l.status.requested:
		l.request(l.status.takeRequests())
	case <-done:
	}
}

// advanceSnapshots tells the snapshots where the stream is, and carries out their orders.
func (l *loop) advanceSnapshots() error {
	err := l.snapshots.advance(l.layouts, streamState{l.stream.cursor, l.stream.synced, l.freshness.reached, time.Now()}, &l.out)
	orders := l.snapshots.takeOrders()
	for _, c := range orders.cancel {
		if c.stop != nil {
			c.stop()
		}
	}
	for _, c := range orders.read {
		l.readers.start(c, l.stream.furthest(), l.stream.passed)
	}
	if orders.proceed != nil {
		signal(orders.proceed.proceed)
	}
	if orders.pollEnd {
		l.ends.hurry()
	}
	l.status.publishSnapshots(orders.progress, l.config.Logger)
	return err
}

// isOver reports whether a finite stream has delivered all.
func (l *loop) isOver() bool {
	f := &l.freshness
	idle := !f.idleSince.IsZero() && l.snapshots.isIdle() && l.stream.block == nil && l.layouts.lookup == nil
	return idle && (!l.config.streams() || l.config.Once && !f.reached.Before(f.idleSince))
}

func (l *loop) hasBacklog() bool {
	return l.layouts.lookup == nil &&
		(l.stream.canRead() || len(l.blocks()) > 0 || len(l.readers.reports) > 0 || l.snapshots.dueChunk(l.stream.cursor.Position) != nil ||
			l.out.hasChunk && len(l.snapshots.chunks) > 0)
}

func (l *loop) take(backlog bool) cdc.Batch {
	l.stream.notePartial(l.out.Changes)
	if l.out.moved {
		l.out.Reached = []cdc.Position{positionOf(l.stream.horizon)}
	}
	batch := l.out.take(backlog)
	if batch.Through, batch.ExistedBy = l.freshness.through, time.Now(); l.stream.synced {
		batch.ExistedBy = l.freshness.existedBy(l.stream.cursor.Position, batch.ExistedBy)
	}
	if !l.snapshots.isIdle() {
		batch.CurrentAt = time.Time{} // A snapshot has come up since.
	}
	l.publish(len(batch.Changes))
	return batch
}

func (l *loop) publish(changes int) {
	currentAt := l.freshness.reached
	if logged := time.Unix(int64(l.stream.loggedAt), 0); l.stream.loggedAt != 0 && logged.After(currentAt) {
		currentAt = logged
	}
	l.status.publish(changes, l.stream.cursor.Position, l.layouts.catalog, currentAt)
}
