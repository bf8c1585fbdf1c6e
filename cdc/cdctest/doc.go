// Package cdctest helps to test code that is built on package cdc.
//
// [Source] and [Sink] are in memory, for testing what stands between them.
// [Dimensions] is a store in memory, for testing lookups and joins.
// [TestSink] and [TestCheckpointStore] check that a sink or a checkpoint store
// of your own keeps its contract. Like those of testing/fstest, they return an
// error that lists every fault.
package cdctest
