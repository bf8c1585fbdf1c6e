package dimjob

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
)

// factRules decides which fact rules are in force, for the rules' follower.
type factRules struct {
	*Config
	started bool
	given   []tableprocess.FactRule // by the feeds, good or bad
	leftOut []tableprocess.FactRule // as the job has no sink for them
	inForce []tableprocess.FactRule
	bad     []*tableprocess.RuleError
	refused []*tableprocess.RuleError // bad ever since the start

	standIns map[string][]tableprocess.FactRule // for each bad rule, by its text, the old ones that stay in force
}

func (f *factRules) differ(given []tableprocess.FactRule) bool {
	return !slices.EqualFunc(given, f.given, tableprocess.FactRule.Equal)
}

// settle puts the good rules in force, and keeps the last good version of a bad one. No
// backfill can bring a fact that was passed over, so a rule that is bad at the start
// stops the job, unless there are dead letters.
func (f *factRules) settle(given []tableprocess.FactRule, reach *ledger.Reach) (err error) {
	was, wasRefused, stoodIn, starting := f.inForce, bySource(rulesOf(f.refused)), f.standIns, !f.started
	var good, broken []tableprocess.FactRule
	f.given, f.bad, f.refused, f.standIns, f.started = given, nil, nil, map[string][]tableprocess.FactRule{}, true
	for _, rule := range given {
		if bad := f.Routing.CheckFact(rule, reach.FactSources(f.Routing, rule)); bad != nil {
			f.bad, broken = append(f.bad, bad), append(broken, rule)
		} else {
			good = append(good, rule)
		}
	}
	f.inForce = slices.Clip(good)
	for i, bad := range f.bad {
		// A rule that was bad already is no edit of one that has been deleted since.
		candidates, wasBad := stoodIn[broken[i].String()]
		if !wasBad {
			candidates = was
		}
		old, outcome := lastGood(broken[i], candidates, good), "its facts are not sent"
		switch f.standIns[broken[i].String()] = old; {
		case starting && f.DeadLetters == nil:
			err = errors.Join(err, bad)
			continue
		case starting || wasRefused[bad.Rule.Source()] != nil:
			f.refused, outcome = append(f.refused, bad), "its table's records go to the dead letters"
		case len(old) > 0:
			f.inForce, outcome = append(f.inForce, old...), "its last good version stays in force"
		}
		f.Logger.Error("bad fact rule: "+outcome, "source_table", bad.Rule.SourceTable, "error", bad.Err)
	}
	return err
}

// lastGood returns the old rules that a bad one may be an edit of: its table's,
// which no good rule has replaced. Those for its own topic are the likeliest.
func lastGood(bad tableprocess.FactRule, old, good []tableprocess.FactRule) []tableprocess.FactRule {
	old = slices.DeleteFunc(slices.Clone(old), func(o tableprocess.FactRule) bool {
		return o.Rule.Source() != bad.Rule.Source() || slices.ContainsFunc(good, func(g tableprocess.FactRule) bool {
			return g.Rule.Source() == o.Rule.Source() && g.Operation == o.Operation && g.Rule.SinkTable == o.Rule.SinkTable
		})
	})
	if same := slices.DeleteFunc(slices.Clone(old), func(o tableprocess.FactRule) bool { return o.Rule.SinkTable != bad.Rule.SinkTable }); len(same) > 0 {
		return same
	}
	return old
}

func (f *factRules) nameLeftOut(given []tableprocess.FactRule) {
	for _, rule := range given {
		if !slices.ContainsFunc(f.leftOut, rule.Equal) {
			f.Logger.Warn("a fact rule is left out, as the job has nowhere to send facts: give -facts, or set Config.Facts", "rule", rule.String())
		}
	}
	f.leftOut = given
}

// bothFeeds is the rules and the fact rules as one feed. It is as current as the older of the
// two, and has no rules while either has none, as that one is then probably being reloaded.
type bothFeeds struct {
	news   chan feedNews
	latest [2]feedNews
}

type feedNews struct {
	tableprocess.Update
	from         int
	given, ended bool
	err          error
}

func (n *feedNews) isEmpty() bool { return len(n.Rules)+len(n.Facts) == 0 }

// read passes on a feed's updates until it or ctx ends.
func (b *bothFeeds) read(ctx context.Context, from int, feed tableprocess.Feed) {
	for news := (feedNews{from: from}); news.err == nil; {
		news.Update, news.err = feed.Next(ctx)
		select {
		case b.news <- news:
		case <-ctx.Done():
			return
		}
	}
}

func (b *bothFeeds) Next(ctx context.Context) (tableprocess.Update, error) {
	for changed := false; ; {
		var news feedNews
		select {
		case news = <-b.news:
		case <-ctx.Done():
			return tableprocess.Update{}, ctx.Err()
		}
		switch last := &b.latest[news.from]; {
		case news.err == io.EOF: //nolint:errorlint // A wrapped EOF is a broken connection.
			if last.ended = true; last.isEmpty() {
				return tableprocess.Update{}, errors.New([]string{"the rule table", "the table of fact rules"}[news.from] + " holds no rules: add one, or leave it out")
			}
		case news.err != nil:
			return tableprocess.Update{}, news.err
		default:
			last.Update, last.given, changed = news.Update, true, changed || news.Changed
		}
		if b.latest[0].ended && b.latest[1].ended {
			return tableprocess.Update{}, io.EOF
		} else if b.latest[0].given && b.latest[1].given {
			return b.merged(changed), nil
		}
	}
}

func (b *bothFeeds) merged(changed bool) tableprocess.Update {
	all := tableprocess.Update{Changed: changed, CurrentAt: time.Now()}
	for _, last := range b.latest {
		if last.isEmpty() {
			return tableprocess.Update{Changed: changed}
		}
		if all.Rules, all.Facts = append(all.Rules, last.Rules...), append(all.Facts, last.Facts...); !last.ended && last.CurrentAt.Before(all.CurrentAt) {
			all.CurrentAt = last.CurrentAt
		}
	}
	return all
}

// feed returns the job's feeds as one, and has start run what reads them.
func (c *Config) feed(ctx context.Context, start func(func())) tableprocess.Feed {
	if c.Rules == nil || c.FactRules == nil {
		return cmp.Or(c.Rules, c.FactRules)
	}
	both := &bothFeeds{news: make(chan feedNews)}
	start(func() { both.read(ctx, 0, c.Rules) })
	start(func() { both.read(ctx, 1, c.FactRules) })
	return both
}
