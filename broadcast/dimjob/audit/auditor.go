package audit

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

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
	Reread(ctx context.Context, table string, entries []dim.CacheEntry) ([]dim.CacheEntry, error)

	// Evict deletes entries.
	Evict(ctx context.Context, entries []dim.CacheEntry) error
}

// Config configures an [Auditor]. Store is required, and the other zero values
// are safe. The auditor closes none of its parts.
type Config struct {
	// Rules are the job's rules, good and bad.
	Rules []tableprocess.Rule

	// Store holds the dimension tables. If there is a cache, Repair and Replay
	// need it wrapped in a dimcache.Invalidator, as the job does.
	Store dim.Store

	// Upstream reads MySQL. Only Plan can do without it.
	Upstream dim.Upstream

	// Cache, if not nil, is compared with the store.
	Cache Cache

	// Routing, KeepDeleted and Step are as in the job's own configuration. Step
	// sees each row as a [cdc.OpRead], several times, and must leave its key as it
	// is. A row that it drops is neither checked nor repaired.
	Routing     tableprocess.Routing
	KeepDeleted bool
	Step        func(ctx context.Context, c *cdc.Change) (keep bool, err error)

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
	a.good, a.bad = tableprocess.Validate(config.Rules)
	var err error
	a.router, err = tableprocess.NewRouter(tableprocess.RouterConfig{Routing: config.Routing, Rules: a.good, Refused: a.bad})
	if err != nil {
		return nil, err
	}
	return a, nil
}

func (a *Auditor) retry(ctx context.Context, what string, attempt func() error) error {
	return a.config.Retry.Do(ctx, a.config.Logger, what, attempt)
}

// pace waits for the right to look at up to a page of rows.
func (a *Auditor) pace(ctx context.Context, rows int) error {
	return pause.For(ctx, a.limiter.ReserveN(time.Now(), rows).Delay())
}

func (a *Auditor) sourceTables(ctx context.Context) (tables []*cdc.Table, err error) {
	if a.config.Upstream == nil {
		return nil, errors.New("audit: Config.Upstream is required, except by Plan")
	}
	err = a.retry(ctx, "list the source tables", func() (err error) {
		tables, err = a.config.Upstream.Tables(ctx)
		return err
	})
	return tables, err
}

// describe returns the zero Table if the store has none of that name.
func (a *Auditor) describe(ctx context.Context, name string) (stored dim.Table, err error) {
	err = a.retry(ctx, "describe "+name, func() (err error) {
		stored, err = a.config.Store.Describe(ctx, name)
		return err
	})
	if errors.Is(err, dim.ErrNoTable) {
		return dim.Table{}, nil
	}
	return stored, err
}
