package mysqlcdc

import (
	"cmp"
	"context"
	"slices"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

// layouts knows the tables as they were at the stream's position. What DDL in
// the log does not tell, it has looked up on the server.
type layouts struct {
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

// lookup asks which of today's layouts held at an earlier cursor: those that no DDL has touched since.
type lookup struct {
	at             binlog.Cursor
	atEnd          bool // the cursor is to be the log's end
	wanted         name
	afterStatement bool // the cursor is past the statement being read

	valid  *mysqlschema.Catalog
	future map[name]futureLayout // the others
	err    error
	done   chan struct{} // nil until it is under way
}

func newLayouts(server *mysqlschema.Server, known *mysqlschema.Catalog) *layouts {
	return &layouts{server: server, catalog: cmp.Or(known, server.Empty()), asked: map[name]bool{}}
}

func (l *layouts) mayLookUp(n name) bool {
	_, awaited := l.awaited[n]
	return !awaited && !l.asked[n]
}

// lookUp has the stream wait until finishLookup.
func (l *layouts) lookUp(request lookup) { l.lookup, l.asked[request.wanted] = &request, true }

func (l *layouts) finishLookup() {
	if l.lookup.afterStatement {
		l.deferred = l.lookup
	} else {
		l.adopt(l.lookup)
	}
	l.lookup = nil
}

func (l *layouts) adopt(found *lookup) {
	l.catalog, l.awaited = l.catalog.Adopt(found.valid), found.future
}

// passDDL takes the catalog after a statement, and reports whether an awaited layout holds from there on.
func (l *layouts) passDDL(after *mysqlschema.Catalog, end binlog.Position, changed bool) (adopted bool) {
	if l.catalog = after; l.deferred != nil {
		l.adopt(l.deferred)
		l.deferred = nil
	}
	if changed {
		clear(l.asked)
	}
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

// layoutLoader answers lookups from the server.
type layoutLoader struct {
	*settings
	server *mysqlschema.Server
}

// begin returns the lookup at the cursor where a first run starts.
func (l layoutLoader) begin(ctx context.Context, c *wire.Conn) (found *lookup, err error) {
	if found = (&lookup{atEnd: l.Startup.isNow()}); !found.atEnd {
		if found.at, err = l.origin(ctx, c); err != nil {
			return nil, err
		}
	}
	return found, l.answer(ctx, c, found)
}

// resume looks up the tables that were not captured in the last run.
func (l layoutLoader) resume(ctx context.Context, c *wire.Conn, from resumePoint, today *mysqlschema.Catalog) (found *lookup, err error) {
	found = &lookup{at: from.cursor, valid: l.server.Empty()}
	isNew := func(t *mysqlschema.Table) bool {
		return l.filter.captures(t.Database, t.Name) && from.catalog.Table(t.Database, t.Name) == nil
	}
	if slices.ContainsFunc(today.Tables(), isNew) {
		err = l.answer(ctx, c, found)
	}
	return found, err
}

// start answers a lookup on a goroutine, unless that is under way, and returns its done.
func (l layoutLoader) start(tasks *tasks, request *lookup) <-chan struct{} {
	if request.done == nil {
		request.done = make(chan struct{})
		tasks.Go(func() {
			defer close(request.done)
			request.err = l.withConn(tasks.ctx, "read the tables' layouts", func(c *wire.Conn) error { return l.answer(tasks.ctx, c, request) })
		})
	}
	return request.done
}

func (l layoutLoader) answer(ctx context.Context, c *wire.Conn, request *lookup) (err error) {
	for range 5 { // One at the end can step past DDL that races with it.
		if request.atEnd {
			if request.at, err = binlog.Now(c); err != nil {
				return err
			}
		}
		if err = l.fetch(ctx, c, request); err != nil || len(request.future) == 0 || !request.atEnd {
			break
		}
	}
	return explainLoss(err, request.at)
}

// fetch loads today's layouts, and reads the log from a cursor on for the DDL that led to them.
func (l layoutLoader) fetch(ctx context.Context, c *wire.Conn, into *lookup) error {
	at := into.at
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
		last, altered := touched[l.filter.fold(nameOf(t.Table))]
		if drop, dropped := touched[l.filter.fold(name{database: t.Database})]; dropped && !last.Reached(drop) {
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
func (l layoutLoader) touchedBetween(ctx context.Context, from binlog.Cursor, to binlog.Position) (map[name]binlog.Position, error) {
	touched := map[name]binlog.Position{}
	var readErr error
	err := binlog.Scan(ctx, l.dialer, from, binlog.Options{TempDir: l.TempDir}, func(tx *binlog.Transaction) bool {
		var event binlog.Event
		for more := true; more; {
			if more, readErr = tx.Events.Next(&event); more {
				for _, n := range l.server.Touches(event.Statement()) {
					touched[l.filter.fold(name{n.Database, n.Table})] = tx.End
				}
			}
		}
		return readErr == nil && !tx.End.Reached(to)
	})
	return touched, cmp.Or(err, readErr)
}
