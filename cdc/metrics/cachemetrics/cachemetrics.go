// Package cachemetrics has the Prometheus collectors of package dimcache.
package cachemetrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/dimflow/dimflow/cdc/metrics/internal/collect"
	"github.com/dimflow/dimflow/dimcache"
)

// Cache collects the dimflow_cache_ metrics from [dimcache.Cache.Stats].
func Cache(stats func() dimcache.Stats) prometheus.Collector {
	return collect.New("cache", stats, func(r *collect.Report, s dimcache.Stats) {
		hits := r.Counters("hits_total", "Rows and marks of absence that were found in the cache.", "tier")
		hits(float64(s.Hits-s.LocalHits), "redis")
		hits(float64(s.LocalHits), "local")
		r.Counter("misses_total", "Entries that came from the store.", s.Misses)
		r.Counter("garbled_total", "Entries of ours that could not be used.", s.Garbled)
		r.Counter("store_queries_total", "Queries of the store.", s.StoreQueries)
		r.Counter("store_failures_total", "Queries of the store that failed.", s.StoreErrors)
		r.Counter("redis_failures_total", "Calls to Redis that failed.", s.RedisErrors)
		r.Flag("redis_failing", "1 while lookups go to the store because Redis does not answer.", s.RedisDown)
		r.Gauge("local_bytes", "Size of the rows that are held in this process.", float64(s.LocalBytes))
	})
}

// Invalidator collects the dimflow_invalidator_ metrics from [dimcache.Invalidator.Stats].
func Invalidator(stats func() dimcache.InvalidatorStats) prometheus.Collector {
	return collect.New("invalidator", stats, func(r *collect.Report, s dimcache.InvalidatorStats) {
		r.Counter("rows_total", "Rows that were invalidated.", s.Rows)
		r.Counter("sweeps_total", "Whole tables that were invalidated.", s.Sweeps)
		r.Counter("failures_total", "Invalidations that failed.", s.RedisErrors)
		r.Gauge("other_stores", "Other stores whose writers use the same keys on this Redis.", float64(s.OtherStores))
	})
}
