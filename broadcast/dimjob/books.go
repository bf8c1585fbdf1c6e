package dimjob

import (
	"context"
	"sync/atomic"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/cdc"
)

// books is the job's way to its ledger, through outages. It is safe for concurrent use.
type books struct {
	*reconcile.Sides
	ledger *ledger.Ledger
	named  bool // the rules say which databases to take

	failures atomic.Int64
	failing  atomic.Pointer[error]
}

// keep makes attempts at work that the stream waits for, and counts their failures as the store's.
func (b *books) keep(ctx context.Context, attempt func(context.Context) error) error {
	defer b.failing.Store(nil)
	return b.Do(ctx, "keep the ledger", func() error {
		err := attempt(ctx)
		if err != nil {
			b.failures.Add(1)
			b.failing.Store(&err)
		}
		return err
	})
}

func (b *books) write(ctx context.Context, edit ledger.Edit) error {
	if len(edit.Put)+len(edit.Remove) == 0 {
		return nil
	}
	for _, entry := range edit.Put {
		if d, is := entry.(ledger.Debt); is && b.Upstream == nil && !d.Initial {
			if _, open := ledger.Get(b.ledger.View(), d); !open {
				b.Logger.Warn("a dimension is owed a check against MySQL, and the job has no upstream to make it: give it one, or bootstrap the table",
					"table", d.Dimension, "cause", d.Cause)
			}
		}
	}
	return b.keep(ctx, func(ctx context.Context) error { return b.ledger.Write(ctx, edit) })
}

// oweRecheck is the store's damage handler.
func (b *books) oweRecheck(ctx context.Context, table, cause string) error {
	return b.write(ctx, ledger.Edit{Put: []ledger.Entry{ledger.Recheck(table, cause)}})
}

// oweEverything is for a loss that may have touched any row.
func (b *books) oweEverything(ctx context.Context, set *ruleSet, cause string, skip func(table) bool) error {
	var edit ledger.Edit
	for name, t := range set.tables {
		if skip == nil || !skip(t) {
			edit.Put = append(edit.Put, ledger.Recheck(name, cause))
		}
	}
	return b.write(ctx, edit)
}

// reach returns what the job can read of the upstream, as that was last listed.
func (b *books) reach(claim *cdc.Claim) *ledger.Reach {
	return ledger.NewReach(b.ledger.View(), claim.Job, claim.Direct, b.named, b.Listed())
}
