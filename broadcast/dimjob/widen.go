package dimjob

import (
	"context"
	"slices"

	"github.com/dimflow/dimflow/cdc"
)

// widener gives a dimension the columns that its rule's * has come to stand for,
// before a row that has them is routed.
type widener struct {
	books *books
	stats *counters
	shown *shownDatabases

	set     *ruleSet
	looked  reachState      // when the upstream's tables were last looked at
	refused map[string]bool // the dimensions that the store will not widen
}

// reachState is equal for as long as the same tables of the upstream are the job's.
type reachState struct {
	listed   *cdc.Table // the first of them
	revision string
	shown    int
}

// fit returns the rules, compiled for the changes' layouts and for the upstream's.
func (w *widener) fit(ctx context.Context, set *ruleSet, claim *cdc.Claim, changes []cdc.Change) (*ruleSet, error) {
	if set = set.widest(); !set.hasStar {
		return set, nil
	} else if set != w.set {
		w.set, w.looked, w.refused = set, reachState{}, map[string]bool{}
	}
	var grown []*cdc.Table
	note := func(table *cdc.Table) {
		if set.Outgrows(table) && !slices.Contains(grown, table) && !w.isRefused(table) {
			grown = append(grown, table)
		}
	}
	for i := range changes {
		if i == 0 || changes[i].Table != changes[i-1].Table {
			note(changes[i].Table)
			w.shown.note(changes[i].Table.Database)
		}
	}
	// A topic shows nothing of a new column until a row changes.
	if listed, shown := w.books.Listed(), w.shown.since(0); len(listed) > 0 {
		if now := (reachState{listed[0], w.books.ledger.View().Revision(), len(shown)}); now != w.looked {
			// The ledger learns of a database only after this, so that no check fills rows that lack its columns.
			for _, table := range set.taken(w.books.reach(claim).With(shown).Tables) {
				note(table)
			}
			w.looked = now
		}
	}
	if len(grown) == 0 {
		return set, nil
	}
	w.looked = reachState{}
	return w.widen(ctx, set, grown)
}

func (w *widener) isRefused(table *cdc.Table) bool {
	for _, rule := range w.set.Rules(table.Database, table.Name) {
		if rule.HasStar() && !w.refused[rule.SinkTable] {
			return false
		}
	}
	return true
}

func (w *widener) widen(ctx context.Context, set *ruleSet, grown []*cdc.Table) (*ruleSet, error) {
	config := set.config
	config.Sources = grown
	wanted, err := newRuleSet(set.tables, config)
	if err != nil {
		return nil, err
	}
	tables := wanted.Tables()
	for i := range tables {
		if known := set.tables[tables[i].Name]; w.refused[tables[i].Name] || containsAll(known.stored.Columns, tables[i].Columns) {
			tables[i] = known.wanted
		}
	}
	defined, bad, err := newSchemaChange(w.books, set.tables).define(ctx, tables, set.rules, set)
	if err != nil {
		return nil, err
	}
	for _, b := range bad {
		w.refused[b.Rule.SinkTable], defined[b.Rule.SinkTable] = true, set.tables[b.Rule.SinkTable]
		w.books.Logger.Error("bad rule: the store refuses a column that its * stands for, and the others stay in force", "source_table", b.Rule.SourceTable, "error", b.Err)
	}
	w.stats.update(func(s *Stats) { s.BadRules = slices.Concat(s.BadRules, bad) })
	if config.Sources = slices.Concat(set.config.Sources, grown); len(bad) > 0 {
		config.Sources = nil // The rules then take what the store has.
	}
	if w.set, err = newRuleSet(defined, config); err != nil {
		return nil, err
	}
	set.wider.Store(w.set)
	return w.set, nil
}
