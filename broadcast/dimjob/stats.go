package dimjob

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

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

	// BadRules are in the rule table, but not in force.
	BadRules []*tableprocess.RuleError

	// NeedBootstrap are the source tables whose rules have asked for more since
	// the last bootstrap that this instance saw, sorted.
	NeedBootstrap []string

	// Store counts the routed changes by table and operation, and the store's work.
	Store dim.SinkStats

	// SkippedNoRule and SkippedDatabase count the messages, or binlog events,
	// of tables that no rule names and of databases that are not taken.
	// SkippedByStep counts the changes that Config.Step dropped.
	SkippedNoRule, SkippedDatabase, SkippedByStep int64

	// DeadLetters counts the records put in the dead letters.
	DeadLetters int64

	// Commits counts the commits, and CommittedAt is the time of the last.
	Commits     int64
	CommittedAt time.Time

	// Lag is how old the newest change was when it was committed, or zero if the
	// source has since been seen to have no more.
	Lag time.Duration
}

// Stats returns the job's counters. It is safe to call from any goroutine.
func (j *Job) Stats() Stats {
	c := j.stats
	c.mu.Lock()
	stats := c.slow
	c.mu.Unlock()
	stats.BadRules, stats.NeedBootstrap = slices.Clone(stats.BadRules), slices.Clone(stats.NeedBootstrap)
	stats.Store = j.sink.Stats()
	stats.SkippedNoRule, stats.SkippedDatabase = c.skippedNoRule.Load(), c.skippedDatabase.Load()
	stats.SkippedByStep = c.skippedByStep.Load()
	if version, ready := j.rules.Load(); version.Number > 0 {
		stats.RulesVersion, stats.RulesCurrentAt = version.Number, version.CurrentAt
		if ready && c.rulesFixed.Load() {
			stats.RulesCurrentAt = time.Now()
		}
		stats.Tables = slices.Sorted(maps.Keys(version.Value.tables))
	}
	return stats
}

func (j *Job) committed(commit cdc.Commit) {
	j.stats.committed(commit)
	if j.config.OnCommit != nil {
		j.config.OnCommit(commit)
	}
}

type counters struct {
	running, rulesFixed                           atomic.Bool
	skippedNoRule, skippedDatabase, skippedByStep atomic.Int64

	mu   sync.Mutex
	slow Stats // the fields that change at most once a batch; their slices are replaced, never modified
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

// wants is a [cdc.Selection.Tables] that counts what it leaves out.
func (c *counters) wants(set *ruleSet, database, table string) bool {
	switch {
	case !set.Names(table):
		c.skippedNoRule.Add(1)
	case !set.Wants(database, table):
		c.skippedDatabase.Add(1)
	default:
		return true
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

func (c *counters) addNeedBootstrap(tables []string) {
	c.update(func(s *Stats) {
		s.NeedBootstrap = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.NeedBootstrap, tables))))
	})
}

func (c *counters) bootstrapped(table string) {
	c.update(func(s *Stats) {
		s.NeedBootstrap = slices.DeleteFunc(slices.Clone(s.NeedBootstrap), func(name string) bool { return name == table })
	})
}
