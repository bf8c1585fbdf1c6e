package dimjob

import (
	"context"
	"errors"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// keeper is the half of a job that keeps its dimensions: a [storeKeeper], or [factsOnly].
type keeper interface {
	batchSink

	// lastRules returns the rules that were in force when the job last ran.
	lastRules(ctx context.Context) ([]tableprocess.Rule, error)

	// definer returns what makes the tables for one change of the rules.
	definer(known map[string]table) definer

	// ask adds to a selection what the dimensions need of the source.
	ask(selection *cdc.Selection, set *ruleSet)

	// keep calls stream, and does the work that goes on beside it and after it.
	keep(ctx context.Context, stream func(context.Context) error) error

	// describe fills in what the stats say of the store. The set is nil before the first rules.
	describe(stats *Stats, set *ruleSet)

	// report says what the instance has done, and is doing, to each dimension.
	report(stats Stats) map[string]ledger.TableReport

	// isStarting reports whether the status can say nothing yet. With reported, some instance has a report.
	isStarting(stats Stats, reported bool) bool
}

// batchSink is a sink that takes whole batches.
type batchSink interface {
	write(ctx context.Context, batch cdc.Batch) error
	Flush(ctx context.Context) error
	Discard()
}

// definer returns the rules' tables, or else the rules that the store cannot hold.
type definer interface {
	define(ctx context.Context, all []dim.Table, rules []tableprocess.Rule, inForce *ruleSet) (map[string]table, []*tableprocess.RuleError, error)
}

var errNoStore = errors.New("it is for a dimension, and the job has no store: give -store, or set Config.Store")

// factsOnly is the keeper of a job with no store. It has no ledger and heals nothing,
// so its source must stop at a gap, and a dimension's rule is bad.
type factsOnly struct{}

func (factsOnly) write(context.Context, cdc.Batch) error                 { return nil }
func (factsOnly) Flush(context.Context) error                            { return nil }
func (factsOnly) Discard()                                               {}
func (factsOnly) lastRules(context.Context) ([]tableprocess.Rule, error) { return nil, nil }
func (f factsOnly) definer(map[string]table) definer                     { return f }
func (factsOnly) ask(*cdc.Selection, *ruleSet)                           {}
func (factsOnly) describe(*Stats, *ruleSet)                              {}
func (factsOnly) report(Stats) map[string]ledger.TableReport             { return nil }
func (factsOnly) isStarting(stats Stats, _ bool) bool                    { return stats.Commits == 0 }

func (factsOnly) keep(ctx context.Context, stream func(context.Context) error) error {
	return stream(ctx)
}

func (factsOnly) define(_ context.Context, _ []dim.Table, rules []tableprocess.Rule, _ *ruleSet) (_ map[string]table, bad []*tableprocess.RuleError, _ error) {
	for _, rule := range rules {
		bad = append(bad, &tableprocess.RuleError{Rule: rule, Err: errNoStore})
	}
	return nil, bad, nil
}
