package sqlsink

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

// StoreConfig sets up a [Store]. The zero value is ready to use.
type StoreConfig struct {
	_ [0]func() // Not comparable, so that a field of any type can be added.

	// Timeout bounds each transaction and lookup, with its wait for another
	// writer's locks. Passing it is a retryable error. DDL, Count and Truncate
	// take as long as they need. The default is one minute.
	Timeout time.Duration

	// Logger is told of DDL, and of tables that had to be made again. Nil is silent.
	Logger *slog.Logger
}

// wrapped is embedded in place of dim.Store, which would be an exported field.
type wrapped = dim.Store

// Store is a [dim.Store] in SQLite or MySQL. It needs no closing: close its
// [sql.DB] when done.
type Store struct {
	wrapped
	engine   *sqlstore.Store
	database database
}

// StoreStats counts what a [Store] has done.
type StoreStats struct {
	Upserts  int64 // rows written
	Deletes  int64 // keys deleted, whether or not they had a row
	Refusals int64 // writes that Apply refused
	Commits  int64 // transactions
	Queries  int64 // SELECTs of dimension tables
	DDL      int64 // CREATE and ALTER statements
	Repairs  int64 // times that a table or column had gone, and was made again
}

// NewSQLiteStore returns a store in an SQLite database, version 3.24 or later.
// It does no I/O.
//
// Whatever db was opened with, the store sets a busy timeout and full syncs on
// the connections that it uses, and its first write puts the file in WAL mode.
// Other processes can then read and write beside it. For a database in memory
// it limits db to one connection, as each would have a database of its own.
func NewSQLiteStore(db *sql.DB, config StoreConfig) (*Store, error) {
	return newStore("sqlite", db, config, func(timeout time.Duration, f *fences) database {
		return &sqliteDialect{fences: f, db: db, timeout: timeout, writer: semaphore.NewWeighted(1), catalog: semaphore.NewWeighted(1)}
	})
}

// NewMySQLStore returns a store in the database that db connects to, on MySQL
// 5.7 or later or MariaDB. The connections must use utf8mb4, as those of
// github.com/go-sql-driver/mysql do by default. It does no I/O.
func NewMySQLStore(db *sql.DB, config StoreConfig) (*Store, error) {
	return newStore("mysql", db, config, func(_ time.Duration, f *fences) database { return &mysqlDialect{fences: f, db: db} })
}

func newStore(name string, db *sql.DB, config StoreConfig, open func(time.Duration, *fences) database) (*Store, error) {
	if db == nil {
		return nil, errors.New("sqlsink: db is nil")
	}
	if config.Timeout < 0 {
		return nil, fmt.Errorf("sqlsink: Timeout is %v; it must not be negative", config.Timeout)
	}
	timeout := cmp.Or(config.Timeout, time.Minute)
	f := new(fences)
	f.database = open(timeout, f)
	engine := sqlstore.New(f.database, sqlstore.Config{Name: name, Logger: config.Logger, Timeout: timeout, FindTuples: maxTuples})
	f.store = engine
	return &Store{wrapped: engine, engine: engine, database: f.database}, nil
}

// Stats returns the counts so far.
func (s *Store) Stats() StoreStats { return StoreStats(s.engine.Stats()) }

// Place returns where the tables are, alike for every store on them and with no
// login. A cache tells by it two stores apart that no job has given an identity.
func (s *Store) Place(ctx context.Context) (string, error) {
	place, err := s.database.place(ctx)
	return place, s.engine.Explain(ctx, err)
}
