package dimjob

import (
	"context"
	"slices"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

const (
	shardPage = 1000

	// maxPendingOwners is how many owners end a flush early.
	maxPendingOwners = 20_000
)

// shardGuard keeps one feeder of a dimension from deleting another's rows, where no upstream can tell them apart.
type shardGuard struct {
	books  *books
	owners *ledger.Owners
	sink   cdc.Sink
}

// shardChange is a routed change of a feed whose owners are kept.
type shardChange struct {
	*feed
	*cdc.Change
}

// admit takes from changes, in place, their removals of rows that another feeder
// has written since. A change that is left with nothing to do has a zero Op.
func (g *shardGuard) admit(ctx context.Context, changes []shardChange) error {
	oldIDs := make([]string, len(changes))
	for i, c := range changes {
		if !c.Before.IsZero() && !g.books.KeepDeleted {
			oldIDs[i] = ledger.RowID(c.Dimension, dim.Key(c.Before))
		}
	}
	owners, err := g.find(ctx, slices.DeleteFunc(slices.Clone(oldIDs), func(id string) bool { return id == "" }))
	if err != nil {
		return err
	}
	set := func(id, feeder string) {
		owners[id] = feeder
		g.owners.Set(id, feeder)
	}
	for i, c := range changes {
		isNew := c.Op != cdc.OpUpdate || !c.Before.IsZero()
		switch id := oldIDs[i]; {
		case id == "":
		case slices.Contains(ledger.Suspects(c.feeders, owners[id]), c.name):
			set(id, "")
		case c.Op == cdc.OpDelete:
			c.Op = 0
		default:
			c.Before = cdc.Row{}
		}
		if !c.After.IsZero() && (isNew || !c.Unlisted) {
			set(ledger.RowID(c.Dimension, dim.Key(c.After)), c.name)
		}
	}
	return nil
}

func (g *shardGuard) find(ctx context.Context, ids []string) (owners map[string]string, err error) {
	err = g.books.keep(ctx, func(ctx context.Context) (err error) {
		owners, err = g.owners.Find(ctx, ids)
		return err
	})
	return owners, err
}

// flush makes the rows durable, and then their owners.
func (g *shardGuard) flush(ctx context.Context, rejects *cdc.Rejects) error {
	if err := rejects.Collect(g.sink.Flush(ctx)); err != nil || g.owners.Pending() == 0 {
		return err
	}
	return g.books.keep(ctx, g.owners.Flush)
}

// truncate deletes the rows that are surely a feeder's, and reports whether others may be too.
func (g *shardGuard) truncate(ctx context.Context, f *feed, adopted bool, rejects *cdc.Rejects) (undecided bool, err error) {
	for after := []string(nil); ; {
		var page []cdc.Row
		if err = g.flush(ctx, rejects); err == nil {
			err = g.books.Do(ctx, "read "+f.Dimension, func() (err error) {
				page, err = g.books.Store.Scan(ctx, f.Dimension, after, shardPage)
				return err
			})
		}
		if err != nil || len(page) == 0 {
			return undecided, err
		}
		ids := make([]string, len(page))
		for i, row := range page {
			after = dim.Key(row)
			ids[i] = ledger.RowID(f.Dimension, after)
		}
		owners, err := g.find(ctx, ids)
		if err != nil {
			return false, err
		}
		var deletes []cdc.Change
		for i, id := range ids {
			switch suspects := ledger.Suspects(f.feeders, owners[id]); {
			case !slices.Contains(suspects, f.name):
			case len(suspects) > 1 || owners[id] == "" && adopted:
				undecided = true
			default:
				deletes = append(deletes, cdc.Change{Op: cdc.OpDelete, Table: page[i].Table(), Before: page[i], Time: time.Now()})
				g.owners.Set(id, "")
			}
		}
		if err := rejects.Collect(g.sink.Write(ctx, deletes)); err != nil {
			return false, err
		}
	}
}
