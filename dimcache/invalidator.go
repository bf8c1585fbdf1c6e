package dimcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/dimflow/dimflow/cdc/dim"
)

// InvalidatorConfig configures an [Invalidator]. The zero value suits the Java
// job's keys.
type InvalidatorConfig struct {
	// KeyLayout is the form of the keys. The default is that of the store's Java job.
	KeyLayout KeyLayout

	// Indexes are the lookups by other columns than the key that may be cached.
	// Go readers learn of them through Redis. Java's keys on these columns are
	// cleared under a row's old and new values, which costs a read of the store
	// before each Apply to the table. The default is none.
	Indexes Indexes

	// NoJavaReaders says that only this package reads the cache, which saves
	// that read, and the keys in Java's other spelling. The default is false.
	NoJavaReaders bool

	// SecondDelete is how long after a write Java's entries are deleted again.
	// Java readers fill without a lease, so one may cache an older row just after
	// the first delete. Set it above their longest lookup. It never holds up a
	// write. The default is 1 s, or none with NoJavaReaders; negative means none.
	SecondDelete time.Duration

	// WaitReplicas is how many replicas of each Redis primary must confirm an
	// invalidation, so that a failover does not undo it. The default is 0.
	WaitReplicas int

	// RedisTimeout bounds each round trip to Redis. The default is 5 s.
	RedisTimeout time.Duration

	// Logger gets the clearing of tables, and background failures. Nil is silent.
	Logger *slog.Logger
}

func (c InvalidatorConfig) validate() error {
	for _, index := range c.Indexes {
		if err := index.validate(); err != nil {
			return fmt.Errorf("Indexes: %w", err) //nolint:staticcheck // A field's name.
		}
	}
	if c.NoJavaReaders && c.SecondDelete > 0 {
		return errors.New("SecondDelete is for Java readers, and NoJavaReaders is set")
	}
	return cmp.Or(checkDuration("SecondDelete", max(0, c.SecondDelete)), checkCount("WaitReplicas", c.WaitReplicas),
		checkDuration("RedisTimeout", c.RedisTimeout))
}

// InvalidatorStats counts what an [Invalidator] has done.
type InvalidatorStats struct {
	Rows        int64 // rows invalidated
	Sweeps      int64 // whole tables invalidated
	RedisErrors int64 // invalidations that failed

	// OtherStores is how many other stores have a writer that now uses the same
	// keys on this Redis. Java readers cannot tell their rows from ours.
	OtherStores int64
}

// Invalidator is a [dim.Store] that keeps the cache true: when one of its
// methods returns no error, Redis holds nothing older than what it wrote. An
// outage of Redis is an error for which cdc.IsRetryable is true, and the caller
// must then repeat the whole call. It is safe for concurrent use.
//
// Every second it also checks whether Redis has restarted or failed over, which
// can undo deletes, and then clears all of the store's keys.
type Invalidator struct {
	wrapped
	redis     *server
	config    InvalidatorConfig
	templates *templates
	indexes   map[string][]Index // by table, in upper case
	second    *secondDeletes     // nil if off
	cleaner   *lifeCleaner
	roster    *roster

	identity    atomic.Pointer[string] // the store's, once it has been read
	started     sync.Once
	upkeeping   sync.Mutex // also guards cleaner and roster
	upkeepFails atomic.Bool

	mu        sync.Mutex
	defined   map[string][]string // each table's sorted columns at its last Define
	undeleted []string            // keys under old values that a failed Apply left

	stop       context.CancelFunc
	background sync.WaitGroup

	rows, tablesCleared, redisErrors atomic.Int64
}

// wrapped embeds a store without exporting the field.
type wrapped interface{ dim.Store }

// NewInvalidator wraps store. It does no I/O. The caller still owns the store
// and the client, and closes them after the Invalidator.
func NewInvalidator(store dim.Store, client rueidis.Client, config InvalidatorConfig) (*Invalidator, error) {
	if store == nil || client == nil {
		return nil, errors.New("dimcache: NewInvalidator needs a store and a Redis client")
	}
	templates, err := newTemplates(store, config.KeyLayout)
	if err = cmp.Or(err, config.validate()); err != nil {
		return nil, fmt.Errorf("dimcache: InvalidatorConfig: %w", err)
	}
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	v := &Invalidator{
		wrapped: store, redis: newServer(client, cmp.Or(config.RedisTimeout, 5*time.Second)),
		config: config, templates: templates, indexes: map[string][]Index{}, defined: map[string][]string{},
	}
	for _, index := range config.Indexes {
		table := strings.ToUpper(index.Table)
		v.indexes[table] = append(v.indexes[table], Index{Table: table, Columns: slices.Clone(index.Columns)})
	}
	var ctx context.Context
	ctx, v.stop = context.WithCancel(context.Background())
	v.cleaner = &lifeCleaner{redis: v.redis, lives: newLifeWatch(v.redis, config.Logger, func() {}), store: store, templates: templates}
	v.roster = &roster{redis: v.redis, templates: templates, logger: config.Logger}
	if delay := cmp.Or(config.SecondDelete, defaultSecondDelete); delay > 0 && !config.NoJavaReaders {
		v.second = &secondDeletes{redis: v.redis, delay: delay, logger: config.Logger, open: ctx, room: maxWaitingBytes, tables: map[string]bool{}}
	}
	v.background.Go(func() { repeat(ctx, lifeInterval, func(ctx context.Context) { v.upkeep(ctx, false) }) })
	return v, nil
}

// Apply makes the writes, and then invalidates their rows. It does so after a
// failed or cancelled write too, since any part of that may have been made.
func (v *Invalidator) Apply(ctx context.Context, writes []dim.Write) ([]dim.Refusal, error) {
	if !slices.ContainsFunc(writes, isCached) {
		return v.wrapped.Apply(ctx, writes)
	}
	plan, err := v.planInvalidation(ctx, writes)
	if err != nil {
		return nil, err
	}
	// Once the write is made, a replay can no longer read the old values.
	if err := v.redis.deleteKeys(ctx, plan.underOldValues...); err != nil {
		return nil, v.failed(err)
	}
	refusals, writeErr := v.wrapped.Apply(ctx, writes)
	if err := v.invalidate(context.WithoutCancel(ctx), plan); err != nil {
		return nil, errors.Join(writeErr, v.failed(err))
	}
	v.rows.Add(plan.rows)
	if v.second != nil {
		v.second.addKeys(plan.keys, plan.prefixes)
	}
	return refusals, writeErr
}

// isCached reports whether a cache may hold the row. Without a key, the store refuses it.
func isCached(w dim.Write) bool {
	layout := w.Row.Table()
	return layout != nil && len(layout.Key) > 0 && !dim.IsOwnTable(layout.Name)
}

func (v *Invalidator) invalidate(ctx context.Context, plan *invalidation) error {
	v.mu.Lock()
	undeleted := append(v.undeleted, plan.underOldValues...) //nolint:gocritic // v.undeleted is taken over.
	v.undeleted = nil
	v.mu.Unlock()

	plan.keys.plain = append(plan.keys.plain, undeleted...)
	if err := v.redis.delete(ctx, plan.keys); err != nil {
		slices.Sort(undeleted)
		v.mu.Lock()
		defer v.mu.Unlock()
		v.undeleted = append(v.undeleted, slices.Compact(undeleted)...)
		return err
	}
	return v.confirm(ctx, plan.indexedTables...)
}

// confirm ends an invalidation: it publishes the tables' indexes, and waits for the replicas.
func (v *Invalidator) confirm(ctx context.Context, tables ...string) error {
	if err := v.publish(ctx, tables); err != nil {
		return err
	}
	return v.redis.awaitReplicas(ctx, v.config.WaitReplicas)
}

func (v *Invalidator) failed(err error) error {
	if err == nil {
		return nil
	}
	v.redisErrors.Add(1)
	return fmt.Errorf("dimcache: invalidate: %w", err)
}

// PingCache returns nil if Redis would take an invalidation now. By it, a job's
// status tells an outage of the cache from one of the store.
func (v *Invalidator) PingCache(ctx context.Context) error {
	_, err := v.cleaner.lives.refresh(ctx)
	return err
}

// Stats returns a snapshot of the counts.
func (v *Invalidator) Stats() InvalidatorStats {
	return InvalidatorStats{
		Rows: v.rows.Load(), Sweeps: v.tablesCleared.Load(), RedisErrors: v.redisErrors.Load(), OtherStores: v.roster.others.Load(),
	}
}

// Close stops the background work. It first makes the second deletes that are
// waiting, each at its time, so it can take as long as SecondDelete.
func (v *Invalidator) Close() error {
	v.stop()
	v.background.Wait()
	if v.second != nil {
		v.second.waiting.Wait()
	}
	return nil
}
