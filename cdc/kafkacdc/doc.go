// Package kafkacdc reads and writes changes in a Kafka topic, in any format that
// has a [cdc.Decoder] or a [cdc.Encoder], and keeps dead letters in one.
// [Facts] writes the topics of the DIM job's fact rules.
//
// Every config takes franz-go's options, which is the way to TLS and SASL. The
// options that safety depends on, such as those for commits, isolation,
// acknowledgements and partitioning, are this package's and cannot be replaced.
// No constructor connects. The first call that needs Kafka does, and rides out
// an outage under the config's Retry.
//
// # Design
//
// Two parts of a [Source] decide, with no I/O and no clock: the lease says when
// the reader may write, and the progress follows each record from its fetch to
// its commit. Four parts talk to Kafka, and report to those two: the member stays
// in the group, the placer finds where a partition starts, the fetcher fills the
// queue, and the watcher asks for the topic's ends. These invariants hold:
//
//   - Only Commit moves an offset past a record that was delivered.
//   - A claim has one lease for all its life, and the next claim starts at a commit.
//   - A lease ends before another member can have any of its partitions.
//   - If it ends with changes uncommitted, every partition goes back to its commit.
//   - Records that Kafka has lost are never skipped in silence. The source stops or,
//     under [cdc.Selection.Heals], joins anew and reports a [cdc.Part.Gap].
//
// # The caller's duties
//
// [cdc.Run] does the first three.
//
//  1. Make all that Next has returned durable before Commit.
//  2. Commit when a batch's More is false: a rebalance may be waiting for it.
//  3. Start no write once a batch's Lease has ended. After [cdc.ErrRevoked], drop
//     what is buffered and read on.
//  4. Close the source, or its partitions wait for the session timeout.
package kafkacdc
