package dimcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/util/pause"
)

var errClosed = errors.New("the cache is closed")

// Cache looks up dimension rows in Redis and, on a miss, in a store. It is safe
// for concurrent use, and concurrent lookups share round trips and queries.
// Names of tables and columns are taken in any letter case, and values match
// byte for byte.
//
// A lookup fails only if the store must be asked and fails, or its context
// ends. cdc.IsRetryable says whether another attempt can help.
type Cache struct {
	*core
	direct bool      // lookups skip Redis
	since  time.Time // they skip the in-process rows that were read before it
}

// core is what a Cache shares with its Direct view.
type core struct {
	store     dim.Finder
	redis     *server // nil if there is none
	config    Config
	templates *templates
	tasks     *tasks

	identity atomic.Pointer[string] // the store's, from the first lookup on
	lives    *lifeWatch

	ownsClient bool
	local      *localTier // nil if off

	tablesMu sync.Mutex                             // held to replace tables
	tables   atomic.Pointer[map[string]*tableState] // under each spelling that callers use

	loadSlots   chan struct{}
	describing  chan struct{} // a lock, so that a herd at the start describes its table once
	reads       *batcher[string, string]
	sharedLoads sync.Map // lease token to *sharedLoad

	redisDown   atomic.Bool
	lastWarning atomic.Int64

	hits, misses, garbled, storeQueries, storeErrors, redisErrors atomic.Int64
}

// New returns a cache of the store's tables. With a nil client, every lookup
// reads the store. It does no I/O. The caller still owns the store and the
// client, which must read from primaries, and closes them after the Cache.
func New(store dim.Finder, client rueidis.Client, config Config) (*Cache, error) {
	if config.LocalBytes > 0 {
		return nil, errors.New("dimcache: Config: LocalBytes needs a client that reports invalidations; use Dial in place of New")
	}
	c, err := newCore(store, config)
	if err != nil {
		return nil, err
	}
	if client != nil {
		c.expectRedis()
		c.redis.attach(client)
	}
	return &Cache{core: c, direct: client == nil}, nil
}

// Dial is [New] with a client of its own, which it connects now and closes with
// the Cache. If Redis is down, lookups read the store until it answers.
// For Config.LocalBytes it sets the option's fields on client-side caching, and
// overrides DisableAutoPipelining.
func Dial(store dim.Finder, option rueidis.ClientOption, config Config) (*Cache, error) {
	c, err := newCore(store, config)
	if err != nil {
		return nil, err
	}
	if option.ReplicaOnly || option.SendToReplicas != nil {
		return nil, errors.New("dimcache: a replica can serve a stale row; unset ReplicaOnly and SendToReplicas")
	}
	if option.DisableCache = config.LocalBytes == 0; !option.DisableCache {
		c.local = newLocalTier(config.LocalBytes)
		// With no options, Redis tracks every key that is read.
		option.ClientTrackingOptions, option.OnInvalidations = []string{}, c.local.onInvalidations
		// Without pipelining, nothing reads an idle connection, and so its reports.
		option.DisableAutoPipelining = false
	}
	// By default rueidis stays with the old primary for good if it misses Sentinel's one message.
	option.Sentinel.TopologyRefreshInterval = cmp.Or(option.Sentinel.TopologyRefreshInterval, 5*time.Second)
	c.expectRedis()
	c.ownsClient = true
	if err := c.connect(option); isOutage(err) {
		c.redisDown.Store(true)
		c.redisFailed(redisError(err))
		c.tasks.start(func() { c.connectLater(option) })
	} else if err != nil {
		_ = (&Cache{core: c}).Close()
		return nil, fmt.Errorf("dimcache: connect: %w", redisError(err))
	}
	return &Cache{core: c}, nil
}

func (c *core) connect(option rueidis.ClientOption) error {
	client, err := rueidis.NewClient(option)
	if err == nil {
		c.redis.attach(client)
	}
	return err
}

// connectLater is needed because rueidis makes no client until a server has told it whether it is a cluster.
func (c *core) connectLater(option rueidis.ClientOption) {
	for pause.For(c.tasks.ctx, probeInterval) == nil {
		err := c.connect(option)
		if err == nil {
			c.probe([]string{cleanLifePrefix}) // Any key will do.
			return
		}
		c.redisFailed(redisError(err))
	}
}

func (c *core) expectRedis() {
	c.redis = &server{timeout: c.config.RedisTimeout}
	c.lives = newLifeWatch(c.redis, c.config.Logger, c.dropLocal)
}

func newCore(store dim.Finder, config Config) (*core, error) {
	if store == nil {
		return nil, errors.New("dimcache: a Cache needs a store or a Loader")
	}
	config, configErr := config.withDefaults()
	templates, err := newTemplates(store, config.KeyLayout)
	if err = cmp.Or(err, configErr); err != nil {
		return nil, fmt.Errorf("dimcache: Config: %w", err)
	}
	c := &core{store: store, config: config, templates: templates, tasks: newTasks()}
	c.loadSlots, c.describing = make(chan struct{}, config.MaxLoads), make(chan struct{}, 1)
	c.tables.Store(&map[string]*tableState{})
	c.reads = &batcher[string, string]{tasks: c.tasks, slots: make(chan struct{}, concurrentReads), do: c.readRedis}
	return c, nil
}

// Direct returns a view of c whose lookups read the store, and neither read nor
// fill Redis. It shares c's limits and counts. Closing either closes both.
func (c *Cache) Direct() *Cache { return &Cache{core: c.core, direct: true} }

// Describe returns a table's columns and key, as the store has them now.
func (c *Cache) Describe(ctx context.Context, table string) (dim.Table, error) {
	ctx, cancel := context.WithTimeout(ctx, c.config.LoadTimeout)
	defer cancel()
	described, err := c.store.Describe(ctx, strings.ToUpper(table))
	return described, failure("describe", table, c.tasks.explain(ctx, c.config.LoadTimeout, err))
}

// Invalidate drops what is cached of one row, and the table's index entries.
// Call it after the store has committed a change that no [Invalidator] saw.
func (c *Cache) Invalidate(ctx context.Context, table string, key ...string) error {
	if c.redis == nil {
		return nil
	}
	t, err := c.tableWithKeys(ctx, table, key)
	if err == nil {
		stale := staleKeys{plain: []string{publicationPrefix + t.prefix}}
		stale.addRow(t.forms, key)
		if err = c.redis.delete(ctx, stale); c.local != nil {
			c.local.drop(t.forms[0].key(key))
		}
	}
	return failure("invalidate a row of", table, err)
}

// InvalidateTable drops all that is cached of a table. It scans Redis's keys
// twice, so it takes time in proportion to all that Redis holds.
func (c *Cache) InvalidateTable(ctx context.Context, table string) error {
	if c.redis == nil {
		return nil
	}
	defer c.dropLocal()
	prefixes, err := c.templates.prefixes(ctx, table)
	if err == nil {
		err = c.redis.clearTables(ctx, prefixes...)
	}
	return failure("invalidate", table, err)
}

func failure(action, table string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("dimcache: %s %s: %w", action, table, err)
}

// Close cancels the loads under way and waits for them. Later lookups fail.
func (c *Cache) Close() error {
	c.tasks.close()
	if c.ownsClient && c.redis.attached.Load() {
		c.redis.client.Close()
	}
	return nil
}
