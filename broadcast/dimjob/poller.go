package dimjob

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/progress"
	"github.com/dimflow/dimflow/internal/util/pause"
)

const (
	pollTick        = 200 * time.Millisecond
	ticksPerRefresh = 5
	ticksPerLoad    = 150 // A store may write an entry, and lose the revision that came with it.

	// maxDebts bounds a dimension's debts for some rows, and a twentieth of it those for all.
	maxDebts = 1000
)

// poller keeps the instance's view of the ledger current, and acts on what others have done to it.
type poller struct {
	books   *books
	tracker *progress.Tracker

	// rules returns the latest version, or nil, and when it was last known to be current.
	rules  func() (*ruleSet, time.Time)
	onLoss func()
	lost   bool
	silent bool // the producer, when last asked
}

func (p *poller) run(ctx context.Context) {
	for tick := 1; pause.For(ctx, pollTick) == nil; tick++ {
		set, rulesCurrentAt := p.rules()
		if set == nil {
			continue
		}
		if tick%ticksPerRefresh == 0 {
			if err := p.poll(ctx, set, tick%ticksPerLoad == 0); err != nil && ctx.Err() == nil {
				p.books.Logger.Debug("cannot read the ledger", "error", err) // The next write reports an outage.
			}
		}
		p.tracker.Observe(p.books.ledger.View(), time.Now(), rulesCurrentAt)
		p.reportProducer()
	}
}

func (p *poller) reportProducer() {
	through, silence := p.tracker.Freshness()
	switch silent := silence > 0; {
	case silent && !p.silent:
		p.books.Logger.Warn("the rules' tables change in MySQL, but the topic stays silent: check its producer, such as Maxwell", "complete_through", through)
	case !silent && p.silent:
		p.books.Logger.Info("the topic's producer is no longer silent")
	}
	p.silent = silence > 0
}

func (p *poller) poll(ctx context.Context, set *ruleSet, whole bool) error {
	read, isIntact := p.books.ledger.Refresh, p.tracker.Expect()
	if whole {
		read = p.books.ledger.Load
	}
	if whole && p.books.Upstream != nil {
		// Only the instance that heals lists the tables otherwise, and no message need announce a new one, or a new column.
		p.books.lister.since(ctx, time.Now(), 0)
	}
	if err := read(ctx); err != nil {
		return err
	}
	if p.lost = p.lost || !isIntact(p.books.ledger.View()); !p.lost {
		return p.merge(ctx)
	}
	const cause = "the store was put back from an older copy, or its ledger was dropped"
	p.books.Logger.Warn("the store has missed changes, so every dimension is owed a check", "cause", cause)
	err := p.books.keep(ctx, p.books.ledger.Create)
	if p.tracker.Lost(); err == nil {
		err = p.books.oweEverything(ctx, set, cause, nil)
	}
	p.onLoss()
	p.lost = err != nil
	return err
}

// merge bounds the ledger while debts cannot be paid, by putting one in the place of many.
func (p *poller) merge(ctx context.Context) error {
	type group struct {
		dimension string
		whole     bool
	}
	groups := map[group][]ledger.Debt{}
	for _, d := range p.books.ledger.View().Debts("") {
		g := group{d.Dimension, d.IsWhole()}
		if d.Prune && !d.Initial { // A snapshot under way can still pay the others.
			groups[g] = append(groups[g], d)
		}
	}
	for g, debts := range groups {
		if len(debts) <= maxDebts/20 || !g.whole && len(debts) <= maxDebts {
			continue
		}
		// The earliest stays as it is, for a check under way to pay. Joins would otherwise wait for ever.
		from := func(d ledger.Debt) time.Time { return cmp.Or(d.From, d.Through, time.Unix(0, 0).UTC()) }
		slices.SortFunc(debts, func(a, b ledger.Debt) int { return cmp.Or(from(a).Compare(from(b)), a.Since.Compare(b.Since)) })
		debts = debts[1:]
		merged, old := ledger.Recheck(g.dimension, "many causes, over a long time"), ledger.Edit{}
		merged.From = from(debts[0])
		merged.Through = slices.MaxFunc(debts, func(a, b ledger.Debt) int { return a.Through.Compare(b.Through) }).Through
		for _, d := range debts {
			old.Remove = append(old.Remove, d)
		}
		if err := p.books.write(ctx, ledger.Edit{Put: []ledger.Entry{merged}}); err != nil {
			return err
		}
		if err := p.books.write(ctx, old); err != nil {
			return err
		}
	}
	return nil
}
