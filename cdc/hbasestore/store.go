package hbasestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/hbase"
)

// Config configures a [Store]. The zero value is ready for use.
type Config struct {
	// Timeout bounds each request. The default is 30 s.
	Timeout time.Duration

	// Writers is how many requests a write to a table sends to one region server
	// at a time. The default is 2.
	Writers int

	// Logger gets the tables that are made. Nil is silent.
	Logger *slog.Logger

	dial func(ctx context.Context, network, address string) (net.Conn, error) // for tests
}

// Store is a [dim.Store] in one HBase namespace. It is safe for concurrent use.
type Store struct {
	client  *hbase.Client
	catalog *catalog
	definer *definer
	clock   *clock

	cluster                    atomic.Pointer[string]
	upserts, deletes, refusals atomic.Int64
}

// Stats counts what a [Store] has done to dimension tables.
type Stats struct {
	Upserts  int64 // rows written
	Deletes  int64 // keys deleted, whether or not they had a row
	Refusals int64 // writes that Apply refused
	Repairs  int64 // times that a table had gone, and was made again
}

// Open returns a store. It does no I/O. The address is
//
//	hbase://zk1:2181,zk2:2181/namespace
//
// with ZooKeeper's servers. The namespace is made if it is absent, and is
// "default" if none is named. The parameter znode is HBase's zookeeper.znode.parent,
// by default /hbase, and user is whom HBase's access control sees, by default dimflow.
func Open(address string, config Config) (*Store, error) {
	cluster, namespace, err := parseAddress(address)
	if err != nil {
		return nil, fmt.Errorf("hbase: %w", err)
	}
	if config.Timeout != 0 && config.Timeout < time.Millisecond || config.Writers < 0 {
		return nil, errors.New("hbase: Config: Timeout must be at least 1ms and Writers at least 1, or 0 for the default")
	}
	cluster.Timeout, cluster.Writers, cluster.Dial = config.Timeout, config.Writers, config.dial
	s := &Store{client: hbase.New(cluster)}
	s.catalog = &catalog{client: s.client, namespace: namespace}
	s.clock = &clock{catalog: s.catalog}
	s.definer = &definer{catalog: s.catalog, clock: s.clock, logger: cmp.Or(config.Logger, slog.New(slog.DiscardHandler))}
	return s, nil
}

// Describe implements [dim.Store].
func (s *Store) Describe(ctx context.Context, table string) (dim.Table, error) {
	t, err := s.catalog.read(ctx, table)
	if err != nil {
		return dim.Table{}, failed("describe", table, err)
	}
	return t.described(), nil
}

// Define implements [dim.Store].
func (s *Store) Define(ctx context.Context, table dim.Table) (dim.Table, error) {
	t, err := s.definer.define(ctx, table)
	if err != nil {
		return dim.Table{}, failed("define", table.Name, err)
	}
	return t.described(), nil
}

// Plan implements [dim.Store]. Its statements are those of HBase's shell.
func (s *Store) Plan(ctx context.Context, table dim.Table) ([]string, error) {
	statements, err := s.definer.plan(ctx, table)
	return statements, failed("plan", table.Name, err)
}

// Tables implements [dim.Store]. It returns the tables that jobs have defined, as a namespace
// may hold other programs' too. Until a job has used the namespace, it returns all that have rows.
func (s *Store) Tables(ctx context.Context) ([]string, error) {
	names, err := s.catalog.names(ctx)
	return names, failed("list the tables of", s.catalog.namespace, err)
}

// Stored implements [dim.Store]. A cell keeps any text, also an empty one.
func (s *Store) Stored(v cdc.Value) cdc.Value { return v }

// Place returns the cluster's ID and the namespace. A cache tells by it two stores
// apart that no job has given an identity.
func (s *Store) Place(ctx context.Context) (string, error) {
	if s.cluster.Load() == nil {
		id, err := s.client.ClusterID(ctx)
		if err != nil {
			return "", failed("identify", "the cluster", err)
		}
		s.cluster.Store(&id)
	}
	return "hbase " + *s.cluster.Load() + "#" + s.catalog.namespace, nil
}

// Stats returns the counts so far.
func (s *Store) Stats() Stats {
	return Stats{Upserts: s.upserts.Load(), Deletes: s.deletes.Load(), Refusals: s.refusals.Load(), Repairs: s.definer.repairs.Load()}
}

// Close closes the connections.
func (s *Store) Close() error { return s.client.Close() }

func failed(action, what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("hbase: %s %s: %w", action, what, err)
}
