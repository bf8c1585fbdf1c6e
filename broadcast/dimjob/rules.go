package dimjob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dimflow/dimflow/broadcast"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
)

// ruleFollower is the side that writes the broadcast state. It publishes a
// version of the rules only once their tables exist.
type ruleFollower struct {
	*Config
	books     *books
	publisher *broadcast.Writer[*ruleSet]
	stats     *counters

	given   []tableprocess.Rule       // by the feed, good or bad
	inForce *ruleSet                  // before the first version, the ledger's rules, uncompiled
	refused []*tableprocess.RuleError // bad ever since the start
}

func (f *ruleFollower) run(ctx context.Context) {
	if err := f.follow(ctx); ctx.Err() == nil {
		f.publisher.Close(err)
	}
}

func (f *ruleFollower) follow(ctx context.Context) error {
	empty := false
	for {
		update, err := f.Rules.Next(ctx)
		switch {
		case err == io.EOF && len(f.given) == 0: //nolint:errorlint // A wrapped EOF is a broken connection.
			return errors.New("there are no rules: add a row to the rule table for each dimension")
		case err == io.EOF: //nolint:errorlint // As above.
			f.stats.rulesFixed.Store(true)
			return nil
		case err != nil:
			return fmt.Errorf("read the rules: %w", err)
		case len(update.Rules) == 0:
			// Most likely the table is being reloaded. Reading on would skip every row for good.
			f.publisher.Hold()
			if !empty {
				f.Logger.Warn("there are no rules; the job is paused until there is one")
			}
			f.given = nil
		case update.Changed && !slices.EqualFunc(update.Rules, f.given, tableprocess.Rule.Equal):
			if err := f.change(ctx, update); err != nil {
				return err
			}
		default:
			f.publisher.Confirm(update.CurrentAt)
		}
		empty = len(update.Rules) == 0
	}
}

// recall takes the last good rules from the ledger, so that a restart does not make a bad rule worse.
func (f *ruleFollower) recall(ctx context.Context) error {
	if err := f.books.keep(ctx, f.books.ledger.Create); err != nil {
		return err
	}
	f.inForce = &ruleSet{}
	for _, entry := range f.books.ledger.View().Rules("") {
		if !entry.Retired {
			f.inForce.rules = append(f.inForce.rules, entry.Rule)
		}
	}
	f.inForce.bySource = bySource(f.inForce.rules)
	return nil
}

func (f *ruleFollower) change(ctx context.Context, update tableprocess.Update) error {
	if f.inForce == nil {
		if err := f.recall(ctx); err != nil {
			return err
		}
	}
	if f.inForce = f.inForce.widest(); f.Upstream == nil {
		// With no backfill to come, a row that passed during the DDL would stay incomplete.
		f.publisher.Hold()
	}
	sources, err := f.books.SourceTables(ctx)
	if err != nil {
		return err
	}
	rules, tables, bad, err := f.settle(ctx, update.Rules, sources)
	if err != nil {
		return err
	}
	if err := f.report(bad, bySource(rules)); err != nil {
		return err
	}
	next, err := newRuleSet(tables, tableprocess.RouterConfig{Routing: f.Routing, Rules: rules, Step: f.Step, Refused: f.refused, Sources: sources})
	if err != nil {
		return err
	}
	f.logChanges(next)
	f.given, f.inForce = update.Rules, next
	f.publisher.Set(next, update.CurrentAt)
	return nil
}

func (f *ruleFollower) starting() bool { return f.inForce.Router == nil }

// settle finds the rules to put in force, and defines their tables. A source
// table with a bad rule keeps the rules that it had.
func (f *ruleFollower) settle(ctx context.Context, given []tableprocess.Rule, sources []*cdc.Table) (
	good []tableprocess.Rule, tables map[string]table, bad []*tableprocess.RuleError, err error,
) {
	schema := newSchemaChange(f.books, f.inForce.tables)
	failures := map[string]int{} // by source table
	for {
		good, found := f.Routing.Validate(f.candidates(given, failures))
		router, _ := tableprocess.NewRouter(tableprocess.RouterConfig{Routing: f.Routing, Rules: good, Sources: sources}) // Good rules cannot fail.
		if found = append(found, unfit(router, sources)...); len(found) == 0 {
			if tables, found, err = schema.define(ctx, router.Tables(), good, f.inForce); err != nil || len(found) == 0 {
				return good, tables, bad, err
			}
		}
		for source := range bySource(rulesOf(found)) {
			failures[source]++
		}
		bad = append(bad, found...)
	}
}

// candidates returns each source table's given rules, or its old ones if those
// failed, or none if both did. Rules in force come first, and so win a conflict.
func (f *ruleFollower) candidates(given []tableprocess.Rule, failures map[string]int) []tableprocess.Rule {
	var old, changed []tableprocess.Rule
	for _, rule := range f.inForce.rules {
		if failures[rule.Source()] == 1 {
			old = append(old, rule)
		}
	}
	for _, rule := range given {
		switch {
		case failures[rule.Source()] > 0:
		case f.inForce.has(rule):
			old = append(old, rule)
		default:
			changed = append(changed, rule)
		}
	}
	return append(old, changed...)
}

// unfit returns, once each, the rules whose key or expressions need a column that MySQL's table lacks.
func unfit(router *tableprocess.Router, sources []*cdc.Table) (bad []*tableprocess.RuleError) {
	for _, source := range sources {
		for _, b := range router.Check(source) {
			if !slices.ContainsFunc(rulesOf(bad), b.Rule.Equal) {
				bad = append(bad, b)
			}
		}
	}
	return bad
}

func rulesOf(bad []*tableprocess.RuleError) []tableprocess.Rule {
	rules := make([]tableprocess.Rule, len(bad))
	for i, b := range bad {
		rules[i] = b.Rule
	}
	return rules
}
