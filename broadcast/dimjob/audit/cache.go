package audit

import (
	"context"
	"strings"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

// staleEntry is an entry that is not what the store has.
type staleEntry struct {
	dim.CacheEntry
	columns []string
	cause   string
}

// checkCache looks up each of a table's entries in the store.
func (v *verification) checkCache(ctx context.Context, d *dimension) error {
	if stored, err := v.sides.Describe(ctx, d.Name); stored.Name == "" {
		return err
	}
	return v.sides.Do(ctx, "read the cache of "+d.Name, func() error {
		return v.config.Cache.Walk(ctx, d.Name, reconcile.InPages(v.page, func(page []dim.CacheEntry) error {
			stale, err := d.staleAmong(ctx, page)
			if err != nil {
				return err
			}
			var suspects []suspect
			for _, entry := range page {
				if _, is := stale[entry.RedisKey]; is {
					suspects = append(suspects, suspect{
						key: cloneKey(entry.Key), redisKey: strings.Clone(entry.RedisKey), seen: fingerprint(v.seed, entry.Row),
					})
				}
			}
			v.stats.update(func(s *Stats) { s.Entries += int64(len(page)) })
			return v.endPage(ctx, round{dimension: d, suspects: suspects, reread: v.recheckEntries}, len(page))
		}))
	})
}

// staleAmong returns the entries that differ from the store, by their Redis keys.
func (d *dimension) staleAmong(ctx context.Context, entries []dim.CacheEntry) (map[string]staleEntry, error) {
	var keys [][]string
	for _, entry := range entries {
		if entry.Key != nil {
			keys = append(keys, entry.Key)
		}
	}
	stored, err := d.FindStored(ctx, keys)
	if err != nil {
		return nil, err
	}
	stale := map[string]staleEntry{}
	for _, entry := range entries {
		if entry.Row.IsZero() || entry.Key == nil {
			stale[entry.RedisKey] = staleEntry{entry, nil, causeGarbled}
		} else if row := stored[rowkey.Of(entry.Key)]; row.IsZero() {
			stale[entry.RedisKey] = staleEntry{entry, nil, causeRowGone}
		} else if columns := d.Mismatches(entry.Row, row); len(columns) > 0 {
			stale[entry.RedisKey] = staleEntry{entry, columns, causeNotCleared}
		}
	}
	return stale, nil
}

// recheckEntries watches only the entry for change: one that stays while its row moves on is stale.
func (v *verification) recheckEntries(ctx context.Context, d *dimension, suspects []suspect) (left []suspect, err error) {
	places := make([]dim.CacheEntry, len(suspects))
	for i, s := range suspects {
		places[i] = dim.CacheEntry{RedisKey: s.redisKey, Key: s.key}
	}
	var entries []dim.CacheEntry
	err = v.sides.Do(ctx, "read the cache of "+d.Name, func() (err error) {
		entries, err = v.config.Cache.Reread(ctx, d.Name, places)
		return err
	})
	if err != nil {
		return nil, err
	}
	stale, err := d.staleAmong(ctx, entries)
	if err != nil {
		return nil, err
	}
	var confirmed []staleEntry
	for _, s := range suspects {
		switch entry, is := stale[s.redisKey]; {
		case !is:
		case s.confirmedBy(fingerprint(v.seed, entry.Row)):
			confirmed = append(confirmed, entry)
		default:
			left = append(left, s)
		}
	}
	return left, v.foundEntries(ctx, d, confirmed)
}

func (v *verification) foundEntries(ctx context.Context, d *dimension, stale []staleEntry) error {
	if v.repairs && len(stale) > 0 {
		entries := make([]dim.CacheEntry, len(stale))
		for i := range stale {
			entries[i] = stale[i].CacheEntry
		}
		if err := v.sides.Do(ctx, "evict entries of "+d.Name, func() error { return v.config.Cache.Evict(ctx, entries) }); err != nil {
			return err
		}
	}
	for _, entry := range stale {
		f := d.finding(Stale, entry.Key, entry.cause)
		f.Columns, f.RedisKey, f.Repaired = entry.columns, entry.RedisKey, v.repairs
		if err := v.found(f); err != nil {
			return err
		}
	}
	return nil
}
