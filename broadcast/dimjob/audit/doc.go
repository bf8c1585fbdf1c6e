// Package audit looks after the DIM job from outside, while the job runs.
//
//   - [Auditor.Plan] says what a set of rules would do, and what is wrong with it.
//   - [Auditor.Verify] compares MySQL, the store and the cache, key by key.
//   - [Auditor.Repair] also corrects what it finds.
//   - [Auditor.Replay] repairs the rows that dead letters are about.
//
// Rows go through the job's own pipeline, so give an [Auditor] the job's rules,
// Routing, KeepDeleted and Step, and an Upstream that reaches every database that
// the job takes. The store's ledger says what wrote each table: a repair refuses
// one of another pipeline, and deletes nothing from one whose feeders it cannot all reach.
//
// # The second writer
//
// A repair can read a row, be overtaken by the job with a newer one, and then
// write the older. So after each write it reads MySQL and the store again, and
// writes again until they agree. Its keys are owed in the ledger meanwhile, so
// if it is killed in that moment the job, or the next repair, finishes its work.
package audit
