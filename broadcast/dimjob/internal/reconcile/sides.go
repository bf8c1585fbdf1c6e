// Package reconcile compares a dimension table with what the rules make of
// MySQL, key by key, and corrects it while the job writes it too.
//
// MySQL and the stores sort keys differently, so the two sides cannot be merged.
// Each is walked in turn, and its keys are sought in the other.
package reconcile

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Sides are the store and MySQL, with the policy for their outages.
type Sides struct {
	Store       dim.Writer
	Upstream    dim.Upstream
	KeepDeleted bool
	Retry       cdc.RetryPolicy
	Logger      *slog.Logger

	listed atomic.Pointer[[]*cdc.Table]
}

// Do makes attempts under the retry policy.
func (s *Sides) Do(ctx context.Context, what string, attempt func() error) error {
	return s.Retry.Do(ctx, s.Logger, what, attempt)
}

// SourceTables returns MySQL's tables, or none if there is no upstream.
func (s *Sides) SourceTables(ctx context.Context) (tables []*cdc.Table, err error) {
	if s.Upstream == nil {
		return nil, nil
	}
	err = s.Do(ctx, "list the source tables", func() (err error) {
		tables, err = s.List(ctx)
		return err
	})
	return tables, err
}

// List is one attempt at SourceTables.
func (s *Sides) List(ctx context.Context) ([]*cdc.Table, error) {
	tables, err := s.Upstream.Tables(ctx)
	if err == nil {
		s.listed.Store(&tables)
	}
	return tables, err
}

// Listed returns MySQL's tables as they were last listed.
func (s *Sides) Listed() []*cdc.Table {
	if tables := s.listed.Load(); tables != nil {
		return *tables
	}
	return nil
}

// ErrDropped says that a source table went while it was being read.
var ErrDropped = errors.New("the table is no longer in MySQL")

// readSource gives each further attempt the table's layout of that time, as DDL may be what failed the last.
func (s *Sides) readSource(ctx context.Context, table *cdc.Table, read func(*cdc.Table) error) error {
	failed := false
	return s.Do(ctx, "read "+table.String(), func() (err error) {
		tables := s.Listed()
		if failed {
			if tables, err = s.List(ctx); err != nil {
				return err
			}
		}
		if i := slices.IndexFunc(tables, func(t *cdc.Table) bool { return t.Database == table.Database && t.Name == table.Name }); i >= 0 {
			table = tables[i]
		} else if failed {
			return fmt.Errorf("read %s: %w", table, ErrDropped)
		}
		failed = true
		return read(table)
	})
}

// FindSource returns the rows of a table in MySQL that have one of some tuples.
func (s *Sides) FindSource(ctx context.Context, table *cdc.Table, by []string, values [][]string) (rows []cdc.Row, err error) {
	err = s.readSource(ctx, table, func(table *cdc.Table) (err error) {
		rows, err = s.Upstream.Find(ctx, table, by, values)
		return err
	})
	return rows, err
}

// Describe returns a table as the store has it, or the zero Table if it has none.
func (s *Sides) Describe(ctx context.Context, name string) (stored dim.Table, err error) {
	err = s.Do(ctx, "describe "+name, func() (err error) {
		stored, err = s.Store.Describe(ctx, name)
		return err
	})
	if errors.Is(err, dim.ErrNoTable) {
		return dim.Table{}, nil
	}
	return stored, err
}

// Define creates a table, or adds the columns that it lacks.
func (s *Sides) Define(ctx context.Context, wanted dim.Table) (stored dim.Table, err error) {
	err = s.Do(ctx, "define "+wanted.Name, func() (err error) {
		stored, err = s.Store.Define(ctx, wanted)
		return err
	})
	return stored, err
}
