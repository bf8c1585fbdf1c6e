package sqlstore

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/storekit"
)

// Config sets up a [Store].
type Config struct {
	Name    string        // starts every error, such as "sqlite"
	Logger  *slog.Logger  // nil is silent
	Timeout time.Duration // for each transaction and lookup; 0 for none

	// Writers is how many commits of one Apply may run at once, and the others
	// bound each commit. With zeros, an Apply is one commit.
	Writers, CommitRows, CommitBytes int

	FindTuples int // the most tuples in one query
}

// Stats counts what a store has done. The public packages convert it to their own types.
type Stats struct {
	Upserts, Deletes, Refusals, Commits, Queries, DDL, Repairs int64
}

// Store is a [dim.Store] in any dialect.
type Store struct {
	dialect Dialect
	config  Config

	shapes      sync.Map // table name → *Shape, as last read
	definitions sync.Map // table name → *definition

	upserts, deletes, refusals, commits, queries, ddl, repairs atomic.Int64
}

var _ dim.Store = (*Store)(nil)

// New returns a store. It does no I/O.
func New(dialect Dialect, config Config) *Store {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	return &Store{dialect: dialect, config: config}
}

// Stats returns the counts so far.
func (s *Store) Stats() Stats {
	return Stats{
		Upserts: s.upserts.Load(), Deletes: s.deletes.Load(), Refusals: s.refusals.Load(), Commits: s.commits.Load(),
		Queries: s.queries.Load(), DDL: s.ddl.Load(), Repairs: s.repairs.Load(),
	}
}

// Stored implements [dim.Store].
func (s *Store) Stored(v cdc.Value) cdc.Value {
	if v.Kind() > cdc.KindNull {
		v = cdc.Text(v.String())
	}
	return s.dialect.Stored(v)
}

// Tables implements [dim.Store].
func (s *Store) Tables(ctx context.Context) (names []string, err error) {
	err = s.bounded(ctx, func(ctx context.Context) error {
		names, err = s.dialect.Tables(ctx)
		return err
	})
	for i, name := range names {
		names[i] = strings.ToUpper(name)
	}
	names = slices.DeleteFunc(names, dim.IsOwnTable)
	slices.Sort(names)
	return names, s.failed("list the tables", err)
}

// Describe implements [dim.Store].
func (s *Store) Describe(ctx context.Context, table string) (dim.Table, error) {
	table = strings.ToUpper(table)
	shape, err := s.describe(ctx, table)
	if err != nil {
		return dim.Table{}, s.failed("describe "+table, err)
	}
	return shape.table(""), nil
}

// describe reads a table from the catalog, and remembers it.
func (s *Store) describe(ctx context.Context, table string) (shape *Shape, err error) {
	if storekit.CheckName(table) == nil {
		err = s.bounded(ctx, func(ctx context.Context) error {
			shape, err = s.dialect.Describe(ctx, table)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	if shape == nil {
		s.shapes.Delete(table)
		return nil, Faultf(NoTable, "%w; check the name and the store's address, or run the job that makes it", dim.ErrNoTable)
	}
	shape.finish(table)
	s.shapes.Store(table, shape)
	return shape, nil
}

// remembered returns a table as it was last read, or nil.
func (s *Store) remembered(table string) *Shape {
	found, _ := s.shapes.Load(table)
	shape, _ := found.(*Shape)
	return shape
}

// Count implements [dim.Store]. Its work grows with the table, so it has no timeout.
func (s *Store) Count(ctx context.Context, table string) (int64, error) {
	table = strings.ToUpper(table)
	n, err := s.countRows(ctx, table)
	return n, s.failed("count "+table, s.Explain(ctx, err))
}

func (s *Store) countRows(ctx context.Context, table string) (int64, error) {
	shape, err := s.describe(ctx, table)
	if err != nil {
		return 0, err
	}
	s.queries.Add(1)
	counts, err := FirstColumn(ctx, s.dialect, "SELECT COUNT(*) FROM "+shape.Quoted)
	if err != nil {
		return 0, err
	}
	if len(counts) != 1 {
		return 0, Faultf(Passing, "the database lost the query")
	}
	return strconv.ParseInt(counts[0], 10, 64)
}

// Truncate implements [dim.Store]. Like Count, it has no timeout.
func (s *Store) Truncate(ctx context.Context, table string) error {
	table = strings.ToUpper(table)
	shape, err := s.describe(ctx, table)
	if isMissing(err) {
		shape, err = s.redefine(ctx, dim.Table{Name: table}, err)
	}
	var session Session
	if err == nil {
		session, err = s.begin(ctx, []string{table})
	}
	if err == nil {
		defer session.End()
		err = s.Explain(ctx, session.Truncate(ctx, shape))
	}
	return s.failed("truncate "+table, err)
}
