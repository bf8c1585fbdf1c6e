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

// Config configures a [Job]. Source, Rules and Store are required, and the
// other zero values are safe. The job closes none of its parts.
type Config struct {
	// Source gives the business tables' changes. One that wraps ours must pass
	// Next's context on, and saves work if it is a [cdc.Selector] too.
	Source cdc.Source

	// Rules gives the rules, and every later change to them.
	Rules tableprocess.Feed

	// Store holds the dimension tables.
	Store dim.Store

	// Upstream goes with a Source that takes snapshots, and reads the same
	// tables: a mysqlcdc.Reader beside a mysqlcdc.Source. A backfill then also
	// removes the rows that MySQL no longer has. Without it, the job reports the
	// tables that a rule change has left in need of a bootstrap.
	Upstream dim.Upstream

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
	case c.Rules == nil:
		problem = "Rules is required"
	case c.Store == nil:
		problem = "Store is required"
	case c.Workers < 0:
		problem = "Workers is negative"
	case c.MaxRuleAge < 0:
		problem = "MaxRuleAge is negative"
	case c.FlushInterval < 0:
		problem = "FlushInterval is negative"
	case c.FlushKeys < 0:
		problem = "FlushKeys is negative"
	}
	if problem != "" {
		return c, errors.New("dimjob: Config." + problem)
	}
	c.Workers = cmp.Or(c.Workers, 1)
	c.MaxRuleAge = cmp.Or(c.MaxRuleAge, DefaultMaxRuleAge)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c, nil
}
