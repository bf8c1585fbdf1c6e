package cdc

import (
	"fmt"
	"strconv"
	"time"
)

// Op says what a [Change] does. Later releases may add more, so ignore those
// that you do not know.
type Op uint8

// The operations, each with the fields of the Change that it sets besides Table.
const (
	OpRead          Op = iota + 1 // a snapshot or a bootstrap found the row: After
	OpInsert                      // After
	OpUpdate                      // Before and After
	OpDelete                      // Before
	OpTruncate                    // every row of the table is gone
	OpSchema                      // any other DDL statement: Schema
	OpSnapshotStart               // the table's OpRead changes follow, among its other changes
	OpSnapshotEnd                 // the table's snapshot is complete
	OpUnlogged                    // rows may have changed with no row events: Unlogged. See [Selection.Unlogged]
)

var opNames = [...]string{"", "read", "insert", "update", "delete", "truncate", "schema", "snapshot-start", "snapshot-end", "unlogged"}

// String returns the operation's name in lower case, such as "insert".
func (op Op) String() string {
	if op > 0 && int(op) < len(opNames) {
		return opNames[op]
	}
	return "Op(" + strconv.Itoa(int(op)) + ")"
}

// IsRow reports whether the operation is on one row: a read, an insert, an
// update or a delete.
func (op Op) IsRow() bool { return op >= OpRead && op <= OpDelete }

// Change is one event in a stream.
type Change struct {
	Op Op

	// Table is never nil, and is the layout of Before and After. For OpSchema
	// it is the layout after the statement, or the last one of a dropped
	// table. For a statement on a whole database it has no Name.
	Table *Table

	// Before and After are the row's images. Under binlog_row_image=MINIMAL or
	// NOBLOB they are partial: a column that is absent from an update's After
	// did not change, and Before may hold only the key.
	Before, After Row

	// Schema is set for OpSchema, and for OpTruncate if the statement is known.
	Schema *SchemaChange

	// Unlogged is set for OpUnlogged.
	Unlogged *Unlogged

	// Time is when MySQL made the change, or when a snapshot read the row. It
	// is no version: only the stream's order is.
	Time time.Time

	// Binlog is where MySQL logged the change, as far as the input tells.
	Binlog Binlog

	// Position is where the source read the change.
	Position Position

	// Record is the message that the change was decoded from, if any, for the
	// dead letters. It must not be modified.
	Record []byte
}

// Row returns the image that the change is about: Before for a delete, and
// otherwise After.
func (c *Change) Row() Row {
	if c.Op == OpDelete {
		return c.Before
	}
	return c.After
}

// Changes reports whether c is an update that gives any of these columns
// another value. With a key's columns, it tells whether the row gets a new key.
func (c *Change) Changes(columns []int) bool {
	for _, i := range columns {
		before, after := c.Before.Value(i), c.After.Value(i)
		if !before.IsAbsent() && !after.IsAbsent() && (before.text != after.text || before.IsNull() != after.IsNull()) {
			return c.Op == OpUpdate
		}
	}
	return false
}

// SchemaChange is a DDL statement's effect on one table or database. A
// statement that touches several gives a Change for each.
type SchemaChange struct {
	Action SchemaAction

	// SQL is the statement as it was logged.
	SQL string

	// Old is the layout before an AlterTable, under its old name, if known.
	Old *Table
}

// Unlogged says which of a table's rows MySQL may have changed without logging
// them, as DDL and foreign keys do. A reader that keeps them must read them again.
// Its Change has a Time by which MySQL had made the change, so every row change
// that came before has that Time or an earlier one.
type Unlogged struct {
	// Cause says what happened, for people. It holds no row values.
	Cause string

	// Columns are those whose values may have changed, by their names before and
	// after. None means any column, and that rows may have come or gone.
	Columns []string

	// Emptied says that the table has been created, and that all its rows are
	// logged. A reader that dropped the earlier rows at that [CreateTable] is done.
	Emptied bool

	// Written says that statements wrote rows which cannot be delivered, as when
	// they were logged as SQL. A reader of each insert has missed some.
	Written bool

	// Discarded says that the table cannot be read until its tablespace is
	// imported, which is reported too.
	Discarded bool

	// By, if not empty, narrows it to the rows whose columns of these names had,
	// or now have, one of the tuples in Values. Whatever Columns says, the reader
	// must drop those that are gone: a later report may know them by other values.
	By     []string
	Values [][]Value
}

// SchemaAction says what a DDL statement did.
type SchemaAction uint8

// The actions. Renaming a table is an AlterTable.
const (
	CreateTable SchemaAction = iota + 1
	AlterTable
	DropTable
	TruncateTable
	CreateDatabase
	AlterDatabase
	DropDatabase
)

// Binlog places a change in MySQL's binary log. It is zero for snapshot rows.
type Binlog struct {
	File     string
	Offset   int64  // where the change's event starts
	GTID     string // of its transaction, if GTIDs are on
	Query    string // the statement that changed the row, if the source was asked for it
	XID      uint64 // of its transaction, or 0 if that has none or it is not known
	ServerID uint32
	ThreadID uint32
	EventRow int32 // the row's index in its event
	TxRow    int32 // the row's index among those delivered of its transaction
	LastInTx bool  // the row is the last delivered of its transaction
}

// Medium is the sort of place that a [Position] is in.
type Medium uint8

// The media, each with the meaning of a Position's Name and Offset.
const (
	InFile     Medium = iota + 1 // a file, and a line that counts from 1
	InTopic                      // a Kafka topic, and an offset in Partition
	InBinlog                     // a binlog file, and a byte offset
	InSnapshot                   // a table, and a row that counts from 1
)

// Position is where a source read a record, for people to find it again.
type Position struct {
	Name      string
	Offset    int64
	Partition int32
	Medium    Medium
}

// String returns the position in words, such as "topic_db partition 2 offset 7".
func (p Position) String() string {
	switch p.Medium {
	case InFile:
		return fmt.Sprintf("%s line %d", p.Name, p.Offset)
	case InTopic:
		return fmt.Sprintf("%s partition %d offset %d", p.Name, p.Partition, p.Offset)
	case InBinlog:
		return fmt.Sprintf("%s:%d", p.Name, p.Offset)
	case InSnapshot:
		return fmt.Sprintf("snapshot of %s row %d", p.Name, p.Offset)
	default:
		return "unknown position"
	}
}
