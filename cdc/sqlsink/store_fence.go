package sqlsink

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
	"github.com/dimflow/dimflow/internal/store/storekit"
	"github.com/dimflow/dimflow/internal/util/pause"
)

// fenceTable has the epoch of the fence that was last raised for each share. An
// epoch is random, so that a store put back from a copy cannot repeat one.
var fenceTable = dim.Table{Name: "DIMFLOW_FENCES", Columns: []string{"SHARE", "EPOCH"}, Key: []string{"SHARE"}}

const (
	// maxShareBytes is within the limit on a key. A longer name is hashed.
	maxShareBytes = 700

	// leaseGrace lets a process that has just woken learn that its lease has ended.
	leaseGrace = time.Second
)

var errSuperseded = sqlstore.Faultf(sqlstore.Passing, "another writer keeps raising a fence for the same share")

// fences raises fences, and starts the writes that are checked against them.
type fences struct {
	database database
	store    dim.Writer // of the same database
	defined  atomic.Bool
	raised   storekit.PerFence[raisedFence]
}

type raisedFence struct {
	epoch atomic.Pointer[string] // chosen once, so that two calls which raise one fence agree
	done  atomic.Bool
}

// Begin implements [sqlstore.Dialect].
func (f *fences) Begin(ctx context.Context, _ []string) (sqlstore.Session, error) {
	s := &session{fences: f, fence: dim.FenceOf(ctx)}
	if s.fence == nil || len(s.fence.Shares) == 0 {
		return s, nil
	}
	for _, share := range s.fence.Shares {
		if len(share) > maxShareBytes {
			share = fmt.Sprintf("%x", sha256.Sum256([]byte(share)))
		}
		s.shares = append(s.shares, share)
	}
	slices.Sort(s.shares)
	s.shares = slices.Compact(s.shares)
	s.raised = f.raised.Of(s.fence)
	s.raised.epoch.CompareAndSwap(nil, new(rand.Text()))
	if s.epoch = *s.raised.epoch.Load(); s.raised.done.Load() {
		return s, nil
	}
	return s, s.raise(ctx)
}

// session is the writes of one call, under one fence or none.
type session struct {
	*fences
	fence  *dim.Fence
	shares []string
	epoch  string
	raised *raisedFence
}

// raise waits, on the rows' locks, for the transactions under earlier fences. It
// asks about the lease last: a writer whose lease holds then has no successor yet.
func (s *session) raise(ctx context.Context) error {
	if err := s.fence.Err(); err != nil {
		return err
	}
	ctx = dim.WithFence(ctx, nil)
	if !s.defined.Load() {
		if _, err := s.store.Define(ctx, fenceTable); err != nil {
			return err
		}
		s.defined.Store(true)
	}
	layout := fenceTable.Layout()
	writes := make([]dim.Write, len(s.shares))
	for i, share := range s.shares {
		writes[i].Row = cdc.NewRow(layout, cdc.Text(share), cdc.Text(s.epoch))
	}
	refused, err := s.store.Apply(ctx, writes)
	if err != nil {
		return err
	}
	if len(refused) > 0 {
		return sqlstore.Faultf(sqlstore.Fatal, "raise the fence: %w", refused[0].Err)
	}
	s.raised.done.Store(true)
	return s.fence.Err()
}

func (s *session) Commit(ctx context.Context, writes []sqlstore.Write) error {
	for sent := 0; len(writes) > 0; writes = writes[sent:] {
		err := s.write(ctx, len(writes), func(conn *sql.Conn) (err error) {
			sent, err = s.database.send(ctx, conn, writes)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Truncate deletes, as MySQL's TRUNCATE is in no transaction and needs the privilege to drop tables.
func (s *session) Truncate(ctx context.Context, table *sqlstore.Shape) error {
	return s.write(ctx, math.MaxInt, func(conn *sql.Conn) error {
		_, err := conn.ExecContext(ctx, "DELETE FROM "+table.Quoted)
		return err
	})
}

// Fenced is always true: a COMMIT that is late still holds its locks, so a later write waits for it.
func (s *session) Fenced(string) bool { return true }

func (s *session) End() {}

// write runs do in a transaction in which the fence stands. A writer whose lease
// has ended may have raised its own over it, so the rightful one raises its again.
func (s *session) write(ctx context.Context, rows int, do func(*sql.Conn) error) error {
	checked := func(conn *sql.Conn) error {
		if err := s.check(ctx, conn); err != nil {
			return err
		}
		if err := do(conn); err != nil {
			return err
		}
		return s.fence.Err()
	}
	err := s.database.write(ctx, rows, checked)
	if !errors.Is(err, errSuperseded) {
		return err
	}
	if s.fence.Lease != nil {
		_ = pause.For(s.fence.Lease, leaseGrace)
	}
	if err := s.raise(ctx); err != nil {
		return err
	}
	return s.database.write(ctx, rows, checked)
}

func (s *session) check(ctx context.Context, conn *sql.Conn) error {
	if len(s.shares) == 0 {
		return nil
	}
	query := "SELECT COUNT(*) " + s.database.lockedFences("`SHARE` IN ("+sqlstore.Repeat("?", ",", len(s.shares))+") AND `EPOCH` = ?")
	var standing int
	err := conn.QueryRowContext(ctx, query, append(tupleArgs(s.shares), s.epoch)...).Scan(&standing)
	if err == nil && standing < len(s.shares) || err != nil && s.database.Classify(err).Class == sqlstore.NoTable {
		return errSuperseded
	}
	return err
}
