package dim

import (
	"context"
	"errors"

	"github.com/dimflow/dimflow/cdc"
)

var (
	// ErrNoTable says that the store has no such table.
	ErrNoTable = errors.New("no such dimension table")

	// ErrBadDefinition says that the store can never hold a table as it is
	// defined: a name or an option is not allowed, or the existing table has
	// another key or a column that is not text.
	ErrBadDefinition = errors.New("bad table definition")
)

// Finder is what lookups need of a store. It is safe for concurrent use. Names
// are taken in any letter case.
type Finder interface {
	// Describe returns a table as the store has it now, or [ErrNoTable].
	Describe(ctx context.Context, table string) (Table, error)

	// Find returns, in any order and with all their columns, the rows whose
	// columns named in by equal one of the tuples in values, byte for byte.
	Find(ctx context.Context, table string, by []string, values [][]string) ([]cdc.Row, error)
}

// Applier is what a [Sink] needs of a store. Apply and Truncate heed the [Fence]
// that their context carries, as far as the store can.
type Applier interface {
	Finder

	// Check returns why the store is sure to refuse w, or nil. It does no I/O.
	Check(w Write) error

	// Apply makes writes durable, at most one for each key. It returns those
	// that the store refuses for good, and has then made all the others. After
	// an error any of them may have been made. A table or column that this store
	// has defined, and that has been dropped since, is made again: see
	// [ReportDamage].
	Apply(ctx context.Context, writes []Write) ([]Refusal, error)

	// Truncate deletes every row of a table.
	Truncate(ctx context.Context, table string) error

	// Stored returns v as it reads back from this store: Phoenix turns empty
	// text into NULL.
	Stored(v cdc.Value) cdc.Value
}

// Writer is what the job needs of a store.
type Writer interface {
	Applier

	// Scan returns up to limit rows in the byte order of their keys, starting
	// past the key after, or at the first row if after is nil.
	Scan(ctx context.Context, table string, after []string, limit int) ([]cdc.Row, error)

	// Define creates the table or adds the columns that it lacks, and never
	// drops anything. It returns the table as stored, which may have more
	// columns. Several processes may race to define one table.
	Define(ctx context.Context, table Table) (Table, error)
}

// Store holds dimension tables. It is safe for concurrent use. Each method
// makes one attempt, and [cdc.IsRetryable] says whether another can help.
//
// To add behaviour to a store, embed it and override the methods that matter.
// Package storetest checks a store of your own.
type Store interface {
	Writer

	// Tables returns the tables' names, sorted, without those for which
	// [IsOwnTable] is true.
	Tables(ctx context.Context) ([]string, error)

	// Count returns the number of rows in a table.
	Count(ctx context.Context, table string) (int64, error)

	// Plan returns the DDL that Define would run now, and changes nothing.
	Plan(ctx context.Context, table Table) ([]string, error)
}

// Write is an upsert or a delete of one row.
type Write struct {
	// Row is under a [Table.Layout], and holds at least the key. In an upsert,
	// an absent column keeps its stored value and NULL clears it.
	Row    cdc.Row
	Delete bool
}

// Refusal is a write that the store can never make.
type Refusal struct {
	Index int   // in the writes given to Apply
	Err   error // the cause; it holds no row values
}

// Upstream reads the tables that dimensions are copied from, as they are now.
// It is safe for concurrent use. A mysqlcdc.Reader is one. Each method makes
// one attempt, and [cdc.IsRetryable] says whether another can help.
type Upstream interface {
	// Tables returns the layouts of the tables in reach.
	Tables(ctx context.Context) ([]*cdc.Table, error)

	// Find returns the rows whose columns named in by have, as [Text], one of
	// the tuples in values, byte for byte. It sees every transaction that was
	// in the binlog when it was called.
	Find(ctx context.Context, table *cdc.Table, by []string, values [][]string) ([]cdc.Row, error)

	// Scan calls visit with every row of a table, a page at a time, and stops
	// at its first error. The pages need not be of one moment.
	Scan(ctx context.Context, table *cdc.Table, visit func([]cdc.Row) error) error
}
