package phoenix

import (
	"context"
	"sync"
	"time"
)

// tableSet holds each table for a time after it was last added.
type tableSet struct{ added sync.Map }

// heldFor outlasts a late commit, so that a table is not taken for fenced while
// a write with no stamp may still land on it.
const heldFor = 20 * time.Minute

func (s *tableSet) has(table string) bool {
	added, ok := s.added.Load(table)
	return ok && time.Since(added.(time.Time)) < heldFor
}

// stopStamping adds a table to a set of those that take no stamp. Its next write
// waits until the stamps that it has had are past.
func (d *dialect) stopStamping(set *tableSet, table string) {
	if !set.has(table) {
		d.gate.hold(maxLead + commitGap)
	}
	set.added.Store(table, time.Now())
}

// indexes knows which of the schema's tables have a secondary index.
type indexes struct {
	tableSet
	mu     sync.Mutex
	readAt time.Time
}

const onlyIndexes = " AND TABLE_TYPE = 'i' AND COLUMN_NAME IS NULL AND COLUMN_FAMILY IS NULL"

// readIndexes asks the catalog, unless it was asked within maxAge.
func (d *dialect) readIndexes(ctx context.Context, maxAge time.Duration) error {
	d.indexed.mu.Lock()
	fresh := time.Since(d.indexed.readAt) < maxAge
	d.indexed.mu.Unlock()
	if fresh {
		return nil
	}
	rows, err := d.catalog(ctx, "DATA_TABLE_NAME", onlyIndexes)
	if err != nil {
		return err
	}
	for _, row := range rows {
		d.stopStamping(&d.indexed.tableSet, row[0])
	}
	d.indexed.mu.Lock()
	defer d.indexed.mu.Unlock()
	d.indexed.readAt = time.Now()
	return nil
}

// FindsKeysFirst is true of a table with an index, as Phoenix uses one only for
// a query all of whose columns it holds. Every index holds the key.
func (d *dialect) FindsKeysFirst(ctx context.Context, table string) (bool, error) {
	err := d.readIndexes(ctx, time.Minute)
	return d.indexed.has(table), err
}
