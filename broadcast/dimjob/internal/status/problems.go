package status

import (
	"fmt"
	"slices"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
)

// No message here quotes a server's error, as those hold addresses. The log has them.

// The stages of the flow, in its order.
const (
	stageMySQL  = "MySQL"
	stageStream = "Stream"
	stageJob    = "Job"
	stageStore  = "Store"
	stageCache  = "Cache"
)

// stages says where in the flow each kind of problem is. Any other kind is the job's.
var stages = map[string]string{
	"upstream_distrusted": stageMySQL, "upstream_unwatched": stageMySQL,
	"producer_silent": stageStream, "source_down": stageStream,
	"store_down": stageStore, "store_failing": stageStore, "cache_down": stageCache,
}

// StopsChanges reports whether a problem keeps every change from the store, or holds it up.
func StopsChanges(p ledger.Problem) bool {
	return !slices.Contains([]string{"no_job", "dead_letters", "upstream_distrusted", "upstream_unwatched"}, p.Kind)
}

func problem(kind, message, remedy string) ledger.Problem {
	return ledger.Problem{Kind: kind, Message: message, Remedy: remedy}
}

func noJob() ledger.Problem {
	return problem("no_job", "No job has reported to this store.", "Check the store's address. If dimsink was started, its log says what it waits for, or why it exited.")
}

func jobStopped(ago time.Duration) ledger.Problem {
	return problem("job_stopped", "The job stopped "+span(ago)+" ago.", "Read its last message, and start it again.")
}

func jobSilent(ago time.Duration) ledger.Problem {
	return problem("job_silent", "The job has not reported for "+span(ago)+": it was killed, or cannot reach the store.", "See whether it runs, and read its log.")
}

func partsUnread(unread, total int) ledger.Problem {
	return problem("partitions_unread", fmt.Sprintf("No running instance reads %d of the %d partitions.", unread, total),
		"An instance has died or lost the store. Kafka moves its partitions after the session timeout.")
}

func deadLetters(count int64) ledger.Problem {
	return problem("dead_letters", plural(count, "record")+" went to the dead letters.", "Remove the cause that they give, and run dimctl replay or dimctl verify -repair.")
}

// Starting is for an instance that has not read its first batch.
func Starting() ledger.Problem {
	return problem("job_starting", "This instance has read nothing yet: it is waiting for its rules, the store or its source.", "The log says which.")
}

// StoreDown is for a store whose ledger cannot be read or written.
func StoreDown() ledger.Problem {
	return problem("store_down", "The store does not answer.", "Restore it. The job resumes by itself, and loses nothing.")
}

// StoreFailing is for a store that answers, but fails the writes of rows.
func StoreFailing() ledger.Problem {
	return problem("store_failing", "Writes to the store are failing.", "The job's log has the error. The job keeps trying, and loses nothing.")
}

// CacheDown is for a Redis that takes no invalidations.
func CacheDown() ledger.Problem {
	return problem("cache_down", "Redis does not answer, or refuses writes, so the job cannot go past its next change.", "Restore it. The job resumes by itself, and loses nothing.")
}

// SourceDown is for a job that commits nothing, though the store, the cache and the rules are well.
func SourceDown(source string, sendsFacts bool) ledger.Problem {
	server := "Kafka"
	if source == "binlog" && sendsFacts {
		server = "MySQL or Kafka"
	} else if source == "binlog" {
		server = "MySQL"
	}
	return problem("source_down", "The job has stopped committing, and most likely "+server+" does not answer.", "Its log has the error. The job resumes by itself.")
}

// ProducerSilent is for changes that MySQL has, and the topic does not get.
func ProducerSilent() ledger.Problem {
	return problem("producer_silent", "MySQL has changes that have not reached the topic: Maxwell, or whatever feeds the topic, has stopped.",
		"Start the producer again.")
}

// Behind is for a job that works, but lags.
func Behind() ledger.Problem {
	return problem("behind", "The store has been over a minute behind MySQL for ten minutes.", "If the store is the limit, raise -store-writers. Otherwise add an instance.")
}

// RulesOld is for a job that is paused.
func RulesOld() ledger.Problem {
	return problem("rules_old", "The job is paused, as it cannot tell that its rules are current.",
		"Restore the rules' MySQL, see that the rule table is not empty, or see what holds up a DDL statement.")
}

// BadRule is for a rule that is not in force, or has lost a column.
func BadRule(bad *tableprocess.RuleError) ledger.Problem {
	p := problem("bad_rule", fmt.Sprintf("The rule for %q is bad: %.500s.", bad.Rule.SourceTable, bad.Err), "Correct the rule, or give the job what it lacks. The table then heals.")
	p.Table = bad.Rule.SinkTable
	return p
}

// Unmatched is for a rule that takes no table of the upstream.
func Unmatched(rule tableprocess.Rule) ledger.Problem {
	p := problem("unmatched_rule", fmt.Sprintf("The rule for %q matches no table in MySQL.", rule.SourceTable), "Correct its source_table, -database or the grants.")
	p.Table = rule.SinkTable
	return p
}

// Unpaid is for work that has been owed for long, or that the job cannot do.
func Unpaid(table string, hasUpstream bool) ledger.Problem {
	p := problem("work_owed", table+" is owed a check against MySQL, and the job has no upstream to make it.", "Give the job -upstream, or run dimctl verify -repair.")
	if p.Table = table; hasUpstream {
		p.Message, p.Remedy = table+" has been owed a check against MySQL for over an hour.", "The log says what it waits for. For a large table, raise -heal-rate."
	}
	return p
}

// Distrusted is for an upstream that lacks the stream's newest row.
func Distrusted() ledger.Problem {
	return problem("upstream_distrusted", "Healing waits, as the upstream lacks the stream's newest row.",
		"Point -upstream at the database that the producer reads, or see why the replica or the producer is behind.")
}

// Unwatched is for an upstream whose binlog cannot be followed.
func Unwatched() ledger.Problem {
	return problem("upstream_unwatched", "The upstream's binlog is not followed, so DDL, cascades and a dead producer are not seen.",
		"Restore MySQL, or give its account the grants that the log names.")
}
