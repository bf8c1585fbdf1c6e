// Package hbasestore keeps dimension tables in plain HBase 2.x, with no Phoenix.
//
// Its tables are those of the Java job that reads table_process_dim. The row key
// is the key column's text. Each column that is not NULL is one cell of one
// family, named as its source column is. A row holds no cell of dimflow's own:
// what HBase does not know of a table, its columns and key, is in the table
// dimflow_tables. For a table that is not listed there, the store learns them
// from its rows.
//
// Each write has a timestamp from one counter in HBase, which follows HBase's
// clock. So a put or a delete that lands late changes nothing.
//
// The store speaks HBase's own RPC, and must reach ZooKeeper, the master and every
// region server. It has no Kerberos and no TLS.
package hbasestore
