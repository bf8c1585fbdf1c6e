package dimcache

import (
	"context"
	"fmt"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/store/structscan"
)

// Table looks up one table's rows as values of the struct type T. It is safe
// for concurrent use.
//
// A field takes the column named by its `db` tag, or else the one with its own
// name, in any letter case and ignoring underscores. A field with no column is
// an error, unless it is tagged `db:"-"` or `db:",optional"`.
//
// A field may be a string, a []byte, a bool, a number, a time.Time, or any
// sql.Scanner or encoding.TextUnmarshaler, such as an exact decimal. For NULL
// use a pointer or sql.Null; a plain string reads it as empty.
type Table[T any] struct {
	cache   *Cache
	name    string
	scanner structscan.Scanner[T]
}

// NewTable returns a typed view of a table. It does no I/O.
func NewTable[T any](cache *Cache, table string) *Table[T] {
	return &Table[T]{cache: cache, name: table, scanner: structscan.Scanner[T]{Location: cache.config.Location}}
}

// Get is [Cache.Get] for a T.
func (t *Table[T]) Get(ctx context.Context, key ...string) (value T, found bool, err error) {
	row, found, err := t.cache.Get(ctx, t.name, key...)
	if found {
		value, err = t.Scan(row)
	}
	return value, found && err == nil, err
}

// GetMany is [Cache.GetMany] for a T. It has nil where there is no row.
func (t *Table[T]) GetMany(ctx context.Context, keys [][]string) ([]*T, error) {
	rows, err := t.cache.GetMany(ctx, t.name, keys)
	if err != nil {
		return nil, err
	}
	values, err := t.scanAll(rows)
	if err != nil {
		return nil, err
	}
	found := make([]*T, len(rows))
	for i, row := range rows {
		if !row.IsZero() {
			found[i] = &values[i]
		}
	}
	return found, nil
}

// Find is [Cache.Find] for a T.
func (t *Table[T]) Find(ctx context.Context, where map[string]string) ([]T, error) {
	rows, err := t.cache.Find(ctx, t.name, where)
	if err != nil {
		return nil, err
	}
	return t.scanAll(rows)
}

// Scan returns any row as a T, such as one from an [Enricher].
func (t *Table[T]) Scan(row cdc.Row) (T, error) {
	var value, zero T
	if err := t.scan(row, &value); err != nil {
		return zero, err
	}
	return value, nil
}

func (t *Table[T]) scanAll(rows []cdc.Row) ([]T, error) {
	values := make([]T, len(rows))
	for i, row := range rows {
		if row.IsZero() {
			continue
		}
		if err := t.scan(row, &values[i]); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// scan clones the row, so that a value that is kept does not keep its block.
func (t *Table[T]) scan(row cdc.Row, value *T) error {
	if err := t.scanner.Scan(row.Clone(), value); err != nil {
		return fmt.Errorf("dimcache: %s: %w", t.name, err)
	}
	return nil
}
