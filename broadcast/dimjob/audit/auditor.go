package audit

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/util/pause"
)

// Cache is what an [Auditor] needs of a cache. A dimcache.Cache is one.
type Cache interface {
	// Walk calls visit with all of a table's entries, a page at a time.
	Walk(ctx context.Context, table string, visit func([]dim.CacheEntry) error) error

	// Reread returns what the cache now holds in the places of these entries.
	// The place of one with no Redis key is that of its row's key.
	Reread(ctx context.Context, table string, entries []dim.CacheEntry) ([]dim.CacheEntry, error)

	// Evict deletes entries.
	Evict(ctx context.Context, entries []dim.CacheEntry) error
}

// Config configures an [Auditor]. Store is required, and the other zero values
// are safe. The auditor closes none of its parts.
type Config struct {
	// Rules are the job's rules, good and bad.
	Rules []tableprocess.Rule

	// Facts are the job's fact rules, good and bad. Only Plan looks at them.
	Facts []tableprocess.FactRule

	// Store holds the dimension tables. If there is a cache, Repair and Replay
	// need it wrapped in a dimcache.Invalidator, as the job does.
	Store dim.Store

	// Upstream reads MySQL. Only Plan and Status can do without it.
	Upstream dim.Upstream

	// Cache, if not nil, is compared with the store.
	Cache Cache

	// Routing, KeepDeleted and Step are as in the job's own configuration. Step
	// sees each row several times, and must leave its key as it is.
	Routing     tableprocess.Routing
	KeepDeleted bool
	Step        tableprocess.Step

	// Grace is how long a difference must stay just as it is to be reported. Set
	// it above the job's lag. The default is 10 s.
	Grace time.Duration

	// Rate is the most rows and cache entries that are looked at in a second,
	// rechecks included. The default is 20,000.
	Rate int

	// Retry says how to ride out an outage of any of the three.
	Retry cdc.RetryPolicy

	// Logger is told of retries. Nil is silent.
	Logger *slog.Logger
}

const (
	maxPage = 1000

	// maxSuspects bounds the keys that wait for another look. Past it, reading waits.
	maxSuspects = 100_000
)

// Auditor checks dimension tables against their rules and their sources. It is
// safe for concurrent use.
type Auditor struct {
	config      Config
	good        []tableprocess.Rule
	bad         []*tableprocess.RuleError
	sides       *reconcile.Sides
	ledger      *ledger.Ledger
	router      *tableprocess.Router // knows nothing of the store's columns
	limiter     *rate.Limiter
	page        int
	maxSuspects int
	stats       counters
}

// New returns an auditor. It does no I/O.
func New(config Config) (*Auditor, error) {
	switch {
	case config.Store == nil:
		return nil, errors.New("audit: Config.Store is required")
	case config.Grace < 0:
		return nil, errors.New("audit: Config.Grace is negative")
	case config.Rate < 0:
		return nil, errors.New("audit: Config.Rate is negative")
	}
	config.Grace = cmp.Or(config.Grace, 10*time.Second)
	config.Rate = cmp.Or(config.Rate, 20_000)
	a := &Auditor{config: config, page: min(maxPage, config.Rate), maxSuspects: maxSuspects}
	a.limiter = rate.NewLimiter(rate.Limit(config.Rate), a.page)
	a.good, a.bad = config.Routing.Validate(config.Rules)
	a.sides = &reconcile.Sides{Store: config.Store, Upstream: config.Upstream, KeepDeleted: config.KeepDeleted, Retry: config.Retry, Logger: config.Logger}
	a.ledger, a.router = ledger.New(config.Store), a.compile(nil, nil)
	return a, nil
}

// compile returns the job's pipeline, for a store that has these tables.
func (a *Auditor) compile(stored []dim.Table, sources []*cdc.Table) *tableprocess.Router {
	router, _ := tableprocess.NewRouter(tableprocess.RouterConfig{ // Good rules cannot fail.
		Routing: a.config.Routing, Rules: a.good, Refused: a.bad, Stored: stored, Sources: sources, Step: a.config.Step,
	})
	return router
}

// pace waits for the right to look at up to a page of rows.
func (a *Auditor) pace(ctx context.Context, rows int) error {
	return pause.For(ctx, a.limiter.ReserveN(time.Now(), rows).Delay())
}
