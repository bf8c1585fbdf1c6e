package dimcache

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Walk calls visit with all of a table's entries, a page at a time, and stops at
// its first error. They include Java's entries under other columns than the key.
// An entry may come twice. It is for checking the cache against the store, so it
// fills nothing, and an outage of Redis is an error.
func (c *Cache) Walk(ctx context.Context, table string, visit func([]dim.CacheEntry) error) error {
	t, err := c.table(ctx, table)
	if err != nil || c.redis == nil {
		return failure("inspect", table, err)
	}
	return failure("inspect", table, c.redis.scanTables(ctx, []string{t.prefix}, func(names []string) error {
		entries, err := c.inspect(ctx, t, names, make([][]string, len(names)))
		if err != nil || len(entries) == 0 {
			return err
		}
		return visit(entries)
	}))
}

// Reread returns what Redis holds now under the entries' Redis keys, leaving
// out those that are gone. Like [Cache.Walk], it fills nothing. An entry
// with no Redis key stands for those of its Key, in both of Java's spellings.
func (c *Cache) Reread(ctx context.Context, table string, entries []dim.CacheEntry) ([]dim.CacheEntry, error) {
	t, err := c.table(ctx, table)
	if err != nil || c.redis == nil {
		return nil, failure("inspect", table, err)
	}
	var names []string
	var asked [][]string
	for _, entry := range entries {
		switch {
		case entry.RedisKey == "" && len(entry.Key) == len(t.key):
			for _, form := range t.forms {
				names, asked = append(names, form.key(entry.Key)), append(asked, entry.Key)
			}
		case entry.Row.IsZero():
			names, asked = append(names, entry.RedisKey), append(asked, entry.Key)
		default: // Its key may have come from a row that is no longer there.
			names, asked = append(names, entry.RedisKey), append(asked, nil)
		}
	}
	entries, err = c.inspect(ctx, t, names, asked)
	return entries, failure("inspect", table, err)
}

// Evict deletes entries that [Cache.Walk] or [Cache.Reread] returned.
func (c *Cache) Evict(ctx context.Context, entries []dim.CacheEntry) error {
	if c.redis == nil {
		return nil
	}
	var stale staleKeys
	for _, entry := range entries {
		stale.addPair(entry.RedisKey)
	}
	return failure("evict", "entries", c.redis.delete(ctx, stale))
}

func (c *core) inspect(ctx context.Context, t *tableState, names []string, asked [][]string) ([]dim.CacheEntry, error) {
	values, err := c.redis.get(ctx, names)
	var entries []dim.CacheEntry
	for i, value := range values {
		if value != "" {
			row := parseAnyEntry(t.shape.Load().layout, value)
			entries = append(entries, dim.CacheEntry{RedisKey: names[i], Row: row, Key: t.keyOfEntry(names[i], row, asked[i])})
		}
	}
	return entries, err
}

// keyOfEntry trusts the row's own key, unless the Redis key is plainly another row's.
func (t *tableState) keyOfEntry(name string, row cdc.Row, asked []string) []string {
	own, complete := appendValues(nil, t.key, row)
	for _, form := range t.forms {
		if value, ok := strings.CutPrefix(name, form[0]); ok && len(form) == 1 {
			return []string{value}
		}
		if complete && form.key(own) == name {
			return own
		}
	}
	if asked != nil || !complete {
		return slices.Clone(asked)
	}
	return own
}

func parseAnyEntry(layout *cdc.Table, entry string) cdc.Row {
	var fields map[string]json.RawMessage
	if len(entry) > cdc.MaxRowSize/4 || json.Unmarshal([]byte(entry), &fields) != nil || fields == nil {
		return cdc.Row{}
	}
	columns := make(map[string]string, len(fields))
	for name, raw := range fields {
		if text := string(raw); text != "null" {
			_ = json.Unmarshal(raw, &text) // What is not a string keeps its JSON.
			columns[name] = text
		}
	}
	return rowOf(layout, columns)
}
