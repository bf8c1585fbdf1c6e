package mysqlcdc

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

// layouts knows the tables as they were at the stream's position. What DDL in
// the log does not tell, it takes from the server, if no later DDL changed that.
type layouts struct {
	*settings
	server   *mysqlschema.Server
	catalog  *mysqlschema.Catalog
	awaited  map[name]futureLayout
	asked    map[name]bool // since the last DDL
	lookup   *lookup       // the stream waits for it, if it is not nil
	deferred *lookup       // holds once the current statement is applied
}

// futureLayout is today's layout of a table, which holds only from its last DDL on.
type futureLayout struct {
	table *mysqlschema.Table
	from  binlog.Position
}

// lookup is what the server's layouts of today tell of those at some cursor.
type lookup struct {
	valid  *mysqlschema.Catalog
	future map[name]futureLayout
	err    error
	done   chan struct{}

	afterStatement bool
}

func newLayouts(s *settings, server *mysqlschema.Server, known *mysqlschema.Catalog) *layouts {
	if known == nil {
		known = server.Empty()
	}
	return &layouts{settings: s, server: server, catalog: known, asked: map[name]bool{}}
}

// begin returns where a first run starts, and learns the layouts there.
func (l *layouts) begin(ctx context.Context, c *wire.Conn) (origin binlog.Cursor, err error) {
	var found lookup
	for range 5 { // A start at the end can step past DDL that races with it.
		if origin, err = l.origin(ctx, c); err != nil {
			return origin, err
		}
		if err = l.fetch(ctx, c, origin, &found); err != nil {
			return origin, explainLoss(err, origin)
		}
		if len(found.future) == 0 || !l.Startup.isNow() {
			break
		}
	}
	l.adopt(&found)
	return origin, nil
}

// resume learns the layouts of tables that were not captured in the last run.
func (l *layouts) resume(ctx context.Context, c *wire.Conn, at binlog.Cursor, today *mysqlschema.Catalog) error {
	isNew := func(t *mysqlschema.Table) bool {
		return l.filter.captures(t.Database, t.Name) && l.catalog.Table(t.Database, t.Name) == nil
	}
	if !slices.ContainsFunc(today.Tables(), isNew) {
		return nil
	}
	var found lookup
	err := l.fetch(ctx, c, at, &found)
	if err == nil {
		l.adopt(&found)
	}
	return err
}

// fetch loads today's layouts, and reads the log from a cursor on for the DDL that led to them.
func (l *layouts) fetch(ctx context.Context, c *wire.Conn, at binlog.Cursor, into *lookup) error {
	if err := (binlog.Barrier{Upto: at}).Wait(ctx, c); err != nil {
		return err
	}
	today, err := l.server.Load(c, l.filter.covers)
	if err != nil {
		return err
	}
	end, err := binlog.End(c)
	if err != nil {
		return err
	}
	touched := map[name]binlog.Position{}
	if at.Position != end || !isEndOfLog(ctx, c, at) {
		if touched, err = l.touchedBetween(ctx, at, end); err != nil {
			return err
		}
	}
	into.valid, into.future = today, map[name]futureLayout{}
	for _, t := range today.Tables() {
		last, altered := touched[l.fold(nameOf(t.Table))]
		if drop, dropped := touched[l.fold(name{database: t.Database})]; dropped && !last.Reached(drop) {
			last, altered = drop, true
		}
		if altered {
			into.valid = into.valid.Without(t.Database, t.Name)
			if l.filter.captures(t.Database, t.Name) {
				into.future[nameOf(t.Table)] = futureLayout{t, last}
			}
		}
	}
	return nil
}

// isEndOfLog confirms a cursor's position by its GTIDs, which spares the server a pass through a whole file.
func isEndOfLog(ctx context.Context, c *wire.Conn, at binlog.Cursor) bool {
	if at.GTIDs == nil {
		return true
	}
	if (binlog.Barrier{}).Wait(ctx, c) != nil {
		return false
	}
	now, err := binlog.Now(c)
	return err == nil && now.GTIDs != nil && at.GTIDs.Contains(now.GTIDs)
}

// touchedBetween returns where each table's last DDL ends.
func (l *layouts) touchedBetween(ctx context.Context, from binlog.Cursor, to binlog.Position) (map[name]binlog.Position, error) {
	touched := map[name]binlog.Position{}
	var readErr error
	err := binlog.Scan(ctx, l.dialer, from, binlog.Options{TempDir: l.TempDir}, func(tx *binlog.Transaction) bool {
		var event binlog.Event
		for more := true; more; {
			if more, readErr = tx.Events.Next(&event); more {
				for _, n := range l.server.Touches(event.Statement()) {
					touched[l.fold(name{n.Database, n.Table})] = tx.End
				}
			}
		}
		return readErr == nil && !tx.End.Reached(to)
	})
	return touched, cmp.Or(err, readErr)
}

func (l *layouts) fold(n name) name {
	if l.filter.ignoreCase {
		return name{strings.ToLower(n.database), strings.ToLower(n.table)}
	}
	return n
}

func (l *layouts) adopt(found *lookup) {
	l.catalog, l.awaited = l.catalog.Adopt(found.valid), found.future
}

// reach adopts the layouts whose last DDL is the one that ends at a position.
func (l *layouts) reach(end binlog.Position) (adopted bool) {
	for n, future := range l.awaited {
		if end.Reached(future.from) {
			delete(l.awaited, n)
			if l.catalog.Table(n.database, n.table) == nil {
				l.catalog, adopted = l.catalog.With(future.table), true
			}
		}
	}
	return adopted
}

func (l *layouts) mayLookUp(n name) bool {
	_, awaited := l.awaited[n]
	return !awaited && !l.asked[n]
}

// lookUp has the stream wait for the layouts at a cursor, and then read its event again.
func (e *engine) lookUp(at binlog.Cursor, wanted name) {
	found := &lookup{done: make(chan struct{})}
	e.layouts.lookup, e.layouts.asked[wanted], e.tx.redo = found, true, true
	e.goroutines.Go(func() {
		defer close(found.done)
		pool := wire.NewPool(e.dialer, 1)
		defer pool.Close()
		found.err = explainLoss(e.Retry.Do(e.ctx, e.Logger, "read the layout of "+wanted.String(), func() error {
			return pool.Do(e.ctx, func(c *wire.Conn) error { return e.layouts.fetch(e.ctx, c, at, found) })
		}), at)
	})
}

func (e *engine) finishLookup() (done bool, err error) {
	found := e.layouts.lookup
	select {
	case <-found.done:
	default:
		return false, nil
	}
	if e.layouts.lookup = nil; found.err == nil {
		if found.afterStatement {
			e.layouts.deferred = found
		} else {
			e.layouts.adopt(found)
		}
		e.replan()
		e.tags.stale = true
	}
	return true, found.err
}
