package dimcache

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv"
)

// awaitLocal waits until lookup gives want from the in-process tier.
func (r *rig) awaitLocal(cache *Cache, want string, lookup func() string) {
	r.t.Helper()
	eventually(r.t, "the tier has "+want, func() bool {
		before := cache.Stats().LocalHits
		return lookup() == want && cache.Stats().LocalHits > before
	})
}

func inProcess(t *testing.T, b backend) {
	r := newRig(t, b)
	cache := r.dial(b.redis, Config{LocalBytes: 1 << 20})
	one := func() string { return r.name(cache, "1") }
	many := func() string {
		rows, err := cache.GetMany(r.ctx, "dim_user", [][]string{{"none"}, {"1"}})
		require.NoError(t, err)
		return column(rows, "name")
	}
	assert.Equal(t, absent, one())
	r.write(user("1", "Ann"))
	r.awaitLocal(cache, "Ann", one)
	r.write(user("1", "Bo"))
	r.awaitLocal(cache, ",Bo", many)

	r.writeTo(r.store, user("1", "Cy"))
	assert.Equal(t, "Cy", r.name(cache.Direct(), "1"))
	require.NoError(t, cache.Invalidate(r.ctx, "dim_user", "1"))
	assert.Equal(t, "Cy", one(), "the process's own invalidation counts at once")
	r.awaitLocal(cache, "Cy", one)
	require.NoError(t, r.writer.Truncate(r.ctx, users.Name))
	eventually(t, "the tier hears of the clearing", func() bool { return one() == absent })

	r.write(upsert(pairs, "left", "1_B:2", "3"))
	pair := func(key ...string) string {
		row, _, err := cache.Get(r.ctx, "dim_pair", key...)
		require.NoError(t, err)
		return row.Get("name").String()
	}
	r.awaitLocal(cache, "left", func() string { return pair("1_B:2", "3") })
	assert.Empty(t, pair("1", "2_B:3"), "it has the same Redis key")
}

// A row that slipped in past its invalidation would stay for good.
func inProcessUnderRaces(t *testing.T, b backend) {
	r := newRig(t, b)
	cache := r.dial(b.redis, Config{LocalBytes: 1 << 20})
	var stop atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop.Store(true)
	readers.Go(func() {
		for !stop.Load() {
			r.name(cache, "1")
		}
	})
	for version := range 30 {
		r.write(user("1", "passing"))
		r.write(user("1", strconv.Itoa(version)))
		r.awaitLocal(cache, strconv.Itoa(version), func() string { return r.name(cache, "1") })
	}
}

func TestInProcessTierDropsAllWithItsConnection(t *testing.T) {
	r := newRig(t, singleBackend(t))
	proxy := testenv.NewProxy(t, r.redis)
	cache := r.dial(proxy.URL, Config{Lease: lapsing, LocalBytes: 1 << 20})
	lookup := func() string { return r.name(cache, "1") }
	for _, name := range []string{"Ann", "Bo", "Cy"} {
		proxy.Cut()
		r.write(user("1", name))
		r.awaitLocal(cache, name, lookup)
	}

	option := rueidis.MustParseURL(r.redis.String() + "?protocol=2")
	_, err := Dial(r.store, option, Config{LocalBytes: 1 << 20})
	assert.ErrorContains(t, err, "protocol 3")
}

func TestInProcessTier(t *testing.T) {
	const limit = 64 << 10
	cache := openCache(t, newSQLite(t), nil, Config{})
	cache.local = newLocalTier(limit)
	table := stateOf(users)
	table.forms = cache.templates.given.javaForms(users.Name, users.Key)
	offer := func(w dim.Write, meanwhile func()) bool {
		key := []string{w.Row.Value(0).String()}
		_, ticket := cache.local.get(table, key, 0)
		meanwhile()
		cache.local.keep(ticket, table.decode(newShape(users).encode(w.Row, anyStamp), anyStamp, key))
		row, _ := cache.local.get(table, key, 0)
		return !row.IsZero()
	}
	assert.False(t, offer(user("1"), func() { cache.local.drop("dim:dim_user:ID:1") }), "invalidated during its read")
	assert.False(t, offer(user("1"), cache.local.dropAll))
	assert.False(t, offer(user("1", strings.Repeat("x", limit)), func() {}))
	for id := range 5000 {
		require.True(t, offer(user(strconv.Itoa(id), "name"), func() {}))
	}
	assert.InDelta(t, limit*0.9, cache.Stats().LocalBytes, limit*0.1)
}

func TestInProcessTierWithoutAutoPipelining(t *testing.T) {
	r := newRig(t, singleBackend(t))
	option := rueidis.MustParseURL(r.redis.String())
	option.DisableAutoPipelining = true
	cache, err := Dial(r.spy, option, r.forTests(Config{LocalBytes: 1 << 20}))
	require.NoError(t, err)
	defer cache.Close()
	for _, name := range []string{"Ann", "Bo"} {
		r.write(user("1", name))
		r.awaitLocal(cache, name, func() string { return r.name(cache, "1") })
	}
}

func TestAJoinSkipsTheRowsThatTheTierReadBeforeTheJobHadPassedItsFacts(t *testing.T) {
	r := newRig(t, singleBackend(t))
	cache := r.dial(r.redis, Config{LocalBytes: 1 << 20})
	r.write(user("1", "Ann"))
	r.awaitLocal(cache, "Ann", func() string { return r.name(cache, "1") })
	view := &Cache{core: cache.core, since: time.Now()}
	for _, wantHits := range []int64{0, 1} {
		before := cache.Stats().LocalHits
		_, err := view.GetMany(r.ctx, "dim_user", [][]string{{"1"}})
		require.NoError(t, err)
		assert.Equal(t, wantHits, cache.Stats().LocalHits-before)
	}
}
