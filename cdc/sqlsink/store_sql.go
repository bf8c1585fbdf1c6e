package sqlsink

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

const (
	maxTuples = 500    // in one condition; SQLite nests an expression 1,000 deep at most
	maxArgs   = 30_000 // in one statement; SQLite takes 32,766

	rollbackTimeout = 10 * time.Second
)

var errOldDriver = errors.New("the driver takes no contexts; use a newer one")

// database is SQLite or MySQL.
type database interface {
	sqlstore.Dialect

	// place says where the tables are: see [Store.Place].
	place(ctx context.Context) (string, error)

	// write runs do, which writes so many rows, in a durable transaction.
	write(ctx context.Context, rows int, do func(*sql.Conn) error) error

	// send makes writes in the transaction that is open on conn. It returns
	// how many it made, which is fewer if the transaction should end early.
	send(ctx context.Context, conn *sql.Conn, writes []sqlstore.Write) (int, error)

	// lockedFences returns the FROM and WHERE clauses of a read of the fence table
	// that keeps the rows from changing until the transaction ends.
	lockedFences(condition string) string
}

// commonDialect is what SQLite and MySQL do alike.
type commonDialect struct{}

func (commonDialect) Check(dim.Write) error        { return nil }
func (commonDialect) Stored(v cdc.Value) cdc.Value { return v }

func (commonDialect) FindsKeysFirst(context.Context, string) (bool, error) { return false, nil }

func (commonDialect) Match(columns []sqlstore.Column, tuples [][]string) (string, []any, error) {
	return anyOf(columns, len(tuples)), tupleArgs(tuples...), nil
}

// anyOf is the condition that columns equal one of n tuples. Not every version
// uses an index for (A, B) IN (...), and all do for OR.
func anyOf(columns []sqlstore.Column, n int) string {
	if len(columns) == 1 {
		return columns[0].Quoted + " IN (" + sqlstore.Repeat("?", ",", n) + ")"
	}
	return sqlstore.Repeat("("+sqlstore.Equal(columns)+")", " OR ", n)
}

func tupleArgs(tuples ...[]string) []any {
	args := make([]any, 0, len(tuples)*len(tuples[0]))
	for _, tuple := range tuples {
		for _, part := range tuple {
			args = append(args, part)
		}
	}
	return args
}

// multiRow writes many rows with each statement.
type multiRow struct {
	rows, bytes int // the most in one statement
	// singly is the longest run that goes a row to a statement, for a database
	// in which to prepare a long statement costs more than to run a short one often.
	singly int

	// givesWay, if not nil, is asked after each statement whether to stop there.
	givesWay func() bool

	insert     string                       // the verb
	onConflict func(op *sqlstore.Op) string // the clause that makes it an upsert
}

// write calls the driver itself, as database/sql would check and copy every
// argument, at a tenth of SQLite's whole cost.
func (m multiRow) write(ctx context.Context, conn *sql.Conn, writes []sqlstore.Write) (sent int, err error) {
	goOn := func(made int) bool {
		sent += made
		return m.givesWay == nil || !m.givesWay()
	}
	err = conn.Raw(func(driverConn any) error {
		for run := range sqlstore.Runs(writes) {
			end := sent + len(run)
			if err := m.writeRun(ctx, driverConn.(driver.Conn), run, goOn); err != nil || sent < end || !goOn(0) {
				return err
			}
		}
		return nil
	})
	return sent, err
}

func (m multiRow) writeRun(ctx context.Context, conn driver.Conn, run []sqlstore.Write, goOn func(made int) bool) error {
	op := run[0].Op
	var statement *rawStatement
	defer func() { statement.close() }()
	rows := min(m.rows, maxArgs/len(op.Columns))
	if len(run) <= m.singly {
		// The driver would start a goroutine for each statement, to watch a context that can end.
		if err := ctx.Err(); err != nil {
			return err
		}
		ctx, rows = context.WithoutCancel(ctx), 1
	}
	for chunk := range sqlstore.Chunks(run, rows, m.bytes) {
		if n := len(chunk) * len(op.Columns); statement == nil || len(statement.args) != n {
			statement.close()
			var err error
			if statement, err = prepareRaw(ctx, conn, m.statement(op, len(chunk)), n); err != nil {
				return err
			}
		}
		if err := statement.exec(ctx, chunk); err != nil || !goOn(len(chunk)) {
			return err
		}
	}
	return nil
}

type rawStatement struct {
	driver.Stmt
	args []driver.NamedValue
}

func prepareRaw(ctx context.Context, conn driver.Conn, query string, parameters int) (*rawStatement, error) {
	preparer, ok := conn.(driver.ConnPrepareContext)
	if !ok {
		return nil, errOldDriver
	}
	statement, err := preparer.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	return &rawStatement{Stmt: statement, args: make([]driver.NamedValue, parameters)}, nil
}

func (s *rawStatement) exec(ctx context.Context, writes []sqlstore.Write) error {
	executor, ok := s.Stmt.(driver.StmtExecContext)
	if !ok {
		return errOldDriver
	}
	n := 0
	for _, w := range writes {
		for i := range w.Op.Columns {
			s.args[n].Ordinal, s.args[n].Value = n+1, w.Arg(i)
			n++
		}
	}
	_, err := executor.ExecContext(ctx, s.args)
	return err
}

func (s *rawStatement) close() {
	if s != nil {
		_ = s.Close()
	}
}

func (m multiRow) statement(op *sqlstore.Op, rows int) string {
	if op.Delete {
		return "DELETE FROM " + op.Table + " WHERE " + anyOf(op.Columns, rows)
	}
	tuple := "(" + sqlstore.Repeat("?", ",", len(op.Columns)) + ")"
	return m.insert + " INTO " + op.Table + " (" + sqlstore.Names(op.Columns) + ") VALUES " +
		sqlstore.Repeat(tuple, ",", rows) + " " + m.onConflict(op)
}

// inTransaction runs do between begin and COMMIT. It does without sql.Tx, which
// can neither ask for SQLite's write lock nor put a deadline on a commit.
func inTransaction(ctx context.Context, conn *sql.Conn, begin string, do func() error) error {
	_, err := conn.ExecContext(ctx, begin)
	if err == nil {
		err = do()
	}
	if err == nil {
		_, err = conn.ExecContext(ctx, "COMMIT")
	}
	if err != nil {
		rollBack(ctx, conn)
	}
	return err
}

// rollBack keeps an open transaction from going back to the pool.
func rollBack(ctx context.Context, conn *sql.Conn) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
	defer cancel()
	if _, err := conn.ExecContext(ctx, "ROLLBACK"); err != nil && !strings.Contains(err.Error(), "no transaction is active") {
		discard(conn)
	}
}

func discard(conn *sql.Conn) { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }
