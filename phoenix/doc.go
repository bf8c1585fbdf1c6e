// Package phoenix keeps dimension tables in Apache Phoenix, through its Query
// Server, or with the rows going straight to HBase if the address names ZooKeeper.
//
// [Open] returns a [Store]: a [dim.Store] for [dim.Sink] to write and for lookups
// to read. [Store.Query] and [QueryAs] run your own SELECTs, into maps and structs.
//
// Each write is stamped by HBase's clock, so one that lands late changes nothing
// that was written after it. Where Phoenix takes no stamp, [dim.Sink] watches for
// late writes instead: see [Config.SettleTime]. The caller's duties are:
//
//  1. Let one Store at a time write each key, under a [dim.Fence] if that changes hands.
//  2. Keep each Store on one Query Server: a load balancer must be sticky.
//  3. After an error, apply the same writes or newer ones again. Some may
//     already have been made, as a commit is not atomic.
//
// Phoenix stores empty text as NULL, so a key cannot be empty.
package phoenix
