package phoenix

import (
	"context"
	"database/sql"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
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
// whatever the order of arrival. Two rules make that the order of the writers:
//
//  1. A stamp is later than HBase's clock when it is taken, so it exceeds that of
//     every write that has been sent.
//  2. A write is sent only once HBase's clock has reached its stamp, and only if
//     its lease holds then. So every stamp of a successor exceeds it.
//
// The wait is as long as the clock's reading is uncertain, which is less than it
// takes to send the rows that come before a commit.
type stamper struct {
	*dialect
	pool *sql.DB // of connections for one write each, as a stamp is a property of a connection

	now          func() time.Time
	inBackground bool // false only in tests that count requests
	clock        storeClock
	stale        atomic.Bool // a write has failed, so the cluster may have changed

	unsupported atomic.Bool // Phoenix is older than 5.1, where a connection with a stamp cannot write
	refused     tableSet    // tables for which Phoenix has refused a stamp
	searched    sync.Map    // names of the tables that have no rows from the future
	raised      sqlstore.PerFence[atomic.Int64]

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

func (s *stamper) close() error {
	s.end()
	s.background.Wait()
	return s.pool.Close()
}

// stamps reports whether writes to a table are stamped. With an index, Phoenix
// refuses a stamped upsert, and silently gives a delete a stamp of its own.
func (s *stamper) stamps(table string) bool { return !s.indexed.has(table) && !s.refused.has(table) }

// take returns the stamp for one call's writes to tables, or 0 if Phoenix takes none.
func (s *stamper) take(ctx context.Context, fence *dim.Fence, tables []string) (int64, error) {
	if s.unsupported.Load() {
		return 0, nil
	}
	raisedAt := new(atomic.Int64)
	if fence != nil {
		raisedAt = s.raised.Of(fence)
	}
	takingOver := fence != nil && !fence.Pinned && raisedAt.Load() == 0
	if age := s.clock.age(s.now()); s.stale.Swap(false) || takingOver || age > staleAfter {
		if err := s.refresh(ctx); err != nil || s.unsupported.Load() {
			s.stale.Store(true)
			return 0, err
		}
	} else if age > refreshAfter {
		s.refreshInBackground()
	}
	onlyOwn := len(tables) > 0
	for _, table := range tables {
		if err := s.outwaitEarlierWriters(ctx, table); err != nil {
			return 0, err
		}
		onlyOwn = onlyOwn && dim.IsOwnTable(table)
	}
	stamp := s.clock.stamp(s.now())
	raisedAt.CompareAndSwap(0, stamp)
	if fence == nil || !fence.Pinned || onlyOwn { // A record of the repair's progress is not part of it.
		return stamp, nil
	}
	return raisedAt.Load(), s.reach(ctx, raisedAt.Load())
}

// reach waits until HBase's clock has reached a stamp, which may then be used.
func (s *stamper) reach(ctx context.Context, stamp int64) error {
	wait := s.clock.until(stamp, s.now())
	if wait > commitGap {
		s.refreshInBackground() // The last reading was slow, and another may narrow it.
	}
	if wait > longestWait {
		return sqlstore.Faultf(sqlstore.Passing, "HBase's clock is up to %v behind this write's timestamp; if it was set back, writes wait for it", wait.Round(time.Second))
	}
	if err := pause.For(ctx, wait); err != nil {
		return err
	}
	s.clock.use(stamp)
	return nil
}

// outwaitEarlierWriters holds the first write to a table while that has a row
// from the future, which would hide it. Other clients stamp by their own clocks.
func (s *stamper) outwaitEarlierWriters(ctx context.Context, table string) error {
	if _, done := s.searched.Load(table); done || !s.stamps(table) {
		return nil
	}
	search, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	found, err := sqlstore.FirstColumn(search, s.dialect, "SELECT TO_NUMBER(PHOENIX_ROW_TIMESTAMP()) FROM "+s.tableName(table)+
		" WHERE PHOENIX_ROW_TIMESTAMP() > CURRENT_DATE() ORDER BY PHOENIX_ROW_TIMESTAMP() DESC LIMIT 1")
	if tooLarge := search.Err() != nil && ctx.Err() == nil; err != nil && !tooLarge {
		return err
	}
	if len(found) > 0 {
		newest, err := strconv.ParseInt(found[0], 10, 64)
		if err != nil {
			return err
		}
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
	if s.unsupported.Store(!since51); !since51 {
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
