package dimjob

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Phoenix takes seconds for a DDL statement, mostly waiting.
const parallelDefinitions = 4

// schemaChange creates and alters tables for one change of the rules.
type schemaChange struct {
	sides *reconcile.Sides

	mu      sync.Mutex
	defined map[string]table
}

func newSchemaChange(sides *reconcile.Sides, known map[string]table) *schemaChange {
	d := &schemaChange{sides: sides, defined: map[string]table{}}
	maps.Copy(d.defined, known)
	return d
}

// define returns the rules' tables, or else the rules that the store cannot hold.
func (d *schemaChange) define(ctx context.Context, rules []tableprocess.Rule, inForce *ruleSet) (
	map[string]table, []*tableprocess.RuleError, error,
) {
	wanted := tableprocess.Tables(rules)
	refusals := make([]error, len(wanted))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDefinitions)
	for i, t := range wanted {
		group.Go(func() error {
			err := d.defineOne(ctx, t)
			if errors.Is(err, dim.ErrBadDefinition) {
				refusals[i], err = err, nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	tables := map[string]table{}
	var bad []*tableprocess.RuleError
	for i, t := range wanted {
		tables[t.Name] = d.defined[t.Name]
		if refusals[i] != nil {
			bad = append(bad, blame(rules, t.Name, inForce, refusals[i])...)
		}
	}
	return tables, bad, nil
}

// blame picks a refused table's new rules, or all its rules if none is new.
func blame(rules []tableprocess.Rule, sinkTable string, inForce *ruleSet, cause error) (bad []*tableprocess.RuleError) {
	feeders := slices.DeleteFunc(slices.Clone(rules), func(r tableprocess.Rule) bool { return r.SinkTable != sinkTable })
	if changed := slices.DeleteFunc(slices.Clone(feeders), inForce.has); len(changed) > 0 {
		feeders = changed
	}
	for _, rule := range feeders {
		bad = append(bad, &tableprocess.RuleError{Rule: rule, Err: cause})
	}
	return bad
}

func (d *schemaChange) defineOne(ctx context.Context, wanted dim.Table) error {
	d.mu.Lock()
	t, known := d.defined[wanted.Name]
	d.mu.Unlock()
	if known && sameDefinition(t.wanted, wanted) {
		return nil
	}
	var err error
	if !known {
		if t.stored, err = d.sides.Describe(ctx, wanted.Name); err != nil {
			return err
		}
		t.existed = t.stored.Name != ""
	}
	t.wanted, t.hadGaps = wanted, t.hadGaps || !containsAll(t.stored.Columns, wanted.Columns)
	if t.stored, err = d.sides.Define(ctx, wanted); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.defined[wanted.Name] = t
	return nil
}

func sameDefinition(a, b dim.Table) bool {
	return a.Options == b.Options && slices.Equal(a.Key, b.Key) &&
		len(a.Columns) == len(b.Columns) && containsAll(a.Columns, b.Columns)
}
