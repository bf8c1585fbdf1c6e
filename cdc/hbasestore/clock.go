package hbasestore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/hbase"
	"github.com/dimflow/dimflow/internal/store/storekit"
	"github.com/dimflow/dimflow/internal/util/pause"
)

const (
	// clockRow is the catalog's row that gives out stamps. No table can have that name.
	clockRow = "#clock"

	// longestWait is how long a write waits for a cell from the future before it fails, to say why.
	longestWait = 5 * time.Second
)

// clock gives writes their timestamps. In HBase the newest timestamp wins, whatever
// the order of arrival. All writers take theirs from one cell, so each is above all
// earlier ones, and a write is sent only if its lease holds after it has its stamp.
// A successor's stamps are therefore higher, and no machine's clock matters.
type clock struct {
	catalog  *catalog
	pinned   storekit.PerFence[atomic.Int64]
	searched sync.Map // the paths of the tables that have no cells from the future
}

// tick returns a new stamp. The first in a namespace makes the catalog.
func (c *clock) tick(ctx context.Context) (int64, error) {
	path := c.catalog.path(catalogName)
	stamp, err := c.catalog.client.Tick(ctx, path, clockRow, usualFamily)
	if !errors.Is(err, dim.ErrNoTable) {
		return stamp, err
	}
	if err := c.catalog.create(ctx, catalogName, usualFamily); err != nil {
		return 0, err
	}
	c.searched.Clear() // A new counter starts at the server's clock, which may be behind the old one.
	return c.catalog.client.Tick(ctx, path, clockRow, usualFamily)
}

// stamps are those of one call. Instances write the job's own tables by turns, so those are never pinned.
type stamps struct{ rows, own int64 }

func (s stamps) of(t *table) int64 {
	if dim.IsOwnTable(t.Name) {
		return s.own
	}
	return s.rows
}

// take returns the stamps for writes to tables under the context's fence.
func (c *clock) take(ctx context.Context, tables ...*table) (stamps, error) {
	for _, t := range tables {
		if err := c.outwaitEarlierWriters(ctx, t); err != nil {
			return stamps{}, err
		}
	}
	now, err := c.tick(ctx)
	if err != nil {
		return stamps{}, err
	}
	s, fence := stamps{rows: now, own: now}, dim.FenceOf(ctx)
	if fence != nil && fence.Pinned {
		raisedAt := c.pinned.Of(fence)
		raisedAt.CompareAndSwap(0, now)
		s.rows = raisedAt.Load()
	}
	return s, fence.Err()
}

// outwaitEarlierWriters holds the first write to a table while that has a cell or a
// delete from the future, which would hide it. The Java job's are stamped by each
// region server's clock. The search is quick, as a server skips the files that are too old.
func (c *clock) outwaitEarlierWriters(ctx context.Context, t *table) error {
	if _, done := c.searched.Load(t.path); done {
		return nil
	}
	newest, err := c.tick(ctx)
	if err != nil {
		return err
	}
	err = c.catalog.client.Scan(ctx, t.path, hbase.Scan{Family: t.Family, Since: newest + 1, Raw: true}, func(cells []hbase.Cell) error {
		for _, cell := range cells {
			newest = max(newest, cell.Stamp)
		}
		return nil
	})
	if err == nil {
		err = c.reach(ctx, t, newest)
	}
	if err == nil {
		c.searched.Store(t.path, true)
	}
	return err
}

func (c *clock) reach(ctx context.Context, t *table, stamp int64) error {
	for {
		now, err := c.tick(ctx)
		if err != nil || now >= stamp {
			return err
		}
		if stamp-now > longestWait.Milliseconds() {
			return cdc.Retryable(fmt.Errorf("%s has a cell stamped %d s ahead of HBase's clock, which would hide a write, so writes wait; "+
				"correct the clock of whatever wrote it, or drop the table to have it made again", t.path, (stamp-now)/1000))
		}
		if err := pause.For(ctx, time.Duration(stamp-now)*time.Millisecond); err != nil {
			return err
		}
	}
}
