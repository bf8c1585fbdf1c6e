package sqlstore

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/storekit"
)

// racePolicy outlasts another process's DDL, which in Phoenix takes seconds.
var racePolicy = cdc.RetryPolicy{MinDelay: 20 * time.Millisecond, MaxDelay: time.Second, Limit: 2 * time.Minute}

// definition is the union of what this store was asked to define under one name.
type definition struct {
	lock  *semaphore.Weighted // keeps this process from racing itself
	table atomic.Pointer[dim.Table]
}

// Plan implements [dim.Store].
func (s *Store) Plan(ctx context.Context, table dim.Table) ([]string, error) {
	table, err := s.validate(table)
	var statements []string
	if err == nil {
		_, statements, err = s.plan(ctx, table)
	}
	return statements, s.failed("plan "+table.Name, err)
}

// Define implements [dim.Store].
func (s *Store) Define(ctx context.Context, table dim.Table) (dim.Table, error) {
	table, err := s.validate(table)
	if err != nil {
		return dim.Table{}, s.failed("define "+table.Name, err)
	}
	entry, _ := s.definitions.LoadOrStore(table.Name, &definition{lock: semaphore.NewWeighted(1)})
	stored, err := s.define(ctx, entry.(*definition), table)
	if err != nil {
		return dim.Table{}, s.failed("define "+table.Name, err)
	}
	return stored.table(table.Options), nil
}

// redefine restores a table or its columns, which were dropped under a running
// job. It returns cause if the table is not one that this store defined.
func (s *Store) redefine(ctx context.Context, wanted dim.Table, cause error) (*Shape, error) {
	entry, _ := s.definitions.Load(wanted.Name)
	d, _ := entry.(*definition)
	if d == nil || d.table.Load() == nil {
		return nil, cause
	}
	defined := *d.table.Load()
	defined.Columns = append(slices.Clone(defined.Columns), storekit.Without(wanted.Columns, defined.Columns)...)
	defined, err := s.validate(defined)
	if err != nil {
		return nil, err
	}
	return s.define(ctx, d, defined)
}

func (s *Store) define(ctx context.Context, d *definition, table dim.Table) (*Shape, error) {
	if err := d.lock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer d.lock.Release(1)
	if earlier := d.table.Load(); earlier != nil {
		if err := s.reportDropped(ctx, *earlier, table); err != nil {
			return nil, err
		}
	}
	shape, err := s.reconcile(ctx, table)
	if err == nil {
		d.table.Store(new(shape.table(table.Options)))
	}
	return shape, err
}

// reportDropped tells of a table or a wanted column that was there earlier and
// has gone. It comes before the DDL, after which nothing would show the loss.
func (s *Store) reportDropped(ctx context.Context, earlier, wanted dim.Table) error {
	shape, err := s.describe(ctx, wanted.Name)
	var cause string
	switch {
	case errors.Is(err, dim.ErrNoTable):
		cause = "the table was dropped"
	case err != nil:
		return err
	default:
		dropped := storekit.Without(storekit.Without(wanted.Columns, columnNames(shape.Columns)), storekit.Without(wanted.Columns, earlier.Columns))
		if len(dropped) == 0 {
			return nil
		}
		cause = "the column " + dropped[0] + " was dropped"
	}
	if err := dim.ReportDamage(ctx, wanted.Name, cause); err != nil {
		return err
	}
	s.repairs.Add(1)
	s.config.Logger.Warn("a table or column has gone with what it held, and is being made again", "store", s.config.Name, "table", wanted.Name, "cause", cause)
	return nil
}

// reconcile runs DDL until the catalog shows the table. It never trusts a
// statement's success: IF NOT EXISTS also succeeds when another shape has won.
func (s *Store) reconcile(ctx context.Context, table dim.Table) (shape *Shape, err error) {
	gaveUp := racePolicy.Do(ctx, nil, "outlast other DDL", func() error {
		if shape, err = s.converge(ctx, table); classOf(err) == Race {
			return err
		}
		return nil
	})
	if ctx.Err() != nil && gaveUp != nil {
		return nil, gaveUp
	}
	return shape, err
}

func (s *Store) converge(ctx context.Context, table dim.Table) (*Shape, error) {
	var previous []string
	for {
		shape, statements, err := s.plan(ctx, table)
		if err != nil || len(statements) == 0 {
			return shape, err
		}
		if slices.Equal(statements, previous) {
			return nil, Faultf(Race, "the catalog does not show the effect of %s", statements[0])
		}
		for _, statement := range statements {
			if err := s.dialect.RunDDL(ctx, table.Name, statement); err != nil {
				return nil, s.Explain(ctx, err)
			}
			level := slog.LevelDebug
			if !dim.IsOwnTable(table.Name) {
				level = slog.LevelInfo
				s.ddl.Add(1)
			}
			s.config.Logger.Log(ctx, level, "ran DDL", "store", s.config.Name, "statement", statement)
		}
		previous = statements
	}
}

// plan returns the table as stored, if it is, and the DDL that it still needs.
func (s *Store) plan(ctx context.Context, table dim.Table) (*Shape, []string, error) {
	shape, err := s.describe(ctx, table.Name)
	if errors.Is(err, dim.ErrNoTable) {
		statements, err := s.dialect.Create(ctx, table)
		return nil, statements, s.Explain(ctx, err)
	}
	if err == nil {
		err = shape.admits(table.Key)
	}
	if err != nil {
		return nil, nil, err
	}
	missing := storekit.Without(table.Columns, columnNames(shape.Columns))
	if len(missing) == 0 {
		return shape, nil, nil
	}
	statements, err := s.dialect.Alter(ctx, shape, missing)
	return shape, statements, s.Explain(ctx, err)
}

// validate returns table with its names in upper case, or why it cannot be stored.
func (s *Store) validate(table dim.Table) (dim.Table, error) {
	table, err := storekit.Normal(table)
	if err == nil {
		err = s.dialect.Validate(table)
	}
	if err != nil {
		return table, &Fault{Class: BadDefinition, Err: err}
	}
	return table, nil
}
