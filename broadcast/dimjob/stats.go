package dimjob

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Stats is a snapshot of a [Job]'s state and counters.
type Stats struct {
	// Tables are the dimension tables of the rules in force, sorted.
	Tables []string

	// RulesVersion counts this instance's versions of the rules from 1, and
	// RulesCurrentAt is when the rules were last known to be the latest.
	RulesVersion   uint64
	RulesCurrentAt time.Time

	// BadRules are in the rule table, but not in force, or have lost a column.
	BadRules []*tableprocess.RuleError

	// Unmatched are the rules that take no table of the upstream. With no upstream,
	// they are those that no change has matched, by the stream's end or in ten minutes.
	Unmatched []tableprocess.Rule

	// Owed is the work that the ledger holds for these tables, the oldest first.
	Owed []Debt

	// NeedBootstrap are the source tables, sorted, for which rows are owed that no
	// upstream can give.
	NeedBootstrap []string

	// Healed counts the rows that this instance has corrected.
	Healed int64

	// Distrusted says that healing waits, as the upstream lacks the stream's newest row.
	Distrusted bool

	// Unwatched is why the upstream's log is not followed, if it should be.
	Unwatched error

	// Store counts the routed changes by table and operation, and the store's work.
	Store dim.SinkStats

	// SkippedNoRule and SkippedDatabase count the messages, or binlog events,
	// of tables that no rule names and of databases that are not taken.
	// SkippedByStep counts the changes that Config.Step dropped.
	SkippedNoRule, SkippedDatabase, SkippedByStep int64

	// Facts counts the messages that have been acknowledged, by topic, and must not be modified.
	// FactGaps counts the gaps in the stream that the job went past, whose facts are lost.
	Facts    map[string]int64
	FactGaps int64

	// DeadLetters counts the records put in the dead letters.
	DeadLetters int64

	// Commits counts the commits, and CommittedAt is the time of the last.
	Commits     int64
	CommittedAt time.Time

	// Lag is how old the newest change was when it was committed, or zero if the
	// source has since been seen to have no more.
	Lag time.Duration

	// CompleteThrough is a time on MySQL's clock: the instance has stored all that was
	// committed before it. BehindMySQL is the time since, which is a few seconds also
	// while the database is quiet. Both are zero unless the job reads MySQL or watches it.
	CompleteThrough time.Time
	BehindMySQL     time.Duration

	// ProducerSilent is how long the topic has failed to bring a change that MySQL made
	// to a rule's table, or zero if that is under 10 s. The instance with partition 0 knows it.
	ProducerSilent time.Duration
}

// Debt is a check of a dimension against MySQL that is owed.
type Debt struct {
	Table, Cause string
	Since        time.Time
}

// Stats returns the job's counters. It is safe to call from any goroutine.
func (j *Job) Stats() Stats {
	c := j.stats
	c.mu.Lock()
	stats := c.slow
	c.mu.Unlock()
	healing := j.healing.Status()
	stats.BadRules, stats.Unmatched = slices.Concat(stats.BadRules, healing.BadRules), slices.Clone(healing.Unmatched)
	stats.Healed, stats.Distrusted, stats.Unwatched = healing.Healed, healing.Distrusted, healing.Unwatched
	if stats.CompleteThrough, stats.ProducerSilent = j.healing.Tracker.Freshness(); !stats.CompleteThrough.IsZero() {
		stats.BehindMySQL = max(0, time.Since(stats.CompleteThrough))
	}
	stats.SkippedNoRule, stats.SkippedDatabase = c.skippedNoRule.Load(), c.skippedDatabase.Load()
	stats.SkippedByStep = c.skippedByStep.Load()
	version, _ := j.rules.Load()
	if j.keeper.describe(&stats, version.Value); version.Number > 0 {
		stats.RulesVersion, stats.Tables = version.Number, slices.Sorted(maps.Keys(version.Value.tables))
		_, stats.RulesCurrentAt = j.latestRules()
		stats.Owed, stats.NeedBootstrap = j.owed(version.Value)
	}
	return stats
}

func (j *Job) owed(set *ruleSet) (owed []Debt, needBootstrap []string) {
	v := j.books.ledger.View()
	debts := v.Debts("")
	if len(debts) == 0 {
		return nil, nil
	}
	sources := ledger.Candidates(v, j.books.named, j.books.Listed())
	for _, d := range debts {
		dimension := set.Dimension(d.Dimension)
		if dimension == nil {
			continue
		}
		healable := false
		for _, rule := range dimension.Rules {
			if len(set.Feeders(rule, sources)) > 0 {
				healable = true
			} else if lacksRows(v, d, rule) {
				needBootstrap = append(needBootstrap, rule.SourceTable)
			}
		}
		if healable || !d.Initial {
			owed = append(owed, Debt{Table: d.Dimension, Cause: d.Cause, Since: d.Since})
		}
	}
	slices.SortStableFunc(owed, func(a, b Debt) int { return a.Since.Compare(b.Since) })
	slices.Sort(needBootstrap)
	return owed, slices.Compact(needBootstrap)
}

// lacksRows reports whether a bootstrap of a rule's table would pay some of a debt.
func lacksRows(v *ledger.View, d ledger.Debt, rule tableprocess.Rule) bool {
	if !d.Fill || d.Initial || !d.IsWhole() || d.Rule != "" && d.Rule != rule.Source() {
		return false
	}
	feeders := slices.DeleteFunc(v.Feeders(d.Dimension), func(f ledger.Feeder) bool { return f.Rule != rule.Source() })
	d.Prune = false
	return len(feeders) == 0 && d.Feeder == "" || len(d.Awaits(feeders)) > 0
}

type counters struct {
	running, rulesFixed, ended                    atomic.Bool
	skippedNoRule, skippedDatabase, skippedByStep atomic.Int64

	began time.Time

	mu   sync.Mutex
	slow Stats // the fields that change at most once a batch; their slices are replaced, never modified

	replaced    map[string]int64 // updates that the source left out, by dimension
	uncommitted atomic.Int64     // of those, since the last commit
}

func (c *counters) update(change func(*Stats)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.slow)
}

func (c *counters) committed(commit cdc.Commit) {
	c.update(func(s *Stats) {
		s.Commits++
		s.CommittedAt = time.Now()
		s.DeadLetters += int64(commit.DeadLetters)
		if !commit.Newest.IsZero() {
			s.Lag = max(0, time.Since(commit.Newest))
		}
	})
}

// countReplaced counts updates that later ones made needless, as if they had come and been merged.
func (c *counters) countReplaced(set *ruleSet, table *cdc.Table, updates int) {
	c.uncommitted.Add(int64(updates))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.replaced == nil {
		c.replaced = map[string]int64{}
	}
	for _, rule := range set.Rules(table.Database, table.Name) {
		c.replaced[rule.SinkTable] += int64(updates)
	}
}

func (c *counters) addReplaced(stats *dim.SinkStats) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for dimension, updates := range c.replaced {
		if counts, written := stats.Changes[dimension]; written {
			counts.Updates += updates
			stats.Changes[dimension] = counts
		}
	}
}

// wants is a [cdc.Selection.Tables] that counts what it leaves out.
func (c *counters) wants(set *ruleSet, database, table string) bool {
	switch {
	case len(set.config.Facts)+len(set.config.RefusedFacts) > 0 && set.WantsFacts(database, table):
		return true
	case set.Wants(database, table):
		return true
	case set.Names(table):
		c.skippedDatabase.Add(1)
	default:
		c.skippedNoRule.Add(1)
	}
	return false
}

func (c *counters) caughtUp(at time.Time) {
	if !at.IsZero() {
		c.update(func(s *Stats) { s.Lag = 0 })
	}
}

func (c *counters) setBadRules(bad []*tableprocess.RuleError) {
	c.update(func(s *Stats) { s.BadRules = bad })
}
