package dimcache

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/dimflow/dimflow/internal/util/pause"
)

const (
	// concurrentReads is small, so that waiting lookups make large batches.
	concurrentReads = 4

	probeInterval   = 250 * time.Millisecond
	warningInterval = 10 * time.Second
)

var errRedisDown = errors.New("no answer from Redis")

// get returns the value of each key, or "" if it holds no string.
func (s *server) get(ctx context.Context, keys []string) ([]string, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	values, commands := make([]string, 0, len(keys)), make([]rueidis.Completed, 0, 1)
	for chunk := range slices.Chunk(keys, s.keysPerCommand(1)) {
		commands = append(commands, s.client.B().Mget().Key(chunk...).Build())
	}
	for _, result := range s.do(ctx, commands...) {
		replies, err := result.ToArray()
		if err != nil {
			return nil, redisError(err)
		}
		for i := range replies {
			value, _ := replies[i].ToString() // The only error is nil.
			values = append(values, value)
		}
	}
	return values, nil
}

// usesRedis reports whether a lookup should start in Redis.
func (c *Cache) usesRedis() bool { return !c.direct && !c.redisDown.Load() }

func (c *core) readRedis(ctx context.Context, keys []string) ([]string, error) {
	if c.redisDown.Load() {
		return nil, errRedisDown
	}
	values, err := c.redis.get(ctx, keys)
	if err != nil {
		c.redisFailed(err)
		if c.redisDown.CompareAndSwap(false, true) {
			c.tasks.start(func() { c.probe(keys) })
		}
	}
	return values, err
}

// probe repeats a failed read until it works, so that no lookup has to.
func (c *core) probe(keys []string) {
	for pause.For(c.tasks.ctx, probeInterval) == nil {
		if _, err := c.redis.get(c.tasks.ctx, keys); err == nil {
			c.redisDown.Store(false)
			c.config.Logger.Info("Redis answers again")
			return
		}
	}
}

func (c *core) redisFailed(err error) {
	if c.tasks.closed() {
		return
	}
	c.redisErrors.Add(1)
	now, last := time.Now().UnixNano(), c.lastWarning.Load()
	if now-last > int64(warningInterval) && c.lastWarning.CompareAndSwap(last, now) {
		c.config.Logger.Warn("cannot use Redis; reading the store", "error", err)
	}
}
