package mysqlcdc

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

// surveyShare is the most of the time that surveys take, as one part in so many.
const surveyShare = 10

// surveyor looks, for the feed, for traces of the DDL that a [binlog.Filter] leaves
// out. Under no filter it does nothing. There are two traces, and each makes up for
// the other: DDL gives a table a new id, which its next rows show; and a table that
// gets no more rows still shows the change to a survey. The txDecoder judges them.
type surveyor struct {
	*settings
	server *mysqlschema.Server
	status *status
	wanted atomic.Pointer[cdc.TableFilter] // any goroutine may set it

	inForce bool
	pool    *wire.Pool
	running sync.WaitGroup
	results chan *survey // of the one under way, if not nil
	held    *survey      // until the feed has read up to its end
	dueAt   time.Time

	ids      map[name]uint64
	openings []opening                // of the transaction under way
	touched  []name                   // by its DDL and its openings
	movedAt  map[name]binlog.Position // where each table was last touched, since the last survey began
}

// findings are the surveyor's, for one transaction.
type findings struct {
	openings []opening // hold from its start
	looks    []look    // hold at its end
	surveyed bool
}

// opening is the first rows event of a table under an id.
type opening struct {
	name    name
	id      uint64
	inserts bool
	layout  *mysqlschema.Table // today's, if that is news and the rows are under it
}

// look is what a survey saw of a table.
type look struct {
	layout  *mysqlschema.Table
	created int64
	head    string
}

// survey is the wanted tables as they were at some time between two positions.
type survey struct {
	from, to binlog.Position
	looks    []look
	done     uint32 // as a transaction's
	took     time.Duration
	err      error
}

func newSurveyor(s *settings, server *mysqlschema.Server, status *status) *surveyor {
	return &surveyor{settings: s, server: server, status: status, pool: wire.NewPool(s.dialer, 2)}
}

func (s *surveyor) close() {
	s.running.Wait()
	s.pool.Close()
}

func (s *surveyor) wants(n name) bool {
	return s.filter.captures(n.database, n.table) && s.wanted.Load().Wants(n.database, n.table)
}

// connect starts over, on a connection to the binlog. It surveys at once, so that
// a first run knows how the tables looked before their snapshots.
func (s *surveyor) connect(ctx context.Context, c *wire.Conn) error {
	filter, err := binlog.ReadFilter(c)
	if s.inForce = filter.InForce(); !s.inForce {
		return err
	}
	s.ids, s.movedAt, s.openings, s.touched, s.results = map[name]uint64{}, map[name]binlog.Position{}, nil, nil, nil
	s.held = s.survey(ctx)
	return s.held.err
}

func (s *surveyor) observe(e *binlog.Event, m *mysqlrows.TableMap) {
	if m == nil {
		for _, n := range s.server.Touches(e.Statement()) {
			s.touched = append(s.touched, name{n.Database, n.Table})
		}
		return
	}
	n := s.filter.fold(name{m.Database, m.Table})
	if id, known := s.ids[n]; (!known || id != m.ID) && s.wants(name{m.Database, m.Table}) {
		s.ids[n], s.touched = m.ID, append(s.touched, n)
		s.openings = append(s.openings, opening{name: name{m.Database, m.Table}, id: m.ID, inserts: mysqlrows.OpOf(e.Type) == cdc.OpInsert})
	}
}

// end returns the findings for a transaction that has been read whole, or nil. The cursor is before it.
func (s *surveyor) end(ctx context.Context, tx *binlog.Transaction, before binlog.Cursor) (*findings, error) {
	found := findings{openings: s.openings}
	for i := range found.openings {
		if err := s.pool.Do(ctx, func(c *wire.Conn) error { return s.findLayout(ctx, c, &found.openings[i], tx, before) }); err != nil {
			return nil, err
		}
	}
	for _, n := range s.touched {
		s.movedAt[s.filter.fold(n)] = tx.End
	}
	s.openings, s.touched = nil, nil
	if s.poll(ctx); s.held != nil && tx.End.Reached(s.held.to) {
		tx.Done = max(tx.Done, s.held.done)
		found.looks, found.surveyed = s.release(), true
	}
	if found.openings == nil && !found.surveyed {
		return nil, nil
	}
	return new(found), nil
}

// poll starts a survey if one is due, or takes the result of one.
func (s *surveyor) poll(ctx context.Context) {
	if s.held == nil && s.results == nil && time.Now().After(s.dueAt) {
		results := make(chan *survey, 1)
		s.results = results
		s.running.Go(func() { results <- s.survey(ctx) })
	}
	select {
	case result := <-s.results:
		if s.results, s.dueAt = nil, time.Now().Add(pollInterval); result.err == nil {
			s.held = result
		} else if ctx.Err() == nil {
			s.Logger.Warn("cannot look for DDL that the binlog's filter leaves out; retrying", "error", result.err)
		}
	default:
	}
}

// release returns the held survey's looks, but for those that the stream may know better.
func (s *surveyor) release() (looks []look) {
	for _, l := range s.held.looks {
		n := s.filter.fold(nameOf(l.layout.Table))
		moved := func(n name) bool {
			at, found := s.movedAt[n]
			return found && !s.held.from.Reached(at)
		}
		if !moved(n) && !moved(name{database: n.database}) {
			looks = append(looks, l)
		}
		if l.head == "" {
			delete(s.ids, n) // Its next rows count as an opening, which tells that it is empty no more.
		}
	}
	clear(s.movedAt)
	s.held, s.dueAt = nil, time.Now().Add(surveyShare*s.held.took)
	return looks
}

// survey may run on any goroutine.
func (s *surveyor) survey(ctx context.Context) *survey {
	result, start := new(survey), time.Now()
	result.err = s.pool.Do(ctx, func(c *wire.Conn) (err error) {
		if result.from, err = binlog.End(c); err == nil {
			err = binlog.Barrier{}.Wait(ctx, c)
		}
		if err == nil {
			result.looks, err = s.lookAtTables(c)
		}
		if err == nil {
			result.to, err = binlog.End(c)
		}
		if err == nil {
			result.done, err = binlog.Clock(c)
		}
		return err
	})
	result.took = max(time.Since(start), pollInterval/surveyShare)
	return result
}

func (s *surveyor) lookAtTables(c *wire.Conn) (looks []look, err error) {
	if _, err := c.Execute("SET SESSION lock_wait_timeout = 1"); err != nil {
		return nil, err
	}
	today, err := s.server.Load(c, s.filter.covers)
	if err != nil {
		return nil, err
	}
	stamps := map[string]map[string]mysqlschema.Stamp{}
	for _, t := range today.Tables() {
		if !s.wants(nameOf(t.Table)) {
			continue
		}
		if stamps[t.Database] == nil {
			if stamps[t.Database], err = s.server.LoadStamps(c, mysqlschema.Name{Database: t.Database}); err != nil {
				return nil, err
			}
		}
		stamp := stamps[t.Database][t.Name]
		head, err := s.server.LoadHead(c, t, stamp.Partitioned)
		if err == nil {
			looks = append(looks, look{t, stamp.Created, head})
		} else if wire.Code(err) == 0 { // One that is locked, or has just been altered, waits for the next survey.
			return nil, err
		}
	}
	return looks, nil
}

// findLayout gives an opening the table's layout of today, if the stream does not
// know that, and the DDL that made it came before the opening.
func (s *surveyor) findLayout(ctx context.Context, c *wire.Conn, o *opening, tx *binlog.Transaction, before binlog.Cursor) error {
	today, err := s.server.LoadTable(c, o.name.database, o.name.table)
	if known := s.status.layout(o.name); today == nil || known == nil || known.ReadsAlike(today) {
		return err
	}
	// The opening's own write shows in the table's times only once it is committed.
	if err := (binlog.Barrier{}).Wait(ctx, c); err != nil {
		return err
	}
	stamps, err := s.server.LoadStamps(c, mysqlschema.Name{Database: today.Database, Table: today.Name})
	if err != nil {
		return err
	}
	end, err := binlog.End(c)
	if err != nil {
		return err
	}
	// The times are in whole seconds. Within one, the last id of a table that was written since its DDL is the one after that.
	stamp := stamps[today.Name]
	later, holds, reopened := int64(tx.Done)-1 > stamp.Created, true, false
	if !later && stamp.Updated < stamp.Created {
		return nil
	}
	isTable := func(database, table string) bool {
		return s.filter.fold(name{database, table}) == s.filter.fold(o.name)
	}
	options := binlog.Options{Server: s.server, TempDir: s.TempDir, Tables: func(_, _ string) bool { return false }}
	options.Observe = func(e *binlog.Event, m *mysqlrows.TableMap) {
		if m != nil {
			reopened = reopened || m.ID != o.id && isTable(m.Database, m.Table)
			return
		}
		for _, n := range s.server.Touches(e.Statement()) {
			holds = holds && !isTable(n.Database, cmp.Or(n.Table, o.name.table))
		}
	}
	err = binlog.Scan(ctx, s.dialer, before, options, func(tx *binlog.Transaction) bool {
		holds = holds && (later || !reopened)
		return holds && !tx.End.Reached(end)
	})
	if holds {
		o.layout = today
	}
	return err
}
