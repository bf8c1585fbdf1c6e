package dimcache

import (
	"context"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/util/pause"
)

const hotKeys = 3

// history races writers, readers with slow loads, a Java-style reader and
// evictions, and counts the lookups that saw a row older than an invalidation
// which had returned before they began. A user's name is its version.
type history struct {
	*rig
	begun, invalidated [hotKeys]atomic.Int64
	lookups, stale     atomic.Int64
	javaEnding         string
}

func isDeleted(version int64) bool { return version%5 == 0 }
func cityOf(version int64) string  { return strconv.FormatInt(version/2%2, 10) }

func newHistory(t *testing.T, b backend) *history {
	h := &history{rig: newRig(t, b, Index{"dim_user", []string{"city"}}), javaEnding: `"BY":"Java"}`}
	h.spy.afterFind(func(ctx context.Context) error { return pause.For(ctx, rand.N(20*time.Millisecond)) })
	return h
}

// run goes on until enough says so, with one cache on each client.
func (h *history) run(enough func() bool, clients ...rueidis.Client) {
	var stop atomic.Bool
	var actors sync.WaitGroup
	defer actors.Wait()
	defer stop.Store(true)
	seed := uint64(0)
	repeat := func(pause time.Duration, act func(*rand.Rand)) {
		seed++
		random := rand.New(rand.NewPCG(seed, 0))
		actors.Go(func() {
			for !stop.Load() {
				act(random)
				time.Sleep(time.Duration(random.Int64N(int64(pause))))
			}
		})
	}
	for id := range hotKeys {
		repeat(60*time.Millisecond, func(*rand.Rand) { h.writeNext(id) })
	}
	for _, client := range clients {
		cache := h.newCacheOn(client, Config{})
		repeat(2*time.Millisecond, func(random *rand.Rand) { h.get(cache, random.IntN(hotKeys)) })
		repeat(2*time.Millisecond, func(random *rand.Rand) { h.get(cache, random.IntN(hotKeys)) })
		repeat(4*time.Millisecond, func(*rand.Rand) { h.getMany(cache) })
		repeat(4*time.Millisecond, func(random *rand.Rand) { h.find(cache, strconv.Itoa(random.IntN(2))) })
	}
	repeat(2*time.Millisecond, func(random *rand.Rand) { h.readAsJava(strconv.Itoa(random.IntN(hotKeys))) })
	repeat(20*time.Millisecond, func(random *rand.Rand) {
		key := h.key(strconv.Itoa(random.IntN(hotKeys)))
		h.do("DEL", []string{key, sideKey(key)}[random.IntN(2)])
	})
	eventually(h.t, "the history is long enough", enough)
}

func (h *history) writeNext(id int) {
	version := h.begun[id].Add(1)
	h.write(dim.Write{Row: user(strconv.Itoa(id), strconv.FormatInt(version, 10), cityOf(version), null).Row, Delete: isDeleted(version)})
	h.invalidated[id].Store(version)
}

func (h *history) readAsJava(id string) {
	if h.held(h.key(id)) != "" {
		return
	}
	rows, err := h.spy.Find(h.ctx, users.Name, users.Key, [][]string{{id}})
	if assert.NoError(h.t, err) && len(rows) > 0 {
		h.set(h.key(id), newShape(users).encode(rows[0], h.javaEnding))
	}
}

func (h *history) floors() (floors [hotKeys]int64) {
	for id := range floors {
		floors[id] = h.invalidated[id].Load()
	}
	return floors
}

// check accepts no row if some version since the floor is hidden from the lookup.
func (h *history) check(id int, floor int64, row cdc.Row, hidden func(version int64) bool) {
	h.lookups.Add(1)
	for version := floor; version <= h.begun[id].Load(); version++ {
		if row.IsZero() && hidden(version) || row.Get("name").String() == strconv.FormatInt(version, 10) {
			return
		}
	}
	h.stale.Add(1)
}

func (h *history) get(cache *Cache, id int) {
	floors := h.floors()
	row, _, err := cache.Get(h.ctx, "dim_user", strconv.Itoa(id))
	require.NoError(h.t, err)
	h.check(id, floors[id], row, isDeleted)
}

func (h *history) getMany(cache *Cache) {
	floors := h.floors()
	rows, err := cache.GetMany(h.ctx, "dim_user", [][]string{{"0"}, {"1"}, {"2"}})
	require.NoError(h.t, err)
	for id, row := range rows {
		h.check(id, floors[id], row, isDeleted)
	}
}

func (h *history) find(cache *Cache, city string) {
	floors := h.floors()
	rows, err := cache.Find(h.ctx, "dim_user", map[string]string{"city": city})
	require.NoError(h.t, err)
	var byID [hotKeys]cdc.Row
	for _, row := range rows {
		id, _ := row.Get("id").Int64()
		byID[id] = row
	}
	for id, row := range byID {
		h.check(id, floors[id], row, func(version int64) bool { return isDeleted(version) || cityOf(version) != city })
	}
}

func neverStale(t *testing.T, b backend) {
	h := newHistory(t, b)
	start := time.Now()
	h.run(func() bool {
		return time.Since(start) > 2*time.Second && h.invalidated[0].Load() >= 8 && h.lookups.Load() >= 200
	}, h.client, connect(t, b.redis))
	assert.Zero(t, h.stale.Load(), "of %d lookups", h.lookups.Load())
}

func plantedFaultsAreCaught(t *testing.T, b backend) {
	t.Run("no lease", func(t *testing.T) {
		const guard = "if redis.call('MGET', KEYS[2])[1] ~= lease then return 0 end"
		require.Contains(t, fillScript.source, guard)
		h := newHistory(t, b)
		unguarded := &tap{Client: h.client, rewrite: func(command rueidis.Completed) rueidis.Completed {
			words := command.Commands()
			if len(words) < 2 || words[1] != fillScript.digest {
				return command
			}
			return h.client.B().Eval().Script(strings.Replace(fillScript.source, guard, "", 1)).Numkeys(2).Key(words[3:5]...).Arg(words[5:]...).Build()
		}}
		h.run(func() bool { return h.stale.Load() > 0 }, unguarded, unguarded)
	})
	t.Run("Java's entries pass for ours", func(t *testing.T) {
		h := newHistory(t, b)
		h.javaEnding = h.stamp()
		h.run(func() bool { return h.stale.Load() > 0 }, h.client)
	})
}
