package sqlsink

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

type sqliteDialect struct {
	commonDialect
	*fences
	db      *sql.DB
	timeout time.Duration

	mu   sync.Mutex
	file string // once probed; a random name for a database in memory

	// writer queues this process's writers, which SQLite would have poll.
	writer *semaphore.Weighted
	inWAL  bool         // guarded by writer
	brief  atomic.Int32 // transactions of at most briefRows that wait for it

	// catalog keeps work on the schema to one connection at a time. Any other
	// would parse the whole schema again after each DDL statement.
	catalog *semaphore.Weighted
}

// A long transaction ends early for one of so few rows, such as DDL or the ledger's.
const briefRows = 256

func sqliteName(name string) string { return sqlstore.Quote(name, "`") }

func (d *sqliteDialect) Tables(ctx context.Context) ([]string, error) {
	return sqlstore.FirstColumn(ctx, d, `SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite\_%' ESCAPE '\'`)
}

func (d *sqliteDialect) Describe(ctx context.Context, table string) (*sqlstore.Shape, error) {
	if err := d.catalog.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer d.catalog.Release(1)
	rows, err := sqlstore.Texts(ctx, d, `SELECT c.name, upper(c.type), c.pk,
		(SELECT upper(x.coll) FROM pragma_index_list(?1) l, pragma_index_xinfo(l.name) x WHERE l.origin = 'pk' AND x.key AND x.cid = c.cid)
		FROM pragma_table_info(?1) c ORDER BY c.cid`, table)
	if len(rows) == 0 || err != nil {
		return nil, err
	}
	shape := &sqlstore.Shape{Quoted: sqliteName(table)}
	for _, row := range rows {
		c := sqlstore.Column{Name: row[0], Quoted: sqliteName(row[0]), Type: row[1], Binary: row[1] == "BLOB"}
		c.KeySeq, _ = strconv.Atoi(row[2])
		if !sqliteKeepsText(c.Type) {
			c.Unfit = "is " + c.Type + ", not text; make it TEXT"
		} else if collation := row[3]; collation != "" && collation != "BINARY" {
			c.Unfit = "is in the key with the collation " + collation + ", which merges different keys; make it BINARY"
		}
		shape.Columns = append(shape.Columns, c)
	}
	return shape, nil
}

// sqliteKeepsText follows SQLite's rules of affinity: other types turn "007" into 7.
func sqliteKeepsText(declared string) bool {
	has := func(word string) bool { return strings.Contains(declared, word) }
	return declared == "" || !has("INT") && (has("CHAR") || has("CLOB") || has("TEXT"))
}

func (d *sqliteDialect) Validate(table dim.Table) error {
	if strings.HasPrefix(table.Name, "SQLITE_") {
		return errors.New("names that start with SQLITE_ are SQLite's own; name another table")
	}
	return nil
}

func (d *sqliteDialect) Create(_ context.Context, table dim.Table) ([]string, error) {
	columns := sqlstore.List(table.Columns, func(name string) string {
		if slices.Contains(table.Key, name) {
			return sqliteName(name) + " TEXT NOT NULL"
		}
		return sqliteName(name) + " TEXT"
	})
	return []string{fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s, PRIMARY KEY (%s)) WITHOUT ROWID",
		sqliteName(table.Name), columns, sqlstore.List(table.Key, sqliteName))}, nil
}

func (d *sqliteDialect) Alter(_ context.Context, table *sqlstore.Shape, columns []string) (statements []string, _ error) {
	for _, name := range columns {
		statements = append(statements, "ALTER TABLE "+table.Quoted+" ADD COLUMN "+sqliteName(name)+" TEXT")
	}
	return statements, nil
}

func (d *sqliteDialect) RunDDL(ctx context.Context, _, statement string) error {
	if err := d.catalog.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.catalog.Release(1)
	return d.write(ctx, 0, func(conn *sql.Conn) error {
		// Reading makes a connection drop a schema that another has changed.
		_, err := conn.ExecContext(ctx, "SELECT 1 FROM sqlite_master LIMIT 1")
		if err == nil {
			_, err = conn.ExecContext(ctx, statement)
		}
		return err
	})
}

func (d *sqliteDialect) send(ctx context.Context, conn *sql.Conn, writes []sqlstore.Write) (int, error) {
	givesWay := func() bool { return len(writes) > briefRows && d.brief.Load() > 0 }
	// OR FAIL spares SQLite a journal for each statement: we roll back anyway.
	return multiRow{rows: 64, bytes: 1 << 20, singly: 128, givesWay: givesWay, insert: "INSERT OR FAIL", onConflict: sqliteOnConflict}.write(ctx, conn, writes)
}

// lockedFences needs no lock, as a transaction that writes has the whole database.
func (d *sqliteDialect) lockedFences(condition string) string {
	return "FROM " + fenceTable.Name + " WHERE " + condition
}

func sqliteOnConflict(op *sqlstore.Op) string {
	clause := "ON CONFLICT (" + sqlstore.Names(op.Columns[:op.KeyLen]) + ") DO "
	if op.KeyLen == len(op.Columns) {
		return clause + "NOTHING"
	}
	return clause + "UPDATE SET " + sqlstore.List(op.Columns[op.KeyLen:], func(c sqlstore.Column) string {
		return c.Quoted + " = excluded." + c.Quoted
	})
}

func (d *sqliteDialect) After(key []sqlstore.Column, tuple []string) (string, []any, error) {
	return "(" + sqlstore.Names(key) + ") > (" + sqlstore.Repeat("?", ",", len(key)) + ")", tupleArgs(tuple), nil
}

func (d *sqliteDialect) Query(ctx context.Context, query string, args []any, read func(*sql.Rows) error) error {
	conn, err := d.conn(ctx, readCacheKiB)
	if err != nil {
		return err
	}
	defer conn.Close()
	return sqlstore.Query(ctx, conn, query, args, read)
}

// write runs do in a durable transaction. It takes the write lock at the start,
// as SQLite does not wait for it once a transaction has read.
func (d *sqliteDialect) write(ctx context.Context, rows int, do func(*sql.Conn) error) error {
	if err := d.awaitTurn(ctx, rows); err != nil {
		return err
	}
	defer d.writer.Release(1)
	conn, err := d.conn(ctx, writeCacheKiB)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := d.useWAL(ctx, conn); err != nil {
		return err
	}
	// A flush to many tables writes the same pages as the last, and a longer log copies them back once for several.
	if _, err := conn.ExecContext(ctx, "PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 8192"); err != nil {
		return err
	}
	return inTransaction(ctx, conn, "BEGIN IMMEDIATE", func() error { return do(conn) })
}

func (d *sqliteDialect) awaitTurn(ctx context.Context, rows int) error {
	if rows <= briefRows {
		d.brief.Add(1)
		defer d.brief.Add(-1)
	}
	return d.writer.Acquire(ctx, 1)
}

// useWAL retries, because a change of journal mode does not always wait for a lock.
func (d *sqliteDialect) useWAL(ctx context.Context, conn *sql.Conn) (err error) {
	if d.inWAL {
		return nil
	}
	policy := cdc.RetryPolicy{MinDelay: 5 * time.Millisecond, MaxDelay: 200 * time.Millisecond, Limit: d.timeout}
	stopped := policy.Do(ctx, nil, "change to WAL mode", func() error {
		if _, err = conn.ExecContext(ctx, "PRAGMA journal_mode = WAL"); err != nil {
			return d.Classify(err)
		}
		return nil
	})
	d.inWAL = stopped == nil
	return cmp.Or(err, ctx.Err())
}

// The sizes of a connection's cache. Each of the pool's would keep the larger one, if a read did not shrink it.
const (
	readCacheKiB  = 1024
	writeCacheKiB = 3072
)

// conn returns a connection that waits for locks.
func (d *sqliteDialect) conn(ctx context.Context, cacheKiB int) (*sql.Conn, error) {
	if err := d.probe(ctx); err != nil {
		return nil, err
	}
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	milliseconds := min(d.timeout.Milliseconds(), math.MaxInt32)
	if _, err := conn.ExecContext(ctx, fmt.Sprintf("PRAGMA busy_timeout = %d; PRAGMA cache_size = -%d", milliseconds, cacheKiB)); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func (d *sqliteDialect) probe(ctx context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.file != "" {
		return nil
	}
	var sequence, name, file sql.NullString
	if err := d.db.QueryRowContext(ctx, "PRAGMA database_list").Scan(&sequence, &name, &file); err != nil {
		return err
	}
	if file.String == "" {
		d.db.SetMaxOpenConns(1)
	}
	d.file = cmp.Or(file.String, rand.Text())
	return nil
}

func (d *sqliteDialect) place(ctx context.Context) (string, error) {
	if err := d.probe(ctx); err != nil {
		return "", err
	}
	return "sqlite:" + d.file, nil
}
