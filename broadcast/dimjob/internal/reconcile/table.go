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

	"github.com/dimflow/dimflow/broadcast/tableprocess"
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
		tables, err = s.Upstream.Tables(ctx)
		return err
	})
	return tables, err
}

// FindSource returns the rows of a table in MySQL that have one of some tuples.
func (s *Sides) FindSource(ctx context.Context, table *cdc.Table, by []string, values [][]string) (rows []cdc.Row, err error) {
	err = s.Do(ctx, "read "+table.String(), func() (err error) {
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

// Table is one dimension with the source tables that feed it. One goroutine uses it.
type Table struct {
	*tableprocess.Dimension
	sides   *Sides
	router  *tableprocess.Router
	feeders []*cdc.Table
	exists  bool
	defined bool // the store has all the rules' columns
}

// Table returns a dimension of router, which the store has as stored. It fails
// if the table cannot be judged: with a rule's rows out of sight, they would pass
// for extra, and a repair would delete them.
func (s *Sides) Table(router *tableprocess.Router, name string, stored dim.Table, sources []*cdc.Table) (*Table, error) {
	t := &Table{Dimension: router.Dimension(name), sides: s, router: router, exists: stored.Name != ""}
	t.defined = len(stored.Columns) == len(t.RowLayout.Columns)
	for _, rule := range t.Rules {
		feeders := router.Feeders(rule, sources)
		if len(feeders) == 0 {
			return nil, fmt.Errorf("the source has no table %s: check the source's database, or delete the rule", rule.SourceTable)
		}
		for _, feeder := range feeders {
			for _, bad := range router.Check(feeder) {
				if bad.Rule.SinkTable == name {
					return nil, bad
				}
			}
		}
		t.feeders = append(t.feeders, feeders...)
	}
	return t, nil
}
