package dimcache

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/util/pause"
)

func herd(t *testing.T, b backend) {
	r := newRig(t, b)
	r.write(user("1", "Ann"))
	var caches []*Cache
	for range 4 {
		caches = append(caches, r.newCacheOn(connect(t, b.redis), Config{}))
	}
	for id, want := range map[string]string{"1": "Ann", "2": absent} {
		var begun, herd sync.WaitGroup
		begun.Add(1000)
		r.spy.afterFind(func(ctx context.Context) error { begun.Wait(); return pause.For(ctx, 50*time.Millisecond) })
		assert.Equal(t, 1, r.queries(func() {
			for i := range 1000 {
				herd.Go(func() {
					begun.Done()
					assert.Equal(t, want, r.name(caches[i%len(caches)], id))
				})
			}
			herd.Wait()
		}))
	}
}

func overtakenLoad(t *testing.T, b backend) {
	r := newRig(t, b)
	cache := r.newCache(Config{})
	for id, c := range map[string]struct{ before, after string }{"update": {"v1", "v2"}, "insert}": {absent, "v2"}, "{delete}": {"v1", absent}} {
		set := func(name string) { r.write(dim.Write{Row: user(id, name).Row, Delete: name == absent}) }
		set(c.before)
		finish := r.holdNext(func() { assert.Equal(t, c.before, r.name(cache, id)) })
		set(c.after)
		assert.Equal(t, c.after, r.name(cache, id), "a later lookup does not share the older load")
		finish()
		assert.Zero(t, r.queries(func() { assert.Equal(t, c.after, r.name(cache, id), "and that load does not fill") }))
	}
}

func overtakenIndexLoad(t *testing.T, b backend) {
	r := newRig(t, b, Index{"dim_user", []string{"city"}})
	cache, rome := r.newCache(Config{}), map[string]string{"city": "Rome"}
	r.write(user("1", "Ann", "Rome"))
	finish := r.holdNext(func() { r.ids(cache, rome) })
	r.write(user("2", "Bo", "Rome"))
	assert.Equal(t, "1,2", r.ids(cache, rome))
	finish()
	assert.Equal(t, "1,2", r.ids(cache, rome))
}

func boundedWait(t *testing.T, b backend) {
	r := newRig(t, b)
	r.write(user("1", "Ann"))
	r.set(sideKey(r.key("1")), leasePrefix+"of a reader that died")
	assert.Equal(t, "Ann", r.name(r.newCache(Config{Lease: 40 * time.Millisecond}), "1"))
	assert.Empty(t, r.held(r.key("1")), "a load with no lease does not fill")
}

func garbledEntries(t *testing.T, b backend) {
	r := newRig(t, b)
	r.write(user("1", "Ann"))
	cache := r.newCache(Config{})
	r.name(cache, "1")
	good, stamp := r.held(r.key("1")), r.stamp()
	repaired := func(what string) {
		assert.Equal(t, "Ann", r.name(cache, "1"), what)
		assert.Equal(t, good, r.held(r.key("1")), what)
	}
	for _, garbled := range []string{
		"", "{}", "null", "\xff\x00", good[:len(good)/2], stamp, "{" + stamp, `{"ID":"1","NAME":"A` + stamp, `{"ID":"2",` + stamp,
		`{"ID":"1","NAME":"\q",` + stamp, `{"ID":"1","WHAT":"x",` + stamp, `{"ID":"1",` + strings.Replace(stamp, users.Name, "DIM_OTHER", 1), strings.Replace(good, `"2 `, `"3 `, 1),
	} {
		r.set(r.key("1"), garbled)
		repaired(garbled)
	}
	assert.EqualValues(t, 6, cache.Stats().Garbled)

	for _, plant := range []func(){
		func() { r.do("RPUSH", r.key("1"), "a list") },
		func() { r.do("RPUSH", sideKey(r.key("1")), "a list") },
		func() { r.do("SET", sideKey(r.key("1")), leasePrefix+"that never ends") },
		func() { r.set(sideKey(r.key("1")), "junk") },
	} {
		r.do("DEL", r.key("1"))
		plant()
		repaired("another type, or a garbled side key")
	}
	assert.Zero(t, cache.Stats().RedisErrors)
}

func storeErrors(t *testing.T, b backend) {
	r := newRig(t, b)
	r.write(user("1", "Ann"), user("2", "Bo"))
	cache := r.newCache(Config{})
	r.name(cache, "2")
	outage := cdc.Retryable(errors.New("the store is down"))
	r.spy.afterFind(func(context.Context) error { return outage })
	_, found, err := cache.Get(r.ctx, "dim_user", "1")
	assert.ErrorIs(t, err, outage)
	assert.True(t, cdc.IsRetryable(err))
	assert.False(t, found)
	assert.Empty(t, r.held(r.key("1"))+r.held(sideKey(r.key("1"))), "nothing is cached, and the lease is free")
	assert.Equal(t, "Bo", r.name(cache, "2"), "hits go on")
	assert.EqualValues(t, 1, cache.Stats().StoreErrors)

	r.spy.afterFind(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
	_, _, err = r.newCache(Config{LoadTimeout: 50 * time.Millisecond}).Get(r.ctx, "dim_user", "1")
	assert.ErrorContains(t, err, "LoadTimeout")
	assert.True(t, cdc.IsRetryable(err))

	r.spy.after.Store(nil)
	assert.Equal(t, "Ann", r.name(cache, "1"))
}

func cancellation(t *testing.T, b backend) {
	r := newRig(t, b)
	r.write(user("1", "Ann"))
	cache := r.newCache(Config{})
	ctx, cancel := context.WithCancel(r.ctx)
	failed := make(chan error)
	get := func(ctx context.Context, id string) func() {
		return func() { _, _, err := cache.Get(ctx, "dim_user", id); failed <- err }
	}
	assert.Equal(t, 1, r.queries(func() {
		finish := r.holdNext(get(ctx, "1"))
		go get(ctx, "1")()
		cancel()
		assert.ErrorIs(t, <-failed, context.Canceled)
		assert.ErrorIs(t, <-failed, context.Canceled)
		finish()
		assert.Equal(t, "Ann", r.name(cache, "1"), "the load goes on for others")
	}))
	go get(ctx, "1")()
	assert.ErrorIs(t, <-failed, context.Canceled, "even a hit")

	finish := r.holdNext(get(r.ctx, "2"))
	require.NoError(t, cache.Close())
	assert.ErrorIs(t, <-failed, errClosed)
	finish()
	assert.Empty(t, r.held(sideKey(r.key("2"))), "Close gives leases up")
	go get(r.ctx, "1")()
	assert.ErrorIs(t, <-failed, errClosed)
}

func sharedMissQueries(t *testing.T, b backend) {
	r := newRig(t, b)
	var writes []dim.Write
	for id := range 200 {
		writes = append(writes, user(strconv.Itoa(id), "n"+strconv.Itoa(id)))
	}
	r.write(writes...)
	cache := r.newCache(Config{MaxLoads: 1})
	assert.Equal(t, 2, r.queries(func() {
		finish := r.holdNext(func() { r.name(cache, "first") })
		var lookups sync.WaitGroup
		for id := range 200 {
			lookups.Go(func() { assert.Equal(t, "n"+strconv.Itoa(id), r.name(cache, strconv.Itoa(id))) })
		}
		eventually(t, "all wait for the store", func() bool { return waitingKeys(cache) == 200 })
		finish()
		lookups.Wait()
	}))
}

func waitingKeys(cache *Cache) int {
	table := cache.knownTable(users.Name)
	table.mu.Lock()
	loads := table.loads["ID"]
	table.mu.Unlock()
	loads.mu.Lock()
	defer loads.mu.Unlock()
	if loads.open == nil {
		return 0
	}
	return len(loads.open.keys)
}

// gauge notes the most calls that overlap.
type gauge struct{ now, peak atomic.Int64 }

func (g *gauge) during(ctx context.Context) error {
	defer g.now.Add(-1)
	for n := g.now.Add(1); ; {
		if peak := g.peak.Load(); n <= peak || g.peak.CompareAndSwap(peak, n) {
			return pause.For(ctx, 5*time.Millisecond)
		}
	}
}
