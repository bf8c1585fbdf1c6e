// Package dimjob is the whole DIM job: it follows the rules, keeps the
// dimension tables in step with them, puts a stream of changes through them, and
// writes the rows to a store.
//
//	source ──▶ pipeline ──▶ one write a key ──▶ store ──▶ cache
//	              ▲
//	rules ──▶ validate ──▶ create and alter tables ──▶ compile
//
// # Design
//
// One goroutine follows the rules, and publishes a version only once its tables
// exist. [Job.Run]'s own goroutine reads a batch, which carries the version that
// it was read under, and writes it by that version's [tableprocess.Router].
//
// # Invariants
//
//   - No change is read until the rules are complete and known to be current.
//   - A batch sees one version of the rules.
//   - The source's position moves only once the store has committed, the cache
//     is invalidated and the dead letters are durable.
//
// # The caller's duties
//
//  1. Close the source, the rules' source and the store after Run returns.
//  2. To invalidate a cache, wrap the store in a dimcache.Invalidator.
//  3. Pass the context on in any source or store that wraps another.
//
// The job knows its parts only as interfaces, so a program links just the
// sources and stores that it uses.
package dimjob
