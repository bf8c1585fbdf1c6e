package heal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
)

const (
	afterFailure = 10 * time.Second

	// afterUndecided is long, as only a person or another job can change the outcome.
	afterUndecided = 10 * time.Minute
)

// payer picks the debts to pay, and records what a check has done for them.
type payer struct {
	*term

	// notBefore holds back a debt that a check left open, by its ID, and the next
	// check of a whole dimension, by its name.
	notBefore map[string]time.Time
	revision  string // of the ledger: a new rule, feeder or database may let any debt be paid
	nested    bool
}

// payDue reports whether it checked a whole dimension.
func (p *payer) payDue(ctx context.Context) (bool, error) {
	now := time.Now()
	revision := p.Ledger.View().Revision()
	maps.DeleteFunc(p.notBefore, func(_ string, at time.Time) bool { return at.Before(now) || revision != p.revision })
	p.revision = revision
	return p.pay(ctx, slices.DeleteFunc(p.Tracker.Due(p.Ledger.View()), func(d ledger.Debt) bool {
		return !p.notBefore[d.ID].IsZero() || d.IsWhole() && (p.nested || !p.notBefore[d.Dimension].IsZero())
	}))
}

// payAll is for a stream that has ended, and so has passed every cause.
func (p *payer) payAll(ctx context.Context) error {
	_, err := p.pay(ctx, p.Ledger.View().Debts(""))
	return err
}

// between keeps a long check from holding up the debts for a few rows.
func (p *payer) between(ctx context.Context) error {
	if p.nested || p.finishing() {
		return nil
	}
	p.nested = true
	defer func() { p.nested = false }()
	if _, err := p.payDue(ctx); err != nil && ctx.Err() == nil {
		p.Logger.Error("cannot heal; the work stays owed, and will be tried again", "error", err)
	}
	return ctx.Err()
}

func (p *payer) pay(ctx context.Context, debts []ledger.Debt) (whole bool, err error) {
	router, byDimension := p.Router(), map[string][]ledger.Debt{}
	for _, d := range debts {
		if router.Dimension(d.Dimension) != nil {
			byDimension[d.Dimension] = append(byDimension[d.Dimension], d)
			whole = whole || d.IsWhole()
		}
	}
	if len(byDimension) == 0 {
		return false, nil
	}
	if _, err := p.reach(ctx, whole || p.finishing()); err != nil {
		return false, err
	}
	var failures []error
	for _, name := range slices.Sorted(maps.Keys(byDimension)) {
		err := p.payDimension(ctx, name, byDimension[name])
		switch {
		case err == nil, errors.Is(err, errOutdated), errors.Is(err, reconcile.ErrDropped): // The debts are still due.
		case errors.Is(err, errDistrusted):
			p.holdBack(byDimension[name], afterFailure)
			return whole, errors.Join(failures...)
		default:
			p.holdBack(byDimension[name], afterFailure)
			failures = append(failures, fmt.Errorf("heal %s: %w", name, err))
		}
	}
	return whole, errors.Join(failures...)
}

func (p *payer) holdBack(debts []ledger.Debt, d time.Duration) {
	for _, debt := range debts {
		p.notBefore[debt.ID] = time.Now().Add(d)
	}
}

func (p *payer) payDimension(ctx context.Context, name string, debts []ledger.Debt) error {
	router := p.Router()
	reach, _ := p.reach(ctx, false)
	sources := feedersOf(router, name, reach.Tables)
	if len(sources) == 0 {
		p.holdBack(debts, surveyInterval)
		return nil
	}
	if err := p.write(ctx, ledger.Edit{Put: reach.Enroll(p.Ledger.View(), router, sources)}); err != nil {
		return err
	}
	feeders := p.Ledger.View().Feeders(name)
	table, err := p.open(ctx, router, name, reach)
	if err != nil || table == nil {
		return err
	}
	// The check says nothing of a feeder that is recorded while it runs.
	reached := func(feeder string) bool {
		return slices.ContainsFunc(feeders, func(f ledger.Feeder) bool { return f.Name() == feeder }) && !slices.Contains(table.Lacks, feeder)
	}
	payable := func(d ledger.Debt) bool {
		awaited := d.Awaits(feeders)
		return len(table.Feeders()) > 0 && (len(awaited) == 0 || slices.ContainsFunc(awaited, reached))
	}
	all := debts
	debts = slices.DeleteFunc(slices.Clone(debts), func(d ledger.Debt) bool { return !payable(d) })
	// The others are another job's, or have no table in reach yet.
	p.holdBack(slices.DeleteFunc(slices.Clone(all), payable), surveyInterval)
	if debts, err = p.withoutNeedless(ctx, table, debts); err != nil || len(debts) == 0 {
		return err
	}
	c := &check{term: p.term, table: table, trust: &trust{term: p.term}, between: p.between}
	if err := c.run(ctx, debts, feeders); err != nil {
		return err
	}
	if c.whole {
		// However often a dimension is owed a check, it is checked at most half the time.
		p.notBefore[name] = time.Now().Add(time.Since(c.began))
	}
	if table.Undecided {
		p.holdBack(debts, afterUndecided)
		p.Logger.Warn("rows that may be extra were left, as they may be of a table that the upstream does not reach or the stream has not shown: "+
			"give an upstream that reaches every feeder, and name their databases", "table", name, "out_of_reach", strings.Join(table.Lacks, ","))
		return p.write(ctx, p.filled(debts, feeders, reached))
	}
	return p.write(ctx, p.receipt(c, debts, reached))
}

// filled notes that no rows are missing, though some may be extra, so that joins need wait no longer.
func (p *payer) filled(debts []ledger.Debt, feeders []ledger.Feeder, reached func(string) bool) (edit ledger.Edit) {
	for _, d := range debts {
		if d, open := ledger.Get(p.Ledger.View(), d); open {
			d.Filled = slices.Concat(d.Filled, slices.DeleteFunc(d.Awaits(feeders), func(name string) bool { return !reached(name) || slices.Contains(d.Filled, name) }))
			edit.Put = append(edit.Put, d)
		}
	}
	return edit
}

// receipt removes the debts, but for what another job must do, and the rows that could not be stored.
func (p *payer) receipt(c *check, debts []ledger.Debt, reached func(string) bool) (edit ledger.Edit) {
	v := p.Ledger.View()
	feeders := v.Feeders(c.table.Name)
	for _, d := range debts {
		d, open := ledger.Get(v, d)
		if !open {
			continue
		}
		d.Checked = slices.Concat(d.Checked, slices.DeleteFunc(d.Awaits(feeders), func(name string) bool { return !reached(name) }))
		if len(d.Awaits(feeders)) == 0 {
			edit.Remove = append(edit.Remove, d)
		} else {
			edit.Put = append(edit.Put, d)
		}
	}
	if len(c.failed) > 0 {
		d := ledger.Recheck(c.table.Name, "some of MySQL's rows cannot be stored: "+c.failure.Error())
		if len(c.failed) <= maxFailed {
			d.By, d.Values = c.table.Key, c.failed
		}
		edit.Put = append(edit.Put, d)
		p.holdBack([]ledger.Debt{d}, time.Minute)
		p.Logger.Error("some rows cannot be healed, and stay owed", "table", d.Dimension, "rows", len(c.failed), "error", c.failure)
	}
	return edit
}
