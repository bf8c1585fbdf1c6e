package dimjob

import (
	"cmp"
	"errors"
	"log/slog"
	"time"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// DefaultMaxRuleAge is the default of [Config.MaxRuleAge].
const DefaultMaxRuleAge = 15 * time.Second

// DefaultHealRate is the default of [Config.HealRate].
const DefaultHealRate = 50_000

// Config configures a [Job]. Source, Rules and Store are required, except as Facts
// says, and the other zero values are safe. The job closes none of its parts.
type Config struct {
	// Source gives the business tables' changes. One that wraps ours must pass
	// Next's context on, and saves work if it is a [cdc.Selector] too.
	Source cdc.Source

	// Rules gives the rules, and every later change to them.
	Rules tableprocess.Feed

	// Store holds the dimension tables, and the job's ledger.
	Store dim.Store

	// Facts takes the messages of the fact rules, which are left out if it is nil. A job
	// with only fact rules needs no Store, and with FactRules no Rules. Source must keep
	// its position, or what happens while the job is down is never sent.
	Facts FactSink

	// FactRules gives more fact rules, beside those of Rules: see [tableprocess.AsFacts].
	FactRules tableprocess.Feed

	// Upstream reads the tables that Source has the changes of, as they are now: a
	// mysqlcdc.Reader. The job heals its dimensions from it. Without it, that work
	// stays owed (see [Stats.Owed]), and a gap in the stream stops the job.
	Upstream dim.Upstream

	// Watcher follows the upstream's log for what a topic or a file leaves out: DDL,
	// TRUNCATE and cascades. The default is Upstream, so set it if that is wrapped.
	// A job that needs one and has none says so, in its log and in [Stats.Unwatched].
	Watcher dim.Watcher

	// HealRate is the most rows that healing compares in a second. The default is [DefaultHealRate].
	HealRate int

	// DeadLetters takes the records that cannot be read or stored, and those of
	// a table whose rule is bad from the start. Without it, either stops the job.
	DeadLetters cdc.DeadLetters

	// Routing picks the source databases, and says how to treat absent columns.
	Routing tableprocess.Routing

	// KeepDeleted leaves deleted rows in the store, so that late facts still join.
	KeepDeleted bool

	// Step, if not nil, sees each row change between routing and the store. With
	// an Upstream it must leave the key as it is.
	Step tableprocess.Step

	// Version names whatever else shapes the rows, such as the Step's code. When it
	// differs from the one that wrote a dimension, the dimension is healed.
	Version string

	// Workers is how many goroutines route a batch and call Step, in order for
	// each key. The default, 1, is enough unless Step is slow.
	Workers int

	// MaxRuleAge pauses the job while its rules were last known to be current
	// longer ago than this, as it might skip a new table's rows and commit past
	// them. The default is [DefaultMaxRuleAge].
	MaxRuleAge time.Duration

	// FlushInterval is the longest that a backlog defers a flush and a commit.
	// The default is 1 s. An idle stream is flushed at once.
	FlushInterval time.Duration

	// FlushKeys is how many distinct keys end a flush early. The default is 10,000.
	FlushKeys int

	// Retry says how to ride out an outage of the store or the upstream.
	Retry cdc.RetryPolicy

	// OnCommit, if not nil, is told of each commit, on Run's goroutine.
	OnCommit func(cdc.Commit)

	// Logger is told of each rule change, bad rule and backfill. Nil is silent.
	Logger *slog.Logger
}

func (c Config) withDefaults() (Config, error) {
	var problem string
	switch {
	case c.Source == nil:
		problem = "Source is required"
	case c.Rules == nil && (c.Facts == nil || c.FactRules == nil):
		problem = "Rules is required"
	case c.Store == nil && c.Facts == nil:
		problem = "Store is required"
	case c.Workers < 0:
		problem = "Workers is negative"
	case c.MaxRuleAge < 0:
		problem = "MaxRuleAge is negative"
	case c.FlushInterval < 0:
		problem = "FlushInterval is negative"
	case c.HealRate < 0:
		problem = "HealRate is negative"
	case c.Watcher != nil && c.Upstream == nil:
		problem = "Watcher needs an Upstream"
	case c.FlushKeys < 0:
		problem = "FlushKeys is negative"
	}
	if problem != "" {
		return c, errors.New("dimjob: Config." + problem)
	}
	if c.Watcher == nil {
		c.Watcher, _ = c.Upstream.(dim.Watcher)
	}
	c.HealRate = cmp.Or(c.HealRate, DefaultHealRate)
	c.Workers = cmp.Or(c.Workers, 1)
	c.MaxRuleAge = cmp.Or(c.MaxRuleAge, DefaultMaxRuleAge)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c, nil
}
