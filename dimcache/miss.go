package dimcache

import (
	"context"
	"errors"
	"slices"

	"github.com/dimflow/dimflow/cdc"
)

// complete looks up the rows that are still zero: under leases if Redis gave
// entries, and otherwise straight from the store.
func (c *Cache) complete(ctx context.Context, t *tableState, keys [][]string, entries []string, rows []cdc.Row, ignoreAbsent bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if entries == nil {
		return c.loadRows(ctx, t, keys, rows)
	}
	r := c.rowResolver(t, ignoreAbsent)
	var distinct tupleSet
	var misses []*miss
	numbers := make([]int, len(keys))
	for i, key := range keys {
		if !rows[i].IsZero() {
			continue
		}
		if numbers[i] = distinct.add(key); numbers[i] == len(misses) {
			misses = append(misses, r.newMiss(t.forms[0].key(key), distinct.list[numbers[i]], entries[i]))
		}
	}
	if err := r.resolve(ctx, misses); err != nil {
		return err
	}
	for i, key := range keys {
		if entry := misses[numbers[i]].entry; rows[i].IsZero() && entry != "" {
			if rows[i] = t.decode(entry, r.stamp.text, key); rows[i].IsZero() {
				return cdc.Retryable(errors.New("the table changed during the lookup"))
			}
		}
	}
	return nil
}

func (c *Cache) loadRows(ctx context.Context, t *tableState, keys [][]string, rows []cdc.Row) error {
	c.misses.Add(int64(len(keys)))
	kept := make([][]string, len(keys))
	for i, key := range keys {
		kept[i] = slices.Clone(key)
	}
	groups, err := c.load(ctx, t, t.key, kept)
	for i, group := range groups {
		if len(group) > 0 {
			rows[i] = group[0]
		}
	}
	return err
}

func (c *core) rowResolver(t *tableState, ignoreAbsent bool) *resolver {
	stamp := c.stampOf(t)
	return &resolver{
		core: c, stamp: stamp, ignoreAbsent: ignoreAbsent,
		usable:      func(entry string, key []string) bool { return !t.decode(entry, stamp.text, key).IsZero() },
		loadEntries: c.entryLoader(t, t.key, func(rows []cdc.Row) string { return t.shape.Load().encode(rows[0], stamp.text) }),
	}
}

// entryLoader returns a resolver's loadEntries.
func (c *core) entryLoader(t *tableState, by []string, encode func([]cdc.Row) string) func(context.Context, [][]string) ([]string, error) {
	return func(ctx context.Context, values [][]string) ([]string, error) {
		groups, err := c.load(ctx, t, by, values)
		entries := make([]string, len(groups))
		for i, group := range groups {
			if len(group) > 0 {
				entries[i] = encode(group)
			}
		}
		return entries, err
	}
}
