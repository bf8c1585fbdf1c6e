package dimcache

import (
	"context"
	"slices"

	"github.com/dimflow/dimflow/cdc"
)

// keysPerLookup bounds one round trip, and one query of the store.
const keysPerLookup = 10_000

// Get returns the row with the given primary key: a value for each of its
// columns, in key order. If there is no such row, found is false and err is nil.
func (c *Cache) Get(ctx context.Context, table string, key ...string) (row cdc.Row, found bool, err error) {
	t, err := c.tableWithKeys(ctx, table, key)
	if err == nil {
		row, err = c.getRow(ctx, t, key)
	}
	if err != nil {
		return cdc.Row{}, false, failure("look up", table, err)
	}
	return c.present(t, row), !row.IsZero(), nil
}

// GetMany returns the row of each primary key, in order, with the zero Row where
// there is none. Up to 10,000 hits cost one round trip to Redis, and the misses
// among them one query of the store.
func (c *Cache) GetMany(ctx context.Context, table string, keys [][]string) ([]cdc.Row, error) {
	rows, err := c.getMany(ctx, table, keys, false)
	return rows, failure("look up", table, err)
}

func (c *Cache) getMany(ctx context.Context, table string, keys [][]string, ignoreAbsent bool) ([]cdc.Row, error) {
	t, err := c.tableWithKeys(ctx, table, keys...)
	if err != nil {
		return nil, err
	}
	rows, err := c.getRows(ctx, t, keys, ignoreAbsent)
	for i, row := range rows {
		rows[i] = c.present(t, row)
	}
	return rows, err
}

func (c *Cache) present(t *tableState, row cdc.Row) cdc.Row {
	if c.config.NullText {
		return t.withoutNullText(row)
	}
	return row
}

// getRow is getRows for one key, without the slices that a hit does not need.
func (c *Cache) getRow(ctx context.Context, t *tableState, key []string) (row cdc.Row, err error) {
	var entries []string
	if c.usesRedis() {
		var ticket readTicket
		if c.local != nil {
			if row, ticket = c.local.get(t, key, 0); !row.IsZero() {
				return row, nil
			}
		}
		if entries, err = c.reads.get(ctx, t.forms[0].key(key)); err == nil {
			if row = t.decode(entries[0], c.stampOf(t).text, key); !row.IsZero() {
				if c.hits.Add(1); c.local != nil {
					c.local.keep(ticket, row)
				}
				return row, nil
			}
		}
	}
	rows := make([]cdc.Row, 1)
	err = c.complete(ctx, t, [][]string{slices.Clone(key)}, entries, rows, false)
	return rows[0], err
}

func (c *Cache) getRows(ctx context.Context, t *tableState, keys [][]string, ignoreAbsent bool) ([]cdc.Row, error) {
	rows := make([]cdc.Row, len(keys))
	for start := 0; start < len(keys); start += keysPerLookup {
		end := min(start+keysPerLookup, len(keys))
		var err error
		if c.local != nil && c.usesRedis() {
			err = c.getLocal(ctx, t, keys[start:end], rows[start:end], ignoreAbsent)
		} else {
			err = c.getRemote(ctx, t, keys[start:end], rows[start:end], nil, ignoreAbsent)
		}
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// getLocal sets rows from this process, and the rest by getRemote.
func (c *Cache) getLocal(ctx context.Context, t *tableState, keys [][]string, rows []cdc.Row, ignoreAbsent bool) error {
	var positions []int
	var rest [][]string
	var tickets []readTicket
	since := c.since.Sub(c.local.born)
	for i, key := range keys {
		var ticket readTicket
		if rows[i], ticket = c.local.get(t, key, since); rows[i].IsZero() {
			positions, rest, tickets = append(positions, i), append(rest, key), append(tickets, ticket)
		}
	}
	if len(rest) == 0 {
		return nil
	}
	remote := make([]cdc.Row, len(rest))
	err := c.getRemote(ctx, t, rest, remote, tickets, ignoreAbsent)
	for i, row := range remote {
		rows[positions[i]] = row
	}
	return err
}

// getRemote sets rows from Redis or the store. With tickets it keeps the hits, but
// not what it loads: Redis reports only on keys that it has been read for.
func (c *Cache) getRemote(ctx context.Context, t *tableState, keys [][]string, rows []cdc.Row, tickets []readTicket, ignoreAbsent bool) error {
	var entries []string // Without them, the store answers.
	var stamp string
	if c.usesRedis() {
		if entries, _ = c.reads.get(ctx, t.forms[0].keys(keys)...); entries != nil {
			stamp = c.stampOf(t).text
		}
	}
	hits := 0
	for i, entry := range entries {
		if rows[i] = t.decode(entry, stamp, keys[i]); rows[i].IsZero() {
			continue
		}
		if hits++; tickets != nil {
			c.local.keep(tickets[i], rows[i])
		}
	}
	if c.hits.Add(int64(hits)); hits == len(keys) {
		return nil
	}
	return c.complete(ctx, t, keys, entries, rows, ignoreAbsent)
}
