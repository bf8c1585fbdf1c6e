package dimjob

import (
	"strings"
	"time"

	"github.com/dimflow/dimflow/internal/util/measure"
)

// Measure gives the stats to metrics.Job, which is the way to use it.
func (s Stats) Measure(r measure.Report) {
	reportStream(r, s)
	reportRules(r, s)
	reportHealing(r, s)
	r.Counter("store_writes_total", "Upserts and deletes that the routed changes were reduced to.", s.Store.Writes)
	r.Counter("store_failures_total", "Calls to the store that failed, in the store or in the cache's invalidation.", s.Store.Failures)
	r.Times("store_call_duration_seconds", "Time in calls to the store, with the cache's invalidation.", s.Store.Calls, s.Store.CallTime)
	r.Flag("store_failing", "1 while a failed call to the store is being retried.", s.Store.Err != nil)
}

func reportStream(r measure.Report, s Stats) {
	r.Gauge("lag_seconds", "Age of the newest change at its commit, or 0 if the source has since had no more.", s.Lag.Seconds())
	behind := r.Gauges("behind_mysql_seconds", "Time since the moment in MySQL up to which all is stored; absent unless the job reads or watches MySQL.")
	if !s.CompleteThrough.IsZero() {
		behind(s.BehindMySQL.Seconds())
	}
	r.Gauge("producer_silent_seconds", "How long the topic has failed to bring a change that MySQL made to a rule's table; 0 under 10 s.", s.ProducerSilent.Seconds())

	skipped := r.Counters("skipped_total", "Messages or binlog events that were left out on purpose.", "reason")
	skipped(float64(s.SkippedNoRule), "no_rule")
	skipped(float64(s.SkippedDatabase), "database")
	skipped(float64(s.SkippedByStep), "step")

	facts := r.Counters("facts_total", "Facts that a topic has acknowledged, replays included.", "topic")
	for topic, count := range s.Facts {
		facts(float64(count), topic)
	}
	r.Counter("fact_gaps_total", "Gaps in the stream that the job went past, whose facts are lost.", s.FactGaps)

	// A series starts at zero with its rule, so that rate() sees its first change.
	tables := map[string]bool{}
	for _, table := range s.Tables {
		tables[table] = true
	}
	for table := range s.Store.Changes {
		tables[table] = true
	}
	changes := r.Counters("changes_total", "Changes routed to a dimension table, replays included.", "table", "operation")
	for table := range tables {
		counts := s.Store.Changes[table]
		changes(float64(counts.Reads), table, "read")
		changes(float64(counts.Inserts), table, "insert")
		changes(float64(counts.Updates), table, "update")
		changes(float64(counts.Deletes), table, "delete")
		changes(float64(counts.Truncates), table, "truncate")
	}
}

func reportRules(r measure.Report, s Stats) {
	r.Gauge("tables", "Dimension tables of the rules in force.", float64(len(s.Tables)))
	r.Gauge("rules_version", "This instance's version of the rules, from 1; 0 until they are loaded.", float64(s.RulesVersion))
	age := r.Gauges("rules_age_seconds", "Time since the rules were last known to be current; absent until they are loaded.")
	if !s.RulesCurrentAt.IsZero() {
		age(max(0, time.Since(s.RulesCurrentAt).Seconds()))
	}

	bySource := map[string]float64{}
	for _, bad := range s.BadRules {
		bySource[strings.ToValidUTF8(bad.Rule.SourceTable, "\uFFFD")]++ // A bad rule may name anything.
	}
	bad := r.Gauges("bad_rules", "Rules that are in the rule table but not in force; absent if there are none.", "source_table")
	for source, count := range bySource {
		bad(count, source)
	}

	needed := r.Gauges("bootstrap_needed", "1 for a source table whose rows are owed, and that no upstream can give.", "source_table")
	for _, source := range s.NeedBootstrap {
		needed(1, source)
	}
}

func reportHealing(r measure.Report, s Stats) {
	r.Counter("healed_rows_total", "Rows that this instance has corrected from the upstream.", s.Healed)
	r.Flag("upstream_distrusted", "1 while healing waits, as the upstream lacks the stream's newest row.", s.Distrusted)
	r.Flag("upstream_unwatched", "1 while the upstream's log is not followed for DDL, TRUNCATE and cascades.", s.Unwatched != nil)

	debts, oldest := map[string]float64{}, map[string]time.Time{}
	for _, d := range s.Owed {
		if debts[d.Table]++; debts[d.Table] == 1 {
			oldest[d.Table] = d.Since
		}
	}
	owed := r.Gauges("owed_checks", "Checks against MySQL that a dimension table is owed; absent if there are none.", "table")
	age := r.Gauges("owed_age_seconds", "Age of the oldest of those.", "table")
	for table, count := range debts {
		owed(count, table)
		age(max(0, time.Since(oldest[table]).Seconds()), table)
	}

	counts := map[string]float64{}
	for _, rule := range s.Unmatched {
		counts[strings.ToValidUTF8(rule.SourceTable, "\uFFFD")]++
	}
	unmatched := r.Gauges("unmatched_rules", "Rules that take no table; absent if there are none.", "source_table")
	for source, count := range counts {
		unmatched(count, source)
	}
}
