package mysqlcdc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

// Chunks are sized towards chunkBytes. One that passes maxChunkBytes is read again in smaller ones.
const (
	chunkBytes    = 1 << 20
	maxChunkBytes = 4 << 20
)

// smallSpan is the range of keys up to which that will do for a table's size.
const smallSpan = 1 << 16

var (
	errTooLarge    = errors.New("the chunk is too large")
	errInterrupted = errors.New("the read must be planned anew")
	errMisfit      = errors.New("the table is not as its layout says")
)

// report is a worker's word on a chunk.
type report struct {
	chunk *chunk
	kind  reportKind

	bound    mysqlrows.Bound
	span     *keySpan // with the first chunk
	estimate int64

	rows  []cdc.Row
	bytes int
	time  time.Time
	low   binlog.Position // the rows are no older than this
	high  binlog.Position // the rows are no newer than this
	err   error
}

type reportKind uint8

const (
	reportBound  reportKind = iota // where the range ends
	reportOpened                   // a read view of a table with no key
	reportPage                     // some of its rows
	reportDone
)

// chunkReaders reads chunks, each on a goroutine of its own.
type chunkReaders struct {
	*settings
	server   *mysqlschema.Server
	pool     *wire.Pool
	reports  chan report
	tasks    *tasks
	received *atomic.Int64 // how many transactions the feed has read
	visible  atomic.Int64  // how many of them queries are known to see
}

func newChunkReaders(s *settings, server *mysqlschema.Server, tasks *tasks, received *atomic.Int64) *chunkReaders {
	r := &chunkReaders{
		settings: s, server: server, tasks: tasks, received: received,
		pool: wire.NewPool(s.dialer, s.SnapshotWorkers), reports: make(chan report, 2*s.SnapshotWorkers+4),
	}
	r.visible.Store(-1)
	return r
}

// start reads a chunk that was planned at a cursor, after some transactions.
func (r *chunkReaders) start(c *chunk, at binlog.Cursor, passed int64) {
	w := &worker{chunkReaders: r, chunkQuery: c.chunkQuery, chunk: c, plannedAt: at, passed: passed, probed: c.until != nil, upTo: c.until}
	ctx, stop := context.WithCancel(r.tasks.ctx)
	c.stop = stop
	r.tasks.Go(func() {
		defer stop()
		w.run(ctx)
	})
}

// worker reads one chunk.
type worker struct {
	*chunkReaders
	chunkQuery
	chunk     *chunk // only to name in reports
	plannedAt binlog.Cursor
	passed    int64

	probed bool
	opened bool // a view, of which the stream has been told
	upTo   mysqlrows.Bound
	result report
}

// barrier waits until a connection's queries see all that the stream had delivered when the chunk was planned.
func (w *worker) barrier(ctx context.Context, c *wire.Conn) error {
	switch {
	case !w.streams():
		return nil
	case c.Server != w.plannedAt.Server && w.whole:
		return errInterrupted // Trying again would hold the stream, which must get to that server first.
	case c.Server != w.plannedAt.Server:
		return errOtherServer
	case w.visible.Load() >= w.passed:
		return nil
	}
	err := binlog.Barrier{Upto: w.plannedAt, Later: func() int64 { return w.received.Load() - w.passed }}.Wait(ctx, c)
	if err == nil {
		w.visible.Store(w.passed)
	}
	return err
}

func (w *worker) run(ctx context.Context) {
	r := &w.result
	attempt := func(f func(*wire.Conn) error) error {
		return w.Retry.Do(ctx, w.Logger, "read a snapshot of "+w.layout.String(), func() error {
			return w.pool.Do(ctx, func(c *wire.Conn) (err error) {
				c.SetTimeout(10 * w.Timeout)
				if err = w.barrier(ctx, c); err == nil {
					err = f(c)
				}
				if err == nil {
					r.high, err = binlog.End(c)
				}
				return err
			})
		})
	}
	err := attempt(func(c *wire.Conn) error { return w.read(ctx, c) })
	if err == nil {
		err = w.throttle(ctx, len(r.rows))
	} else if !errors.Is(err, errTooLarge) && !wire.IsOutage(err) {
		// DDL that the stream has yet to reach may be the cause, so it needs to know how far to read.
		_ = attempt(func(*wire.Conn) error { return nil })
	}
	if isMissing(err) {
		err = fmt.Errorf("%w: %w", errMisfit, err)
	}
	r.kind, r.err = reportDone, err
	_ = w.send(ctx, *r)
}

func (w *worker) send(ctx context.Context, r report) error {
	r.chunk = w.chunk
	select {
	case w.reports <- r:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *worker) read(ctx context.Context, c *wire.Conn) error {
	if w.whole {
		return w.readWhole(ctx, c)
	}
	clauses, err := w.clauses(ctx, c)
	if err != nil {
		return err
	}
	r := &w.result
	r.rows, r.bytes, r.time = make([]cdc.Row, 0, w.limit), 0, time.Now()
	return selectRows(c, w.layout.Table, clauses, func(row cdc.Row, _ []byte) error {
		if r.bytes > maxChunkBytes {
			return errTooLarge
		}
		r.rows, r.bytes = append(r.rows, row), r.bytes+row.Size()
		return nil
	})
}

// clauses returns the SQL that picks the chunk's rows.
func (w *worker) clauses(ctx context.Context, c *wire.Conn) (string, error) {
	if w.keys != nil {
		tuples := make([][]cdc.Value, len(w.keys))
		for i, key := range w.keys {
			tuples[i] = unpackKey(key, w.layout.Table, w.key)
		}
		return "WHERE " + anyOf(w.layout.Table, w.key, tuples), nil
	}
	pager := mysqlrows.NewPager(w.layout.Table, w.key)
	if !w.probed {
		if err := w.probe(ctx, c, pager); err != nil {
			return "", err
		}
	}
	return keyRange(w.layout.Table, pager, w.after, w.upTo)
}

// probe finds where the range ends, so that the next one can be read beside it.
func (w *worker) probe(ctx context.Context, c *wire.Conn, pager *mysqlrows.Pager) (err error) {
	r := report{kind: reportBound}
	if w.after == nil {
		if r.span, err = readSpan(c, nameOf(w.layout.Table), pager); err != nil {
			return err
		}
	}
	// Keys that lie far apart may be those of a few rows, which one chunk should take.
	if r.span != nil && r.span.greatest-r.span.least < smallSpan {
		if r.estimate = r.span.greatest - r.span.least + 1; r.estimate > int64(w.limit) {
			r.bound = mysqlrows.BoundAt(r.span.least - 1 + int64(w.limit))
		}
	} else if r.bound, err = w.seekEnd(c, pager); err != nil {
		return err
	} else if r.bound != nil {
		r.estimate = w.estimate(c)
	}
	w.upTo, w.probed = r.bound, true
	return w.send(ctx, r)
}

func (w *worker) seekEnd(c *wire.Conn, pager *mysqlrows.Pager) (end mysqlrows.Bound, _ error) {
	clauses, err := keyRange(w.layout.Table, pager, w.after, nil)
	if err != nil {
		return nil, err
	}
	query := fmt.Sprintf("SELECT %s FROM %s %s LIMIT 1 OFFSET %d", pager.SelectList(), nameOf(w.layout.Table).quoted(), clauses, w.limit-1)
	err = c.Query(query, func(packet []byte) (err error) { end, err = pager.Bound(packet); return err })
	return end, hideValues(err)
}

// estimate returns the server's guess at the table's size, or 0.
func (w *worker) estimate(c *wire.Conn) int64 {
	if !w.wantsEstimate {
		return 0
	}
	text, _ := c.Value(fmt.Sprintf("SELECT TABLE_ROWS FROM information_schema.TABLES WHERE TABLE_SCHEMA = _utf8mb4 X'%x' AND TABLE_NAME = _utf8mb4 X'%x'",
		w.layout.Database, w.layout.Name))
	rows, _ := strconv.ParseInt(text, 10, 64)
	return rows
}

// openView starts a transaction that sees all that is logged before low, and nothing after high.
func (w *worker) openView(ctx context.Context, c *wire.Conn) (r report, err error) {
	r.kind = reportOpened
	if r.low, err = binlog.End(c); err != nil {
		return r, err
	}
	if err = (binlog.Barrier{}).Wait(ctx, c); err != nil {
		return r, err
	}
	if _, err = c.Strings("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"); err != nil {
		return r, err
	}
	r.high, err = binlog.End(c)
	return r, err
}

func (w *worker) readWhole(ctx context.Context, c *wire.Conn) error {
	if w.opened {
		return errInterrupted // The stream may be past the place of a second view before it hears of it.
	}
	opened, err := w.openView(ctx, c)
	if err != nil {
		return err
	}
	// These rows go out before the stream can tell of DDL. A transaction that has opened the table keeps DDL off.
	if _, err := c.Strings("SELECT 1 FROM " + nameOf(w.layout.Table).quoted() + " LIMIT 1"); err != nil {
		return err
	}
	today, err := w.server.LoadTable(c, w.layout.Database, w.layout.Name)
	if err != nil {
		return err
	}
	alike := func(a, b cdc.Column) bool {
		return strings.EqualFold(a.Name, b.Name) && a.Type == b.Type && a.Charset == b.Charset
	}
	if today == nil || !slices.EqualFunc(today.Columns, w.layout.Columns, alike) {
		return errMisfit
	}
	opened.estimate, w.opened = w.estimate(c), true
	if err := w.send(ctx, opened); err != nil {
		return err
	}
	select {
	case <-w.proceed:
	case <-ctx.Done():
		return ctx.Err()
	}
	err = w.selectPages(ctx, c, w.layout.Table, func(rows []cdc.Row) error {
		return w.send(ctx, report{kind: reportPage, rows: rows, time: time.Now()})
	})
	if err == nil {
		_, err = c.Strings("COMMIT")
	}
	return err
}
