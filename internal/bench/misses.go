package main

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/phoenix"
)

const missCallers = 8

var missedUsers = dim.Table{Name: "DIM_MISSED", Key: []string{"ID"}, Columns: strings.Fields(strings.ToUpper(strings.Join(dimColumns, " ")))}

func cacheMisses(ctx context.Context, r *rig) ([]side, error) {
	rows := r.scaled(100_000)
	sides := []side{
		child("direct", "misses", task{Rows: rows, KeysPerCall: 100, Store: r.directURL()}),
		child("query-server", "misses", task{Rows: rows, KeysPerCall: 100, Store: r.phoenixURL()}),
	}
	err := r.fillMissed(ctx, rows)
	for _, s := range sides { // Writes do not warm the servers' code for reads.
		if err == nil {
			_, err = s.run(ctx)
		}
	}
	return sides, err
}

func (r *rig) fillMissed(ctx context.Context, rows int) error {
	store, err := phoenix.Open(r.directURL(), phoenix.Config{})
	if err != nil {
		return err
	}
	defer store.Close()
	if _, err := store.Define(ctx, missedUsers); err != nil {
		return err
	}
	layout, writes := missedUsers.Layout(), make([]dim.Write, rows)
	for i := range writes {
		var values []cdc.Value
		for _, text := range newUser(i + 1).dimension() {
			values = append(values, cdc.Text(text))
		}
		writes[i].Row = cdc.NewRow(layout, values...)
	}
	_, err = store.Apply(ctx, writes)
	return err
}

// missAll looks each key up once, in random order, in a cache that starts empty.
func missAll(ctx context.Context, t task) (sample, error) {
	store, err := phoenix.Open(t.Store, phoenix.Config{})
	if err != nil {
		return sample{}, err
	}
	defer store.Close()
	cache, err := dimcache.Dial(store, t.redisOption(), dimcache.Config{
		KeyLayout: dimcache.KeyLayout(rand.Text()[:6]+":") + dimcache.DefaultKeyLayout, Lifetime: time.Minute,
	})
	if err != nil {
		return sample{}, err
	}
	defer cache.Close()
	if _, _, err := cache.Get(ctx, missedUsers.Name, "0"); err != nil {
		return sample{}, err
	}
	var group errgroup.Group
	group.SetLimit(missCallers)
	var c clock
	for places := range slices.Chunk(mathrand.Perm(t.Rows), t.KeysPerCall) {
		c.start()
		group.Go(func() error { return getUsers(ctx, cache, places) })
	}
	err = group.Wait()
	if stats := cache.Stats(); err == nil && stats.Hits+stats.RedisErrors > 0 {
		err = fmt.Errorf("wrong output: %d lookups hit the cache, and Redis failed %d times", stats.Hits, stats.RedisErrors)
	}
	return c.stop(t.Rows), err
}

func getUsers(ctx context.Context, cache *dimcache.Cache, places []int) error {
	keys := make([][]string, len(places))
	for i, place := range places {
		keys[i] = []string{strconv.Itoa(place + 1)}
	}
	rows, err := cache.GetMany(ctx, missedUsers.Name, keys)
	for i, row := range rows {
		if want := "u" + keys[i][0] + "@example.com"; err == nil && row.Get("EMAIL").String() != want {
			err = fmt.Errorf("wrong output: the key %s gave the email %q", keys[i][0], row.Get("EMAIL"))
		}
	}
	return err
}
