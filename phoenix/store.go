package phoenix

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/avatica"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

const (
	commitBytes = 2 << 20 // far below the server's cap of 100 MiB, which counts its overhead too
	findTuples  = 1000
	maxIdleTime = 5 * time.Minute // the server forgets a connection after 10
)

// wrapped is embedded in place of dim.Store, which would be an exported field.
type wrapped = dim.Store

// Store is a [dim.Store] in one Phoenix schema. It is safe for concurrent use.
type Store struct {
	wrapped
	engine  *sqlstore.Store
	dialect *dialect
	server  string // its URL, unless the pool is the caller's
}

// Stats counts what a [Store] has done.
type Stats struct {
	Upserts  int64 // rows written
	Deletes  int64 // keys deleted, whether or not they had a row
	Refusals int64 // writes that Apply refused
	Commits  int64 // that succeeded
	Queries  int64 // SELECTs of dimension tables, and your own
	DDL      int64 // CREATE and ALTER statements
	Repairs  int64 // times that a table or column had gone, and was made again

	// Unsettled counts commits that may have landed or not; see [Config.SettleTime].
	Unsettled int64

	// Pool describes the connections that are kept. A stamped commit has one of its own.
	Pool sql.DBStats
}

// Open returns a store on a Query Server. It does no I/O. The address is
//
//	phoenix://user:password@host:8765/SCHEMA?tls=true
//
// where all but the host is optional. A user is sent by HTTP basic
// authentication, and in the properties of each connection. The parameters are tls (true, false or skip-verify), tls-ca,
// tls-cert and tls-key (PEM files), tls-server-name, and path, for a Query
// Server behind a gateway.
//
// With the parameter zookeeper, as in ?zookeeper=zk1:2181,zk2:2181/hbase, writes
// and lookups by key go straight to HBase, with neither TLS nor a password. A table
// for which that would be wrong, such as one with an index, still goes through
// the Query Server, and the log says why.
func Open(address string, config Config) (*Store, error) {
	site, err := parseAddress(address, config.TLS)
	if err != nil {
		return nil, fmt.Errorf("phoenix: %w", err)
	}
	config.Schema = cmp.Or(site.schema, config.Schema)
	if config, err = config.resolve(); err != nil {
		return nil, err
	}
	server := site.server
	server.Timeout, site.cluster.Timeout = config.Timeout, config.Timeout
	site.cluster.Writers = 1 // The engine already runs config.Writers commits at once.
	// By default Phoenix sends a commit to HBase 100 mutations at a time.
	server.Info = map[string]string{"UpsertBatchSize": strconv.Itoa(2 * config.CommitRows)}
	if server.User != nil { // Lindorm takes the login here, where Avatica's own clients put it too.
		server.Info["user"] = server.User.Username()
		server.Info["password"], _ = server.User.Password()
	}
	db := sql.OpenDB(avatica.NewConnector(server))
	db.SetMaxOpenConns(config.PoolSize)
	db.SetMaxIdleConns(config.PoolSize)
	db.SetConnMaxIdleTime(maxIdleTime)
	store := newStore(db, config)
	store.server = server.URL
	stamped := sql.OpenDB(avatica.NewConnector(server))
	stamped.SetMaxIdleConns(0)
	store.dialect.stamper = newStamper(store.dialect, stamped)
	if site.cluster.Quorum != nil {
		store.dialect.router = newRouter(store.dialect, store.engine, site.cluster)
	}
	return store, nil
}

// NewStore returns a store on a pool that the caller owns, from any Avatica
// driver. That is the way to Kerberos. It does no I/O. Such a store cannot stamp
// its writes: see [Config.SettleTime].
//
// With github.com/apache/calcite-avatica-go, use v5.3.0 or later, batching=true,
// and [sql.DB.SetConnMaxIdleTime] of under 10 minutes. Its commits have no timeout
// but the HTTP client's, and it ignores the DSN's authentication for a client of
// your own: pass that through its WithKerberosAuth first. That driver is accepted by design but not tested, and takes a
// statement that the server has lost for a success.
func NewStore(db *sql.DB, config Config) (*Store, error) {
	if db == nil {
		return nil, errors.New("phoenix: db is nil")
	}
	if config.TLS != nil || config.PoolSize != 0 {
		return nil, errors.New("phoenix: TLS and PoolSize are only for Open; set them on db")
	}
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	return newStore(db, config), nil
}

func newStore(db *sql.DB, config Config) *Store {
	// DDL takes seconds, so it leaves half the pool to writes and lookups.
	d := &dialect{db: db, config: config, ddlSlots: semaphore.NewWeighted(int64(config.PoolSize+1) / 2)}
	engine := sqlstore.New(d, sqlstore.Config{
		Name: "phoenix", Logger: config.Logger, Timeout: config.Timeout,
		Writers: config.Writers, CommitRows: config.CommitRows, CommitBytes: commitBytes, FindTuples: findTuples,
	})
	return &Store{wrapped: engine, engine: engine, dialect: d}
}

// Place returns the Query Server, if it is known, and the schema. A cache tells by
// it two stores apart that no job has given an identity.
func (s *Store) Place(context.Context) (string, error) {
	return s.server + "#" + s.dialect.config.Schema, nil
}

// Stats returns the counts so far.
func (s *Store) Stats() Stats {
	e := s.engine.Stats()
	return Stats{
		Upserts: e.Upserts, Deletes: e.Deletes, Refusals: e.Refusals, Commits: e.Commits,
		Queries: e.Queries + s.dialect.ownQueries.Load(), DDL: e.DDL, Repairs: e.Repairs,
		Unsettled: s.dialect.unsettled.Load(), Pool: s.dialect.db.Stats(),
	}
}

// Close closes the connections that [Open] made. It leaves a caller's pool open.
// After writes under a [dim.Fence] it waits up to half a second, until their stamps are past.
// If an index was made just as its table was written straight to HBase, it waits
// up to [Config.Timeout] to rebuild that.
func (s *Store) Close() error {
	if s.dialect.stamper == nil {
		return nil
	}
	if r := s.dialect.router; r != nil {
		r.keeper.close()
		defer r.client.Close()
	}
	return errors.Join(s.dialect.stamper.close(), s.dialect.db.Close())
}
