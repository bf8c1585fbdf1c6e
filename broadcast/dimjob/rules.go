package dimjob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dimflow/dimflow/broadcast"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
)

// ruleFollower is the side that writes the broadcast state. It publishes a
// version of the rules only once their tables exist.
type ruleFollower struct {
	*Config
	books     *books
	keeper    keeper
	publisher *broadcast.Writer[*ruleSet]
	stats     *counters
	facts     factRules
	lookout   lookout

	given   []tableprocess.Rule       // by the feed, good or bad
	inForce *ruleSet                  // before the first version, the ledger's rules, uncompiled
	refused []*tableprocess.RuleError // bad ever since the start
}

func (f *ruleFollower) run(ctx context.Context, feed tableprocess.Feed) {
	if err := f.follow(ctx, feed); ctx.Err() == nil {
		f.publisher.Close(err)
	}
}

func (f *ruleFollower) follow(ctx context.Context, feed tableprocess.Feed) error {
	for empty := false; ; {
		update, err := feed.Next(ctx)
		if f.Facts == nil && err == nil {
			f.facts.nameLeftOut(update.Facts)
			update.Facts = nil
		}
		none := len(update.Rules)+len(update.Facts) == 0
		switch {
		case err == io.EOF && (empty || f.inForce == nil): //nolint:errorlint // A wrapped EOF is a broken connection.
			return errors.New("there are no rules: add a row to the rule table for each dimension, or each topic of facts")
		case err == io.EOF: //nolint:errorlint // As above.
			f.stats.rulesFixed.Store(true)
			return nil
		case err != nil:
			return fmt.Errorf("read the rules: %w", err)
		case none:
			// Most likely the table is being reloaded. Reading on would skip every row for good.
			f.publisher.Hold()
			if !empty {
				f.Logger.Warn("there are no rules; the job is paused until there is one")
			}
		case update.Changed && (empty || !slices.EqualFunc(update.Rules, f.given, tableprocess.Rule.Equal) || f.facts.differ(update.Facts)),
			f.lookout.seesChange(ctx, f.books, f.MaxRuleAge):
			if err := f.change(ctx, update); err != nil {
				return err
			}
		default:
			f.publisher.Confirm(f.lookout.bound(update.CurrentAt))
		}
		empty = none
	}
}

func (f *ruleFollower) change(ctx context.Context, update tableprocess.Update) error {
	if f.inForce == nil {
		// With the last good rules, a restart does not make a bad rule worse.
		last, err := f.keeper.lastRules(ctx)
		if err != nil {
			return err
		}
		f.inForce = &ruleSet{rules: last, bySource: bySource(last)}
	}
	if f.inForce = f.inForce.widest(); f.Upstream == nil {
		// With no backfill to come, a row that passed during the DDL would stay incomplete.
		f.publisher.Hold()
	}
	listedAt := time.Now()
	listed, err := f.books.SourceTables(ctx)
	if err != nil {
		return err
	}
	reach := ledger.Foresee(f.books.ledger.View(), f.books.named, listed)
	rules, tables, bad, err := f.settle(ctx, update.Rules, reach)
	if err != nil {
		return err
	}
	if err = errors.Join(f.report(bad, bySource(rules)), f.facts.settle(update.Facts, reach)); err != nil {
		return err
	}
	bad = slices.Concat(bad, f.facts.bad)
	f.stats.setBadRules(bad)
	if f.Upstream != nil {
		f.lookout.watch(rulesOf(bad), listed, listedAt)
	}
	next, err := newRuleSet(tables, tableprocess.RouterConfig{
		Routing: f.Routing, Rules: rules, Step: f.Step, Refused: f.refused, Sources: reach.Sources(f.Routing, rules),
		Facts: f.facts.inForce, RefusedFacts: f.facts.refused,
	})
	if err != nil {
		return err
	}
	f.given, f.inForce = update.Rules, next
	f.publisher.Set(next, update.CurrentAt)
	return nil
}

func (f *ruleFollower) starting() bool { return f.inForce.Router == nil }

// settle finds the rules to put in force, and defines their tables. A source
// table with a bad rule keeps the rules that it had.
func (f *ruleFollower) settle(ctx context.Context, given []tableprocess.Rule, reach *ledger.Reach) (
	good []tableprocess.Rule, tables map[string]table, bad []*tableprocess.RuleError, err error,
) {
	schema := f.keeper.definer(f.inForce.tables)
	failures := map[string]int{} // by source table
	for {
		good, found := f.Routing.Validate(f.candidates(given, failures))
		sources := reach.Sources(f.Routing, good)
		router, _ := tableprocess.NewRouter(tableprocess.RouterConfig{Routing: f.Routing, Rules: good, Sources: sources}) // Good rules cannot fail.
		if found = append(found, unfit(router, sources, failures)...); len(found) == 0 {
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

// unfit returns, once each, the given rules whose key or expressions need a column that MySQL's table lacks.
// An old rule stays in force though it has lost a column, as it does while no rule is edited.
func unfit(router *tableprocess.Router, sources []*cdc.Table, failures map[string]int) (bad []*tableprocess.RuleError) {
	for _, source := range sources {
		for _, b := range router.Check(source) {
			if failures[b.Rule.Source()] == 0 && !slices.ContainsFunc(rulesOf(bad), b.Rule.Equal) {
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
