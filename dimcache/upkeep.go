package dimcache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
)

// lifeCleaner clears a store's keys once in each life of Redis. Java readers
// take any entry for true, also one that an old dump has brought back.
//
// It deletes the new life's entries too: this writer may have sent deletes to
// the old primary while readers already filled the new one.
type lifeCleaner struct {
	redis     *server
	lives     *lifeWatch
	store     dim.Store
	templates *templates

	cleared string // the note of the life that this writer knows to be clean
}

// noteLifetime outlasts a stop of the writer, unless that is so long that clearing costs little.
const noteLifetime = 48 * time.Hour

// clean leaves a note in Redis, which saves the next start a clearing. An old dump has an old note.
func (c *lifeCleaner) clean(ctx context.Context, identity string) error {
	life, err := c.lives.refresh(ctx)
	if err != nil {
		return err
	}
	key, note := cleanLifePrefix+c.templates.given.prefix(identity), digest(identity+" "+life.id)
	if c.cleared == "" {
		notes, err := c.redis.get(ctx, []string{key})
		if err != nil {
			return err
		}
		c.cleared = notes[0]
	}
	if c.cleared != note {
		tables, err := c.store.Tables(ctx)
		if err != nil {
			return fmt.Errorf("list the store's tables: %w", err)
		}
		prefixes, err := c.templates.prefixes(ctx, tables...)
		if err != nil {
			return err
		}
		if c.templates.inHBase.Load() {
			// Until a writer has used the store, its tables may be another program's, and so may keys such as "user:7".
			if own, err := ledgertable.Identity(ctx, c.store); own == "" {
				return err
			}
		}
		if err := c.redis.clearTables(ctx, prefixes...); err != nil {
			return err
		}
		c.cleared = note
	}
	return c.redis.exec(ctx, c.redis.client.B().Set().Key(key).Value(note).Px(noteLifetime).Build())
}

// roster finds the writers of other stores that use the same keys. Each writer
// signs a list in Redis with its store's identity, again and again.
type roster struct {
	redis     *server
	templates *templates
	logger    *slog.Logger

	own    []string // each identity that our store has had
	others atomic.Int64
}

// signScript returns the stores that were signed for in the last five seconds, by Redis's clock.
var signScript = newScript(`
local now = tonumber(redis.call('TIME')[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - 6)
if ARGV[1] then
	redis.call('ZADD', KEYS[1], now, ARGV[1])
	redis.call('EXPIRE', KEYS[1], 6)
end
return redis.call('ZRANGE', KEYS[1], 0, -1)`)

// read counts the other stores, and signs the list if told to.
func (r *roster) read(ctx context.Context, identity string, sign bool) error {
	if !slices.Contains(r.own, identity) {
		r.own = append(r.own, identity)
	}
	c := call{keys: []string{rosterPrefix + r.templates.usual().prefix("table")}}
	if sign {
		c.args = []string{identity}
	}
	stores, err := r.redis.run(ctx, signScript, []call{c})[0].AsStrSlice()
	if err != nil {
		return redisError(err)
	}
	others := int64(len(slices.DeleteFunc(stores, func(store string) bool { return slices.Contains(r.own, store) })))
	if before := r.others.Swap(others); others > before {
		r.logger.Warn("another store's writer uses the same cache keys on this Redis, so Java readers get either store's rows "+
			"and Go readers evict each other's: give each store its own key layout or Redis database", "other_stores", others)
	}
	return nil
}

// upkeep is the work that keeps Redis true while nothing is written. Until after
// the start it does not sign the roster: a new store may have no identity yet, or instances
// that race to give it one may still disagree, and they would report each other.
func (v *Invalidator) upkeep(ctx context.Context, atStart bool) {
	v.upkeeping.Lock() // Or a pass that read an older identity could follow a newer one, and clear the cache again.
	defer v.upkeeping.Unlock()
	signs := !atStart && (len(v.definedTables()) > 0 || v.rows.Load() > 0)
	bounded, cancel := context.WithTimeout(ctx, identityTimeout)
	identity, err := v.refreshIdentity(bounded)
	cancel()
	if err == nil {
		err = errors.Join(v.cleaner.clean(ctx, identity), v.roster.read(ctx, identity, signs), v.publish(ctx, v.definedTables()))
	}
	if ctx.Err() == nil && !v.upkeepFails.Swap(err != nil) && err != nil {
		v.config.Logger.Warn("cannot look after the cache; retrying", "error", err)
	}
}

// identityTimeout keeps a store that hangs from holding up the rest of the upkeep.
const identityTimeout = 10 * time.Second

// refreshIdentity returns the last known identity if the store does not answer.
func (v *Invalidator) refreshIdentity(ctx context.Context) (string, error) {
	identity, err := identify(ctx, v.wrapped)
	if last := v.identity.Load(); err != nil && last != nil {
		return *last, nil
	}
	if identity == "" {
		return "", fmt.Errorf("read the store's identity: %w", err)
	}
	v.identity.Store(&identity)
	return identity, nil
}
