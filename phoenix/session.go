package phoenix

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"net"
	"slices"
	"strconv"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/avatica"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

// session is the writes of one Apply or Truncate. They share one stamp, so a
// process that is frozen among them takes no newer one when it wakes.
type session struct {
	*dialect
	fence *dim.Fence
	stamp int64 // 0 for none
}

func (d *dialect) Begin(ctx context.Context, tables []string) (sqlstore.Session, error) {
	s := &session{dialect: d, fence: dim.FenceOf(ctx)}
	if d.stamper != nil {
		var err error
		if s.stamp, err = d.stamper.take(ctx, s.fence, tables); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(tables, func(table string) bool { return !s.Fenced(table) }) {
		if err := d.gate.wait(ctx); err != nil {
			return nil, err
		}
	}
	return s, s.fence.Err()
}

func (s *session) Fenced(table string) bool { return s.stamp != 0 && s.stamper.stamps(table) }

// Commit makes two commits of writes to tables of both kinds.
func (s *session) Commit(ctx context.Context, writes []sqlstore.Write) error {
	var stamped, plain [][]sqlstore.Write
	for run := range sqlstore.Runs(writes) {
		if s.Fenced(run[0].Op.Name) {
			stamped = append(stamped, run)
		} else {
			plain = append(plain, run)
		}
	}
	err := s.commit(ctx, stamped, true)
	if errors.Is(err, errStampRefused) {
		return s.Commit(ctx, writes)
	}
	if err != nil {
		return err
	}
	return s.commit(ctx, plain, false)
}

// commit keeps to the one order of calls that is right for any Avatica driver.
func (s *session) commit(ctx context.Context, runs [][]sqlstore.Write, stamped bool) error {
	if len(runs) == 0 {
		return nil
	}
	conn, err := s.connect(ctx, stamped)
	if err != nil {
		return err
	}
	defer conn.Close()
	// Were this context cancelled, database/sql would roll back and then close the
	// statements, and closing is what sends their rows.
	tx, err := conn.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return err
	}
	for _, run := range runs {
		if err = sendRun(ctx, tx, run); err != nil {
			err = s.noteRefusal(run[0].Op.Name, stamped, err)
			break
		}
	}
	if err == nil {
		err = s.maySend(ctx, stamped)
	}
	if err != nil {
		_ = tx.Rollback()
		return err
	}
	return s.committed(tx.Commit(), stamped)
}

// Truncate runs outside a transaction, so that HBase deletes the rows itself.
// In one, the Query Server would have to hold them all.
func (s *session) Truncate(ctx context.Context, table *sqlstore.Shape) error {
	stamped := s.Fenced(table.Name)
	conn, err := s.connect(ctx, stamped)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := s.maySend(ctx, stamped); err != nil {
		return err
	}
	long, cancel := s.withLongTimeout(ctx)
	defer cancel()
	_, err = conn.ExecContext(long, "DELETE FROM "+table.Quoted)
	if errors.Is(s.noteRefusal(table.Name, stamped, err), errStampRefused) {
		return s.Truncate(ctx, table)
	}
	return s.committed(err, stamped)
}

func (s *session) connect(ctx context.Context, stamped bool) (*sql.Conn, error) {
	if !stamped {
		return s.db.Conn(ctx)
	}
	return s.stamper.pool.Conn(avatica.ForOneUse(ctx, "CurrentSCN", strconv.FormatInt(s.stamp, 10)))
}

// maySend is the last step before the request that makes a write: see [stamper].
func (s *session) maySend(ctx context.Context, stamped bool) error {
	if stamped {
		if err := s.stamper.reach(ctx, s.stamp); err != nil {
			return err
		}
	}
	return cmp.Or(s.fence.Err(), ctx.Err())
}

var errStampRefused = errors.New("the table takes no stamp")

// noteRefusal returns errStampRefused in place of Phoenix's refusal of a stamp, and other errors as they are.
func (s *session) noteRefusal(table string, stamped bool, err error) error {
	if !stamped || !slices.Contains(codesRefusingAStamp, codeOf(err)) {
		return err
	}
	s.stamper.refused.add(table)
	return errStampRefused
}

// committed closes the gate behind a commit with no stamp, for long if it may still be under way.
func (s *session) committed(err error, stamped bool) error {
	if !stamped {
		s.gate.hold(commitGap)
	}
	if err == nil {
		return nil
	}
	fault := s.Classify(err)
	if fault.Class != sqlstore.Passing || neverBegan(err) {
		return err
	}
	s.unsettled.Add(1)
	if stamped {
		s.stamper.stale.Store(true)
	} else {
		s.gate.hold(s.config.SettleTime)
		s.config.Logger.Warn("a Phoenix commit may still land; holding writes until it settles", "for", s.config.SettleTime, "error", fault)
	}
	return err
}

func neverBegan(err error) bool {
	network, ok := errors.AsType[*net.OpError](err)
	return ok && network.Op == "dial" || errors.Is(err, avatica.ErrLost)
}
