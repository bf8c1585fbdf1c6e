// Package dimcache looks up dimension rows through Redis, and never serves a
// stale one: once an invalidation has returned, no lookup that starts later
// sees the older row. Its keys and JSON are those of the Java job's DimUtil, so
// Java and Go readers can share one Redis.
//
// A service reads through a [Cache], over a store or a [Loader]: as rows, as
// its own structs with [Table], or joined to facts with [Enricher]. The job
// that writes the store wraps it in an [Invalidator].
//
// A reader that misses takes a lease in a key beside the row's, reads the
// store, and fills only if it still has the lease. An invalidation deletes
// both keys, so a load that a write has overtaken is never cached.
//
// Each entry is stamped with the store that it came from, and with the life of
// Redis, which a restart or a failover ends. Any other stamp is a miss, so two
// stores never serve each other's rows, and an old dump brings no row back.
//
// The caller has two duties: every write to the store goes through an
// [Invalidator] or is followed by [Cache.Invalidate], and all readers and
// writers of a store have one [KeyLayout].
package dimcache
