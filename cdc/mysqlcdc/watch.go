package mysqlcdc

import (
	"context"
	"errors"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
	"github.com/dimflow/dimflow/internal/util/pause"
)

var _ dim.Watcher = (*Reader)(nil)

// Watch implements [dim.Watcher], for the tables that are both captured and
// wanted. It reads the binlog under a server id of its own, and decodes no rows
// but those that foreign keys refer to. It ends with an error that is not
// retryable if the server has no binlog, or the user may not read it.
func (r *Reader) Watch(ctx context.Context, bookmark []byte, tables cdc.TableFilter, report func(dim.Sighting) error) error {
	w := watch{reader: r, tables: tables, report: report}
	for {
		source, err := w.open(ctx, bookmark)
		if err == nil {
			err = w.follow(ctx, source)
			_ = source.Close() // It has nothing to save.
		} else if len(bookmark) == 0 {
			return wrap(err)
		}
		switch {
		case w.reportErr != nil:
			return w.reportErr
		case ctx.Err() != nil:
			return ctx.Err()
		}
		// Whatever stops a source is made up for in one way: go on from now, and doubt all.
		r.config.Logger.Warn("cannot follow the binlog from where it was left; every table is in doubt", "error", err)
		if w.lost && pause.For(ctx, pollInterval) != nil {
			return ctx.Err()
		}
		bookmark, w.lost = nil, true
	}
}

// watch is one call of Watch.
type watch struct {
	reader    *Reader
	tables    cdc.TableFilter
	report    func(dim.Sighting) error
	reportErr error
	lost      bool // a part of the log has been skipped
}

// bookmarkStore gives a source a bookmark as its checkpoint.
type bookmarkStore []byte

func (b bookmarkStore) Load(context.Context) ([]byte, error) { return b, nil }
func (bookmarkStore) Save(context.Context, []byte) error     { return nil }

func (w *watch) open(ctx context.Context, bookmark []byte) (source *Source, err error) {
	s := *w.reader.config
	s.watching, s.Startup, s.Once, s.ServerID, s.Retry.Limit, s.Checkpoints = true, StartLatest(), false, randomServerID(), 0, nil
	if len(bookmark) > 0 {
		s.Checkpoints = bookmarkStore(bookmark)
	}
	err = s.Retry.Do(ctx, s.Logger, "watch the binlog", func() (err error) { source, err = openSource(ctx, &s); return err })
	if err == nil {
		source.Select(cdc.Selection{Tables: w.tables, Unlogged: true, Snapshot: func(_, _ string) string { return "" }})
	}
	return source, err
}

// follow reports what a source sees, until something fails.
func (w *watch) follow(ctx context.Context, source *Source) (err error) {
	sighting := dim.Sighting{Hurry: source.reader.ends.hurry, Bookmark: func() ([]byte, error) {
		source.checkpoints.commitStream(source.reader.stream.resumePoint)
		return source.checkpoints.marshal()
	}}
	if w.lost {
		if sighting.Changes, err = w.everyTable(ctx, source); err != nil {
			return err
		}
	}
	for w.reportErr = w.report(sighting); w.reportErr == nil; w.reportErr = w.report(sighting) {
		batch, err := source.Next(ctx)
		if err != nil {
			return err
		}
		sighting.Changes, sighting.CurrentAt, sighting.Through = batch.Changes, batch.CurrentAt, batch.Through
		sighting.Latest = source.reader.stream.latest.take(w.tables)
	}
	return w.reportErr
}

// everyTable returns a report on each wanted table, as of now on the server's clock.
func (w *watch) everyTable(ctx context.Context, source *Source) (changes []cdc.Change, err error) {
	var now uint32
	err = source.config.withConn(ctx, "read the server's clock", func(c *wire.Conn) (err error) { now, err = binlog.Clock(c); return err })
	for _, t := range source.reader.layouts.catalog.Tables() {
		if source.config.filter.captures(t.Database, t.Name) && w.tables.Wants(t.Database, t.Name) {
			c := unloggedChange(t.Table, "the binlog could not be followed from where it was left")
			c.Time = time.Unix(int64(now), 0).UTC()
			changes = append(changes, c)
		}
	}
	return changes, err
}

var errServerReplaced = errors.New("the address now leads to another server")
