// Package dimflow is the map of a module that runs the dimension (DIM) layer of
// a real-time warehouse. It has no code of its own: import the packages that
// you need.
//
// Changes and their transport:
//
//   - [github.com/dimflow/dimflow/cdc]: changes, sources, sinks, and the loop that joins them
//   - [github.com/dimflow/dimflow/cdc/mysqlcdc]: MySQL and MariaDB as a source
//   - [github.com/dimflow/dimflow/cdc/kafkacdc], [github.com/dimflow/dimflow/cdc/jsonl]: Kafka, files and pipes
//   - [github.com/dimflow/dimflow/maxwell], [github.com/dimflow/dimflow/debezium],
//     [github.com/dimflow/dimflow/cdc/canaljson]: the JSON formats
//
// The DIM job:
//
//   - [github.com/dimflow/dimflow/broadcast]: a join with state that another stream writes
//   - [github.com/dimflow/dimflow/broadcast/tableprocess]: the rules, and routing by them
//   - [github.com/dimflow/dimflow/broadcast/dimjob]: the whole job
//   - [github.com/dimflow/dimflow/broadcast/dimjob/open]: the job and its parts, from addresses
//   - [github.com/dimflow/dimflow/broadcast/dimjob/audit]: plan, verify and repair
//   - [github.com/dimflow/dimflow/maxwell/bootstrap]: asking Maxwell for a table's rows
//
// Dimension tables:
//
//   - [github.com/dimflow/dimflow/cdc/dim]: what they are, and what a store of them offers
//   - [github.com/dimflow/dimflow/phoenix], [github.com/dimflow/dimflow/cdc/sqlsink]: Phoenix, MySQL and SQLite
//   - [github.com/dimflow/dimflow/cdc/hbasestore]: plain HBase
//   - [github.com/dimflow/dimflow/dimcache]: lookups through Redis that are never stale
//   - [github.com/dimflow/dimflow/dimcache/dimjoin]: facts joined with them, as one SQL statement says
//
// Around them:
//
//   - [github.com/dimflow/dimflow/cdc/metrics]: Prometheus metrics, health and readiness
//   - [github.com/dimflow/dimflow/cdc/cdctest]: fakes and conformance suites for your tests
//   - [github.com/dimflow/dimflow/cdc/dim/storetest]: the conformance suite for a store of your own
package dimflow
