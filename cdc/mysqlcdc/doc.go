// Package mysqlcdc reads MySQL and MariaDB as a stream of changes: a snapshot
// of the tables, and then the binlog.
//
// A [Source] takes no locks and writes nothing. Its user needs SELECT,
// REPLICATION SLAVE and REPLICATION CLIENT, and the server needs
// binlog_format=ROW; [NewSource] names whatever is missing. With a
// [CheckpointStore] it resumes where the last one was committed, even inside a
// table or a transaction. A [Reader] reads the same tables as they are now.
//
// DDL and foreign keys change rows with no row events. A reader that sets
// [cdc.Selection.Unlogged] is told which, and [Reader.Watch] tells one that
// takes its rows from elsewhere.
//
// # The caller's duties
//
// [cdc.Run] does its share of the first four.
//
//  1. Call Next, Commit, Select and Close from one goroutine.
//  2. Apply changes in order and by key. Delivery is at-least-once.
//  3. Commit only when all that Next has returned is durable, and always before
//     reading on after a batch whose More is false.
//  4. Start no write once a batch's Lease has ended, and at [cdc.ErrRevoked] drop
//     what is not flushed. Only a source with an [SQLStore] gives leases.
//  5. Empty a copy of a table with no key at its OpSnapshotStart.
//  6. Close the source, and then its checkpoint store.
//
// # Invariants
//
//   - Replaying the output gives the tables. A snapshot's rows are the table's at
//     the place in the stream where they go out, so none undoes a later change.
//   - Each row is decoded under the layout of its time, or the source stops.
//   - No row goes out before its transaction's commit has been read.
//   - Between two calls, the source's state is exactly what it has delivered.
//     Commit only copies that state, so a checkpoint is never ahead of the reader.
//   - Changes that the binlog has lost are never skipped in silence: the source
//     stops with [ErrBinlogLost], or tells a reader that heals of the gap.
//   - Once another process has taken a checkpoint over, this one cannot save it.
//
// # Design
//
// Goroutines do the I/O, and hold nothing that a checkpoint needs. The parts that
// decide run inside Next, and use no connection. The loop joins the two:
//
//	I/O           decides
//	feed          stream, txDecoder  whole transactions become changes
//	layoutLoader  layouts            each table's columns at the stream's position
//	chunkReaders  snapshots, tags    which key ranges to read, and when they go out
//	cascades      txDecoder          which rows foreign keys may have changed
//	surveyor      txDecoder          which tables had DDL that the binlog leaves out
//	endPoller     freshness          the time up to which all is delivered
//	checkpointer  batcher            where a batch ends, and when a save cannot wait
//
// The claimant runs one loop for each [cdc.Claim]. It starts another from the last
// commit when a lease has ended, and from the log's end after a gap.
//
// A snapshot is read in chunks while the stream flows, as in Netflix's DBLog. A
// chunk is read at some moment between two places in the binlog: where it was
// planned, and the log's end after the read. It goes out once the stream has passed
// both, with the changes since the first applied to it. Keys are only ever compared
// for equality, as MySQL's collations and Go's order differ.
package mysqlcdc
