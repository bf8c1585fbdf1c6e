package dimcache

import (
	"bytes"
	"context"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv"
)

// short is a RedisTimeout for tests that wait for it to pass.
const short = 300 * time.Millisecond

// lapsing is the lease for a cache whose Redis fails. A fill that is cut off leaves its lease, and the next lookup waits that out.
const lapsing = time.Second

func untilItWorks(t *testing.T, attempt func() error) {
	t.Helper()
	require.NoError(t, cdc.RetryPolicy{Limit: patient, MaxDelay: 200 * time.Millisecond}.Do(t.Context(), nil, "reach Redis", attempt))
}

func (r *rig) awaitHit(cache *Cache, id, want string) {
	r.t.Helper()
	eventually(r.t, "lookups hit again", func() bool {
		return r.queries(func() { require.Equal(r.t, want, r.name(cache, id)) }) == 0
	})
}

func TestDialRidesOutAnOutageAtTheStart(t *testing.T) {
	for _, local := range []int{0, 1 << 20} {
		r := newRig(t, singleBackend(t))
		r.write(user("1", "Ann"))
		proxy := testenv.NewProxy(t, r.redis)
		proxy.SetDown(true)
		r.dial(proxy.URL, Config{}) // It is closed before it has connected, or just after.
		cache := r.dial(proxy.URL, Config{Lease: lapsing, LocalBytes: local})
		assert.Equal(t, "Ann", r.name(cache, "1"))
		assert.True(t, cache.Stats().RedisDown)
		found, err := cache.Find(t.Context(), users.Name, map[string]string{"NAME": "Ann"})
		require.NoError(t, err)
		assert.Len(t, found, 1)
		_, reread := cache.Reread(t.Context(), users.Name, []dim.CacheEntry{{RedisKey: "k"}})
		for _, err := range []error{
			cache.Invalidate(t.Context(), users.Name, "1"), cache.InvalidateTable(t.Context(), users.Name),
			cache.Walk(t.Context(), users.Name, nil), cache.Evict(t.Context(), []dim.CacheEntry{{RedisKey: "k"}}), reread,
		} {
			assert.True(t, cdc.IsRetryable(err), err)
		}

		proxy.SetDown(false)
		r.awaitHit(cache, "1", "Ann")
	}
}

func TestDialRefusesAWrongPassword(t *testing.T) {
	_, err := Dial(newSQLite(t), rueidis.ClientOption{InitAddress: []string{testenv.Redis(t).Host}, Username: "nobody", Password: "x"}, Config{})
	assert.ErrorContains(t, err, "WRONGPASS")
}

func TestLookupsRideOutAnOutage(t *testing.T) {
	for _, local := range []int{0, 1 << 20} {
		r := newRig(t, singleBackend(t))
		proxy := testenv.NewProxy(t, r.redis)
		var log bytes.Buffer
		cache := r.dial(proxy.URL, Config{
			RedisTimeout: short, Lease: lapsing, MaxLoads: 2, LocalBytes: local, Logger: slog.New(slog.NewTextHandler(&log, nil)),
		})
		r.write(user("secret", "Ann"))
		r.awaitHit(cache, "secret", "Ann")

		proxy.SetDown(true)
		r.write(user("secret", "Bo"))
		eventually(t, "the outage is noticed", func() bool { return r.name(cache, "secret") == "Bo" && cache.Stats().RedisDown })
		var loads gauge
		r.spy.afterFind(loads.during)
		var lookups sync.WaitGroup
		for id := range 100 {
			lookups.Go(func() {
				time.Sleep(time.Duration(id) * 200 * time.Microsecond)
				assert.Equal(t, absent+"Bo", r.name(cache, strconv.Itoa(id))+r.name(cache, "secret"))
			})
		}
		lookups.Wait()
		assert.LessOrEqual(t, loads.peak.Load(), int64(2))
		assert.Equal(t, "secret", r.ids(cache, map[string]string{"name": "Bo"}))
		assert.True(t, cdc.IsRetryable(cache.Invalidate(r.ctx, "dim_user", "1")))
		assert.True(t, cdc.IsRetryable(cache.Walk(r.ctx, "dim_user", nil)))

		proxy.SetDown(false)
		r.awaitHit(cache, "secret", "Bo")
		require.NoError(t, cache.Close())
		assert.Contains(t, log.String(), "cannot use Redis")
		assert.NotContains(t, log.String(), "secret")
	}
}

func TestWriterRidesOutAnOutage(t *testing.T) {
	r := newRig(t, singleBackend(t))
	proxy := testenv.NewProxy(t, r.redis)
	client, javaKey := connect(t, proxy.URL), r.space+"dim_user:NAME:Ann"
	cutOnce := sync.OnceValue(func() error {
		assert.Empty(t, r.held(javaKey), "old values are cleared first, in case of a crash")
		r.set(javaKey, "filled again before the write landed")
		proxy.SetDown(true)
		return nil
	})
	writer := r.newWriter(interrupted{r.store, cutOnce}, client, InvalidatorConfig{Indexes: Indexes{{"dim_user", []string{"name"}}}, RedisTimeout: 2 * time.Second})
	cache := r.newCache(Config{})
	r.write(user("1", "Ann"))
	r.name(cache, "1")
	r.set(javaKey, "{}")

	apply := func() error { _, err := writer.Apply(r.ctx, []dim.Write{user("1", "Bo")}); return err }
	for range 2 {
		assert.True(t, cdc.IsRetryable(apply()))
	}
	assert.EqualValues(t, 2, writer.Stats().RedisErrors)
	proxy.SetDown(false)
	untilItWorks(t, apply)
	assert.Equal(t, "Bo", r.name(cache, "1"))
	assert.Empty(t, r.held(javaKey), "though the store no longer has the old value")
}

func TestRedisRestartsEmpty(t *testing.T) {
	redis := startNode(t)
	r := newRig(t, backend{redis.URL("redis"), newSQLite(t)}, Index{"dim_user", []string{"city"}})
	cache, rome := r.newCache(Config{RedisTimeout: short, Lease: lapsing}), map[string]string{"city": "Rome"}
	r.write(user("1", "Ann", "Rome"))
	r.awaitHit(cache, "1", "Ann")

	redis.Kill("redis")
	assert.Equal(t, "1", r.ids(cache, rome))
	redis.Start("redis")
	untilItWorks(t, func() error { _, err := r.writer.Apply(r.ctx, []dim.Write{user("2", "Bo", "Rome")}); return err })
	eventually(t, "the index is cached again", func() bool {
		return r.queries(func() { require.Equal(t, "1,2", r.ids(cache, rome)) }) == 0
	})
}

func TestRedisInTrouble(t *testing.T) {
	redis := startNode(t)
	r := newRig(t, backend{redis.URL("redis"), newSQLite(t)})
	r.write(user("1", "Ann"), user("2", "Bo"))

	t.Run("out of memory", func(t *testing.T) {
		cache := r.newCache(Config{})
		r.name(cache, "1")
		redis.run("CONFIG", "SET", "maxmemory", "1")
		defer redis.run("CONFIG", "SET", "maxmemory", "0")
		assert.Equal(t, 1, r.queries(func() { assert.Equal(t, "BoAnn", r.name(cache, "2")+r.name(cache, "1")) }))
		assert.EqualValues(t, 1, cache.Stats().RedisErrors)
		r.write(user("1", "Ann"))
		assert.Empty(t, r.held(r.key("1")))
	})
	t.Run("no permission", func(t *testing.T) {
		redis.run("ACL", "SETUSER", "limited", "on", "nopass", "+@all", "~other:*")
		client := connect(t, r.redis, func(o *rueidis.ClientOption) { o.Username, o.Password = "limited", "any" })
		_, err := r.newWriter(r.store, client, InvalidatorConfig{}).Apply(r.ctx, []dim.Write{user("secret", "x")})
		require.ErrorContains(t, err, "ACL")
		assert.NotContains(t, err.Error(), "secret")
		assert.False(t, cdc.IsRetryable(err))
	})
	t.Run("waiting for a replica", func(t *testing.T) {
		_, err := r.newWriter(r.store, r.client, InvalidatorConfig{WaitReplicas: 1, RedisTimeout: short}).Apply(r.ctx, []dim.Write{user("1", "Ann")})
		assert.True(t, cdc.IsRetryable(err))
		r.set(r.key("1"), "{}")
		replica := startNode(t)
		replica.run("REPLICAOF", "127.0.0.1", r.redis.Port())
		replica.await("master_link_status:up", "INFO", "replication")
		r.writeTo(r.newWriter(r.store, r.client, InvalidatorConfig{WaitReplicas: 1}), user("1", "Ann"))
		assert.True(t, rueidis.IsRedisNil(replica.client.Do(r.ctx, replica.client.B().Get().Key(r.key("1")).Build()).Error()))
	})
	t.Run("hung", func(t *testing.T) {
		caches := []*Cache{r.newCache(Config{RedisTimeout: short}), r.dial(r.redis, Config{RedisTimeout: short, LocalBytes: 1 << 20})}
		redis.run("CLIENT", "PAUSE", "600000")
		for _, cache := range caches {
			// Callers that cannot wait for RedisTimeout must still come to read the store.
			eventually(t, "hurried lookups work", func() bool {
				ctx, cancel := context.WithTimeout(r.ctx, short/2)
				defer cancel()
				_, found, err := cache.Get(ctx, "dim_user", "2")
				if err != nil {
					require.ErrorIs(t, err, context.DeadlineExceeded)
				}
				return found
			})
		}
		redis.Kill("redis")
	})
}
