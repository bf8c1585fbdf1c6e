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
// What the stream alone cannot put right, such as a new column, a gap or a
// cascade, is written as a debt in a ledger, which is a table of the store. One
// instance pays the debts in the background, by checking the dimensions against
// [Config.Upstream]. docs/healing.md has the causes and the safeguards.
//
// With [Config.Facts], the same pass sends the changes that fact rules take to topics.
// They are durable before the source's position moves. See docs/facts.md.
//
// # Invariants
//
//   - No change is read until the rules are complete and known to be current.
//   - A batch sees one version of the rules.
//   - A rule and a source table are in the ledger before any row is written by them.
//   - A debt is durable before its cause is forgotten: before the DDL is run, or
//     the change committed.
//   - The ledger's position moves only once the store has committed and the cache
//     is invalidated. The source's moves after that, and after the dead letters.
//   - Every write is made under the fence of the source's claim, so one that lands
//     after the claim has ended changes nothing.
//
// # The caller's duties
//
//  1. Give an Upstream wherever MySQL can be reached. Without one, watch [Stats.Owed].
//  2. To invalidate a cache, wrap the store in a dimcache.Invalidator.
//  3. Pass the context on in any source or store that wraps another, and pass on
//     whole batches. Such a store sees the ledger's writes too: see [dim.IsOwnTable].
//  4. Change [Config.Version] when a Step starts to give other rows.
//  5. Close the source, the rules' source and the store after Run returns.
//
// The job knows its parts only as interfaces, so a program links just the
// sources and stores that it uses.
package dimjob
