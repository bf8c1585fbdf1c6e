package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc/dim"
)

// dimension is one table, for one call of an Auditor.
type dimension struct {
	*reconcile.Table
	name  string
	unfit error // why the table cannot be judged

	// adopted says that another program may have written some of its rows.
	adopted bool

	// owed were its debts before the call read it. A repair pays them, unless it leaves a row in doubt.
	owed    []ledger.Entry
	inDoubt bool
}

// dimensions returns the tables that names picks, by source or dimension table, or all.
func (a *Auditor) dimensions(ctx context.Context, names []string, toRepair bool) ([]*dimension, error) {
	picked, err := a.pick(names)
	if err != nil {
		return nil, err
	} else if a.config.Upstream == nil {
		return nil, errors.New("audit: Config.Upstream is required, except by Plan")
	}
	sources, err := a.sides.SourceTables(ctx)
	if err == nil {
		err = a.sides.Do(ctx, "read the ledger", func() error { return a.ledger.Load(ctx) })
	}
	stored := make([]dim.Table, len(picked))
	for i := 0; i < len(picked) && err == nil; i++ {
		stored[i], err = a.sides.Describe(ctx, picked[i])
	}
	if err != nil {
		return nil, err
	}
	router := a.compile(stored, sources)
	dimensions := make([]*dimension, len(picked))
	for i, name := range picked {
		d := &dimension{name: name, adopted: stored[i].Name != "" && a.ledger.View().IsAdopted(name)}
		if d.Table, d.unfit = a.open(router, name, stored[i], &ledger.Reach{Tables: sources}); d.unfit == nil && toRepair {
			d.unfit = a.otherPipeline(router, name)
		}
		for _, debt := range a.ledger.View().Debts(name) {
			d.owed = append(d.owed, debt)
		}
		dimensions[i] = d
	}
	return dimensions, nil
}

func (a *Auditor) open(router *tableprocess.Router, name string, stored dim.Table, reach *ledger.Reach) (*reconcile.Table, error) {
	if i := slices.IndexFunc(a.bad, func(b *tableprocess.RuleError) bool { return b.Rule.SinkTable == name }); i >= 0 {
		return nil, a.bad[i]
	}
	t, err := a.sides.Table(router, name, stored, a.ledger.View(), reach)
	switch {
	case err != nil:
		return nil, err
	case len(t.Unmatched) > 0:
		return nil, fmt.Errorf("the source has no table %s: check the source's database, or delete the rule", t.Unmatched[0].SourceTable)
	case stored.Name != "" && !slices.Equal(stored.Key, t.Key):
		return nil, fmt.Errorf("the store keys it by (%s), and its rule by (%s): correct sink_pk", strings.Join(stored.Key, ","), strings.Join(t.Key, ","))
	}
	t.SpareAll = len(t.Lacks) > 0
	return t, nil
}

func (a *Auditor) pick(names []string) (picked []string, err error) {
	rules := slices.Clone(a.good)
	for _, b := range a.bad {
		rules = append(rules, b.Rule)
	}
	for _, name := range names {
		if !slices.ContainsFunc(rules, func(rule tableprocess.Rule) bool { return isAbout(rule, name) }) {
			return nil, fmt.Errorf("no rule has %q as its source_table or its sink_table", name)
		}
	}
	for _, rule := range rules {
		wanted := len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return isAbout(rule, name) })
		if wanted && !slices.Contains(picked, rule.SinkTable) {
			picked = append(picked, rule.SinkTable)
		}
	}
	return picked, nil
}

func isAbout(rule tableprocess.Rule, table string) bool {
	return strings.EqualFold(rule.SourceTable, table) || rule.Takes("", table) || strings.EqualFold(rule.SinkTable, table)
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}
