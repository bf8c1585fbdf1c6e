package dimcache

import (
	"context"
	"errors"
	"slices"
	"strings"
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
	if err := s.usable(); err != nil || len(keys) == 0 {
		return nil, err
	}
	return stringsOf(s.do(ctx, s.readCommands(keys, 0)...), len(keys), s.cluster)
}

// getIn is get, or errOtherLife if a server that answered is not in the given life.
func (s *server) getIn(ctx context.Context, life *life, keys []string) ([]string, error) {
	reads := s.readCommands(keys, min(len(keys), len(life.shards.tags)))
	results := s.do(ctx, life.appendChecks(s, reads, func(i int) string { return keys[i] })...)
	values, err := stringsOf(results[:len(reads)], len(keys), s.cluster)
	if err == nil {
		err = checkResult(results[len(reads):])
	}
	return values, err
}

// readCommands leaves room for more commands after them.
func (s *server) readCommands(keys []string, room int) []rueidis.Completed {
	commands := make([]rueidis.Completed, 0, (len(keys)-1)/s.keysPerCommand(1)+1+room)
	for chunk := range slices.Chunk(keys, s.keysPerCommand(1)) {
		if s.cluster { // An array for each key would cost an allocation.
			commands = append(commands, s.client.B().Get().Key(chunk[0]).Build())
		} else {
			commands = append(commands, s.client.B().Mget().Key(chunk...).Build())
		}
	}
	return commands
}

func stringsOf(results []rueidis.RedisResult, keys int, oneEach bool) ([]string, error) {
	values := make([]string, 0, keys)
	for _, result := range results {
		if oneEach {
			value, err := result.ToString()
			if err != nil && !rueidis.IsRedisNil(err) && !strings.HasPrefix(err.Error(), "WRONGTYPE") {
				return nil, redisError(err)
			}
			values = append(values, value)
			continue
		}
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
	values, err := c.readInKnownLife(ctx, keys)
	if err != nil {
		c.redisFailed(err)
		if c.redisDown.CompareAndSwap(false, true) {
			c.tasks.start(func() { c.probe(keys) })
		}
	}
	return values, err
}

// readInKnownLife returns values only from servers that are in the life that c.lives knows.
func (c *core) readInKnownLife(ctx context.Context, keys []string) ([]string, error) {
	if life := c.lives.known.Load(); life != nil {
		if values, err := c.redis.getIn(ctx, life, keys); !errors.Is(err, errOtherLife) {
			return values, err
		}
	}
	life, err := c.lives.refresh(ctx)
	if err != nil {
		return nil, err
	}
	return c.redis.getIn(ctx, life, keys)
}

// probe repeats a failed read until it works, so that no lookup has to.
func (c *core) probe(keys []string) {
	for pause.For(c.tasks.ctx, probeInterval) == nil {
		if _, err := c.readInKnownLife(c.tasks.ctx, keys); err == nil {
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
