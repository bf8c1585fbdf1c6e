package phoenix

import (
	"context"
	"database/sql"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/avatica"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
	"github.com/dimflow/dimflow/internal/store/storekit"
	"github.com/dimflow/dimflow/internal/util/pause"
)

const (
	// What is known of HBase's clock and of the indexes is read again beside the
	// writes after refreshAfter, and before a write after staleAfter.
	refreshAfter = 5 * time.Second
	staleAfter   = 30 * time.Second

	// searchTime bounds the search of a table for rows from the future.
	searchTime = 10 * time.Second

	// longestWait is how long a write waits for HBase's clock before it fails, to say why.
	longestWait = 5 * time.Second
)

// stamper gives writes their timestamps. In HBase the newest timestamp wins,
// whatever the order of arrival. Three rules make that the order of the writers:
//
//  1. A stamp is later than HBase's clock when it is taken, and no lower than this store's earlier ones.
//  2. A write is sent only once HBase's clock is within maxLead of its stamp, and
//     only if its lease holds then.
//  3. The stamps under a new fence start maxLead ahead, and so exceed a predecessor's.
//
// Only rule 3, a [sharedConn] and a direct write under a fence put stamps ahead. Otherwise a write waits until its
// stamp is past, so that any client's next write wins. That is as long as the clock's
// reading is uncertain, which is less than it takes to send the rows before a commit.
type stamper struct {
	*dialect
	pool *sql.DB // of connections for one write each, as a stamp is a property of a connection

	now          func() time.Time
	inBackground bool // false only in tests that count requests
	clock        storeClock
	lastOwn      atomic.Int64 // the last stamp for dimflow's own tables
	sharing      sharing
	stale        atomic.Bool // a write has failed, so the cluster may have changed

	unsupported atomic.Bool // Phoenix is older than 5.1, where a connection with a stamp cannot write
	refused     tableSet    // tables for which Phoenix has refused a stamp
	searched    sync.Map    // names of the tables that have no rows from the future
	raised      storekit.PerFence[atomic.Int64]

	refreshing atomic.Bool
	background sync.WaitGroup
	open       context.Context // ends at close
	end        context.CancelFunc
}

func newStamper(d *dialect, pool *sql.DB) *stamper {
	s := &stamper{dialect: d, pool: pool, now: time.Now, inBackground: true}
	s.open, s.end = context.WithCancel(context.Background())
	return s
}

// close waits until the last stamp is past, so that whoever writes next wins.
func (s *stamper) close() error {
	s.end()
	s.background.Wait()
	s.sharing.put(nil)
	if after := s.clock.unused(0); after > 1 {
		time.Sleep(min(s.clock.until(after, s.now()), 2*maxLead))
	}
	return s.pool.Close()
}

// stamps reports whether the Query Server takes stamps for a table. With an index,
// it refuses a stamped upsert, and silently gives a delete a stamp of its own.
func (s *stamper) stamps(table string) bool {
	return !s.unsupported.Load() && !s.indexed.has(table) && !s.refused.has(table)
}

// stampsNothing is false with a router, as HBase itself takes stamps under any Phoenix.
func (s *stamper) stampsNothing() bool { return s.unsupported.Load() && s.router == nil }

// stamp is a write's timestamp, in milliseconds. The zero value is none.
type stamp struct {
	value     int64
	notBefore int64 // the time by HBase's clock from which the write may be sent
	takenAt   time.Time
	ownTables bool // it is for none but dimflow's own
}

// take returns the stamp for one call's writes to tables, if Phoenix takes one.
func (s *stamper) take(ctx context.Context, fence *dim.Fence, tables []string) (stamp, error) {
	if s.stampsNothing() {
		return stamp{}, nil
	}
	raisedAt := new(atomic.Int64)
	if fence != nil {
		raisedAt = s.raised.Of(fence)
	}
	takingOver := fence != nil && !fence.Pinned && raisedAt.Load() == 0
	if age := s.clock.age(s.now()); s.stale.Swap(false) || takingOver || age > staleAfter {
		if err := s.refresh(ctx); err != nil || s.stampsNothing() {
			s.stale.Store(true)
			return stamp{}, err
		}
	} else if age > refreshAfter {
		s.refreshInBackground()
	}
	if takingOver {
		s.clock.use(s.clock.next(s.now()) + maxLead.Milliseconds())
	}
	onlyOwn := len(tables) > 0
	for _, table := range tables {
		if err := s.admit(ctx, table); err != nil {
			return stamp{}, err
		}
		onlyOwn = onlyOwn && dim.IsOwnTable(table)
	}
	now := s.now()
	next := s.clock.next(now)
	value := s.clock.unused(next)
	raisedAt.CompareAndSwap(0, value)
	switch {
	case onlyOwn: // Instances write some of these rows by turns, so their stamps are never ahead, nor pinned.
		value = max(next, s.lastOwn.Load()+1)
		s.lastOwn.Store(value)
		return stamp{value: value, notBefore: value, ownTables: true}, nil
	case fence == nil || !fence.Pinned:
		return stamp{value: value, notBefore: max(next, value-maxLead.Milliseconds()), takenAt: now}, nil
	}
	// A repair reads only once its stamp is past, so every write of a newer row has a higher one.
	value = raisedAt.Load()
	return stamp{value: value, notBefore: value}, s.reach(ctx, value)
}

// admit prepares for a write to a table.
func (s *stamper) admit(ctx context.Context, table string) error {
	stamped := s.stamps(table) || s.router.tableOf(table) != nil
	switch _, wasStamped := s.searched.Load(table); {
	case stamped && !wasStamped:
		return s.outwaitEarlierWriters(ctx, table)
	case !stamped && wasStamped:
		// Until we knew, HBase gave our deletes its own stamps, which may be below those of the rows.
		if err := dim.ReportDamage(ctx, table, "the table has gained an index"); err != nil {
			return err
		}
		s.searched.Delete(table)
	}
	return nil
}

func (s *stamper) connect(ctx context.Context, stamp int64) (*sql.Conn, error) {
	return s.pool.Conn(avatica.ForOneUse(ctx, "CurrentSCN", strconv.FormatInt(stamp, 10)))
}

// borrow returns the shared connection, if a small commit can use it in place of
// its own stamp. It must have been chosen first: see [session].
func (s *stamper) borrow(own stamp, runs [][]sqlstore.Write) *sharedConn {
	conn, openNext := s.sharing.take(s.now())
	if openNext && s.inBackground {
		s.background.Go(s.openShared)
	}
	switch {
	case conn == nil:
	case conn.chosenAt.After(own.takenAt):
		s.sharing.put(conn)
	case conn.admit(runs) && s.clock.share(conn.stamp, s.now()):
		return conn
	default:
		_ = conn.Close()
	}
	return nil
}

func (s *stamper) openShared() {
	now := s.now()
	stamp := s.clock.next(now) + maxLead.Milliseconds()
	if conn, err := s.connect(s.open, stamp); err == nil { // Else commits open their own, and report why they cannot.
		s.sharing.put(&sharedConn{Conn: conn, stamp: stamp, chosenAt: now, cleared: map[uint64]bool{}})
	}
}

// reach waits until HBase's clock has reached a millisecond.
func (s *stamper) reach(ctx context.Context, stamp int64) error {
	wait := s.clock.until(stamp, s.now())
	if wait > longestWait {
		return sqlstore.Faultf(sqlstore.Passing, "HBase's clock is up to %v behind this write's timestamp; if it was set back, writes wait for it", wait.Round(time.Second))
	}
	return pause.For(ctx, wait)
}

// outwaitEarlierWriters holds the first write to a table while that has a row
// from the future, which would hide it. Other clients stamp by their own clocks.
func (s *stamper) outwaitEarlierWriters(ctx context.Context, table string) error {
	search, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	newest, err := s.newestFromTheFuture(search, table)
	if tooLarge := search.Err() != nil && ctx.Err() == nil; err != nil && !tooLarge {
		return err
	}
	if newest > 0 {
		if ahead := s.clock.until(newest, s.now()); ahead > longestWait {
			return sqlstore.Faultf(sqlstore.Passing, "table %s has a row stamped %v ahead of HBase's clock, which would hide a write, so writes wait; "+
				"correct the clock of the client that wrote it, or drop the table to have it made again", table, ahead.Round(time.Second))
		}
		if err := s.reach(ctx, newest); err != nil {
			return err
		}
	}
	s.searched.Store(table, true)
	return nil
}

// newestFromTheFuture returns the highest stamp in a table that HBase's clock has not reached, or 0.
func (s *stamper) newestFromTheFuture(ctx context.Context, table string) (int64, error) {
	if direct := s.router.tableOf(table); direct != nil {
		return direct.newestSince(ctx, s.clock.next(s.now()))
	}
	found, err := sqlstore.FirstColumn(ctx, s.dialect, "SELECT TO_NUMBER(PHOENIX_ROW_TIMESTAMP()) FROM "+s.tableName(table)+
		" WHERE PHOENIX_ROW_TIMESTAMP() > CURRENT_DATE() ORDER BY PHOENIX_ROW_TIMESTAMP() DESC LIMIT 1")
	if err != nil || len(found) == 0 {
		return 0, err
	}
	return strconv.ParseInt(found[0], 10, 64)
}

func (s *stamper) refreshInBackground() {
	if s.inBackground && s.refreshing.CompareAndSwap(false, true) {
		s.background.Go(func() {
			defer s.refreshing.Store(false)
			_ = s.refresh(s.open) // If it keeps failing, a write will make it, and report why.
		})
	}
}

func (s *stamper) refresh(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	err := s.read(limited)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return sqlstore.Faultf(sqlstore.Passing, "no answer in %v; check HBase, or raise Timeout", s.config.Timeout)
	}
	return err
}

func (s *stamper) read(ctx context.Context) error {
	since51, err := s.since51(ctx)
	if err != nil {
		return err
	}
	if s.unsupported.Store(!since51); s.stampsNothing() {
		return nil
	}
	if err := s.readIndexes(ctx, 0); err != nil {
		return err
	}
	reading, between, err := s.readClock(ctx, s.now)
	if err == nil {
		s.clock.observe(reading, between[0], between[1])
	}
	return err
}

// readClock returns HBase's time in milliseconds, and the local times between which it was read.
func (d *dialect) readClock(ctx context.Context, now func() time.Time) (reading int64, between [2]time.Time, err error) {
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return 0, between, err
	}
	defer conn.Close()
	// It is prepared first, so that only one request lies between the two times.
	statement, err := conn.PrepareContext(ctx, "SELECT TO_NUMBER(CURRENT_TIME())")
	if err != nil {
		return 0, between, err
	}
	defer statement.Close()
	asked := now()
	err = statement.QueryRowContext(ctx).Scan(&reading)
	return reading, [2]time.Time{asked, now()}, err
}
