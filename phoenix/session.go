package phoenix

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"net"
	"slices"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/avatica"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

// session is the writes of one Apply or Truncate. None has a stamp that was chosen
// after it began, so a process that is frozen among them takes no newer one when it wakes.
type session struct {
	*dialect
	fence  *dim.Fence
	stamp  stamp
	tables []string
	passed []string // the tables for which it has passed the gate

	idle chan *sql.Conn // with its stamp, between two commits: to open one costs the Query Server a sixth of a commit
}

func (d *dialect) Begin(ctx context.Context, tables []string) (sqlstore.Session, error) {
	s := &session{dialect: d, fence: dim.FenceOf(ctx), tables: tables, idle: make(chan *sql.Conn, d.config.Writers)}
	if d.stamper != nil {
		var err error
		if s.stamp, err = d.stamper.take(ctx, s.fence, tables); err != nil {
			return nil, err
		}
	}
	if d.router != nil {
		d.router.keeper.watch()
	}
	if s.passed = slices.DeleteFunc(slices.Clone(tables), s.Fenced); len(s.passed) > 0 {
		if err := d.gate.wait(ctx); err != nil {
			return nil, err
		}
	}
	return s, s.fence.Err()
}

// Fenced is false on Phoenix 5.0 for a direct table too, as an earlier writer may have used the Query Server.
func (s *session) Fenced(table string) bool { return s.stamp.value != 0 && s.stamper.stamps(table) }

// ownsKeys reports whether no other client will write these keys within maxLead. Only a fence tells that.
func (s *session) ownsKeys() bool { return s.fence != nil && !s.fence.Pinned && !s.stamp.ownTables }

func (s *session) Commit(ctx context.Context, writes []sqlstore.Write) error {
	var bySQL []sqlstore.Write
	for len(writes) > 0 {
		way := writes[0].Op.Direct()
		n := slices.IndexFunc(writes, func(w sqlstore.Write) bool { return w.Op.Direct() != way })
		if n < 0 {
			n = len(writes)
		}
		if table, ok := way.(*directTable); !ok {
			bySQL = append(bySQL, writes[:n]...)
		} else if err := s.direct(ctx, table, func() error { return table.write(ctx, s.stamp.value, writes[:n]) }); err != nil {
			return err
		}
		writes = writes[n:]
	}
	return s.commitBySQL(ctx, bySQL)
}

// direct has send write straight to HBase, between two marks: see [indexKeeper].
func (s *session) direct(ctx context.Context, table *directTable, send func() error) error {
	at := s.stamp
	if s.ownsKeys() {
		at.notBefore = at.value - maxLead.Milliseconds()
	}
	if err := s.router.keeper.mark(ctx, table.name, s.tables); err != nil {
		return err
	}
	if err := table.checkVersion(ctx); err != nil {
		return err
	}
	s.stamper.clock.use(at.value)
	if err := s.maySend(ctx, at); err != nil {
		return err
	}
	if err := send(); err != nil {
		return s.committed(err, at)
	}
	return s.router.keeper.mark(ctx, table.name, s.tables) // The write may have been slow, and landed after the first mark's span.
}

// commitBySQL makes two commits of writes to tables that take stamps and tables that do not.
func (s *session) commitBySQL(ctx context.Context, writes []sqlstore.Write) error {
	var stamped, plain [][]sqlstore.Write
	for run := range sqlstore.Runs(writes) {
		if s.Fenced(run[0].Op.Name) {
			stamped = append(stamped, run)
		} else if err := s.passGate(ctx, run[0].Op.Name); err != nil {
			return err
		} else {
			plain = append(plain, run)
		}
	}
	var shared *sharedConn
	if len(stamped) > 0 && len(writes) <= smallCommit && s.ownsKeys() {
		shared = s.stamper.borrow(s.stamp, stamped)
	}
	var err error
	if shared != nil {
		err = s.commitShared(ctx, shared, stamped)
	} else {
		err = s.commitAlone(ctx, s.stamp, stamped)
	}
	if errors.Is(err, errStampRefused) {
		return s.commitBySQL(ctx, writes)
	}
	if err != nil {
		return err
	}
	return s.commitAlone(ctx, stamp{}, plain)
}

// passGate is for a table that has stopped taking stamps since the session began.
func (s *session) passGate(ctx context.Context, table string) error {
	if slices.Contains(s.passed, table) {
		return nil
	}
	return s.gate.wait(ctx)
}

// commitShared gives the connection up after a failure, so that a commit that lands late is the last with its stamp.
func (s *session) commitShared(ctx context.Context, conn *sharedConn, runs [][]sqlstore.Write) error {
	if err := s.commit(ctx, conn.Conn, stamp{value: conn.stamp, notBefore: conn.stamp - maxLead.Milliseconds()}, runs); err != nil {
		_ = conn.Close()
		return err
	}
	s.stamper.sharing.put(conn)
	return nil
}

func (s *session) commitAlone(ctx context.Context, at stamp, runs [][]sqlstore.Write) error {
	if len(runs) == 0 {
		return nil
	}
	conn, err := s.connect(ctx, at)
	if err != nil {
		return err
	}
	if err = s.commit(ctx, conn, at, runs); err == nil && at.value != 0 {
		select {
		case s.idle <- conn:
			return nil
		default:
		}
	}
	_ = conn.Close()
	return err
}

func (s *session) End() {
	for len(s.idle) > 0 {
		_ = (<-s.idle).Close()
	}
}

// commit keeps to the one order of calls that is right for any Avatica driver.
func (s *session) commit(ctx context.Context, conn *sql.Conn, at stamp, runs [][]sqlstore.Write) error {
	// Were this context cancelled, database/sql would roll back and then close the
	// statements, and closing is what sends their rows.
	tx, err := conn.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return err
	}
	for _, run := range runs {
		if err = sendRun(ctx, tx, run); err != nil {
			err = s.noteRefusal(run[0].Op.Name, at, err)
			break
		}
	}
	if err == nil {
		err = s.maySend(ctx, at)
	}
	if err != nil {
		_ = tx.Rollback()
		return err
	}
	return s.committed(tx.Commit(), at)
}

// Truncate runs outside a transaction, so that HBase deletes the rows itself.
// In one, the Query Server would have to hold them all.
func (s *session) Truncate(ctx context.Context, table *sqlstore.Shape) error {
	if direct, ok := table.Direct.(*directTable); ok {
		return s.direct(ctx, direct, func() error { return direct.truncate(ctx, s.stamp.value) })
	}
	var at stamp
	if s.Fenced(table.Name) {
		at = s.stamp
	} else if err := s.passGate(ctx, table.Name); err != nil {
		return err
	}
	conn, err := s.connect(ctx, at)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := s.maySend(ctx, at); err != nil {
		return err
	}
	long, cancel := s.withLongTimeout(ctx)
	defer cancel()
	_, err = conn.ExecContext(long, "DELETE FROM "+table.Quoted)
	if errors.Is(s.noteRefusal(table.Name, at, err), errStampRefused) {
		return s.Truncate(ctx, table)
	}
	return s.committed(err, at)
}

func (s *session) connect(ctx context.Context, at stamp) (*sql.Conn, error) {
	if at.value == 0 {
		return s.db.Conn(ctx)
	}
	select {
	case conn := <-s.idle:
		return conn, nil
	default:
	}
	s.stamper.clock.use(at.value)
	return s.stamper.connect(ctx, at.value)
}

// maySend is the last step before the request that makes a write: see [stamper].
func (s *session) maySend(ctx context.Context, at stamp) error {
	if at.value != 0 {
		if s.stamper.clock.until(at.notBefore, s.stamper.now()) > commitGap {
			s.stamper.refreshInBackground() // The last reading was slow, and another may narrow it.
		}
		if err := s.stamper.reach(ctx, at.notBefore); err != nil {
			return err
		}
	}
	return cmp.Or(s.fence.Err(), ctx.Err())
}

var errStampRefused = errors.New("the table takes no stamp")

// noteRefusal returns errStampRefused in place of Phoenix's refusal of a stamp, and other errors as they are.
func (s *session) noteRefusal(table string, at stamp, err error) error {
	if at.value == 0 || !slices.Contains(codesRefusingAStamp, codeOf(err)) {
		return err
	}
	s.stopStamping(&s.stamper.refused, table)
	return errStampRefused
}

// committed closes the gate behind a commit with no stamp, for long if it may still be under way.
func (s *session) committed(err error, at stamp) error {
	if at.value == 0 {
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
	if at.value != 0 {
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
