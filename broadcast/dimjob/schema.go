package dimjob

import (
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Phoenix takes seconds for a DDL statement, mostly waiting.
const parallelDefinitions = 4

// schemaChange creates and alters tables for one change of the rules.
type schemaChange struct {
	books   *books
	defined map[string]table
}

func newSchemaChange(books *books, known map[string]table) *schemaChange {
	s := &schemaChange{books: books, defined: map[string]table{}}
	maps.Copy(s.defined, known)
	return s
}

// definition is the work on one table.
type definition struct {
	table
	known   bool
	bare    bool // it has had no row, as it lacked the columns for one
	refusal error
}

// define returns the rules' tables, or else the rules that the store cannot hold.
func (s *schemaChange) define(ctx context.Context, all []dim.Table, rules []tableprocess.Rule, inForce *ruleSet) (
	tables map[string]table, bad []*tableprocess.RuleError, err error,
) {
	tables = map[string]table{}
	var work []*definition
	for _, wanted := range all {
		t, known := s.defined[wanted.Name]
		if tables[wanted.Name] = t; !known || !sameDefinition(t.wanted, wanted) {
			// With no upstream, a * learns its columns from the first row.
			bare := t.isBare()
			t.wanted, t.unstarred = wanted, !known && s.books.Upstream == nil && hasStar(rules, wanted.Name)
			work = append(work, &definition{table: t, known: known, bare: bare})
		}
	}
	if err := inParallel(ctx, work, s.describe); err != nil {
		return nil, nil, err
	}
	// The debts come first: once a table has its columns, nothing else shows that they are empty.
	if err := s.books.write(ctx, s.debts(work)); err != nil {
		return nil, nil, err
	}
	if err := inParallel(ctx, work, s.defineOne); err != nil {
		return nil, nil, err
	}
	for _, d := range work {
		if d.refusal != nil {
			bad = append(bad, blame(rules, d.wanted.Name, inForce, d.refusal)...)
		} else {
			tables[d.wanted.Name], s.defined[d.wanted.Name] = d.table, d.table
		}
	}
	return tables, bad, nil
}

func hasStar(rules []tableprocess.Rule, sinkTable string) bool {
	return slices.ContainsFunc(rules, func(rule tableprocess.Rule) bool { return rule.SinkTable == sinkTable && rule.HasStar() })
}

func inParallel(ctx context.Context, work []*definition, do func(context.Context, *definition) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDefinitions)
	for _, d := range work {
		group.Go(func() error { return do(ctx, d) })
	}
	return group.Wait()
}

func (s *schemaChange) describe(ctx context.Context, d *definition) (err error) {
	if d.known {
		return nil
	}
	d.stored, err = s.books.Describe(ctx, d.wanted.Name)
	if d.born = d.stored.Name == ""; d.born || s.books.Upstream == nil {
		return err
	}
	return s.books.Do(ctx, "read "+d.wanted.Name, func() error {
		rows, err := s.books.Store.Scan(ctx, d.wanted.Name, nil, 1)
		d.born = len(rows) == 0
		return err
	})
}

func (s *schemaChange) debts(work []*definition) (edit ledger.Edit) {
	v := s.books.ledger.View()
	initial := len(v.Rules("")) == 0 && !slices.ContainsFunc(work, func(d *definition) bool { return !d.born })
	for _, d := range work {
		debt := ledger.Debt{Dimension: d.wanted.Name, Fill: true}
		switch {
		case d.born && !d.known:
			debt.Cause, debt.Born, debt.Initial = "the table is new or empty", true, initial || d.stored.Name != ""
		case !d.bare && slices.Equal(d.stored.Key, d.wanted.Key) && !containsAll(d.stored.Columns, d.wanted.Columns):
			debt.Cause = "the table has a new column"
		default:
			continue
		}
		// A job that keeps stopping on a bad rule must not add a debt each time.
		if !slices.ContainsFunc(v.Debts(debt.Dimension), func(open ledger.Debt) bool {
			return open.Born && len(open.Started) == 0 && len(v.Feeders(debt.Dimension)) == 0
		}) {
			edit.Put = append(edit.Put, ledger.Owe(debt))
		}
	}
	return edit
}

func (s *schemaChange) defineOne(ctx context.Context, d *definition) (err error) {
	if d.stored, err = s.books.Define(dim.WithDamageHandler(ctx, s.books.oweRecheck), d.wanted); errors.Is(err, dim.ErrBadDefinition) {
		d.refusal, err = err, nil
	}
	return err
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

func sameDefinition(a, b dim.Table) bool {
	return a.Options == b.Options && a.Family == b.Family && slices.Equal(a.Key, b.Key) &&
		len(a.Columns) == len(b.Columns) && containsAll(a.Columns, b.Columns)
}

func containsAll(names, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(name string) bool { return !slices.Contains(names, name) })
}
