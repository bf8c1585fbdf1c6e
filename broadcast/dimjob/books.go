package dimjob

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
)

const meetingPatience = 5 * time.Second

// books is the job's way to its ledger, through outages. It is safe for concurrent use.
type books struct {
	*reconcile.Sides
	ledger *ledger.Ledger
	lister lister
	named  bool // the rules say which databases to take

	sought   sync.Map // the tables and columns that a change had, and the list of MySQL's tables lacked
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

// meet lists the upstream's tables anew if a change's table, or one of its columns, may be newer than
// the list. It does so once for each, and waits only briefly, as the stream must flow while the upstream is down.
func (b *books) meet(ctx context.Context, layouts ...*cdc.Table) {
	var unlisted []string
	for _, layout := range layouts {
		listed := (&ledger.Reach{Tables: b.Listed()}).Table(layout.Database, layout.Name)
		if listed == nil {
			unlisted = append(unlisted, strings.Clone(layout.String()))
			continue
		}
		for _, column := range layout.Columns {
			if listed.Index(column.Name) < 0 {
				unlisted = append(unlisted, layout.String()+"/"+column.Name)
			}
		}
	}
	if b.Upstream == nil || !slices.ContainsFunc(unlisted, func(name string) bool { _, sought := b.sought.Load(name); return !sought }) {
		return
	}
	if b.lister.since(ctx, time.Now(), meetingPatience) != nil {
		for _, name := range unlisted {
			b.sought.Store(name, true)
		}
	}
}

// canHeal reports whether there is an upstream with any of the rules' tables. The
// server of the rules, which programs take by default, may have none.
func (b *books) canHeal(claim *cdc.Claim, set *ruleSet) bool {
	if b.Upstream == nil || claim.Direct {
		return b.Upstream != nil
	}
	tables := b.reach(claim).Tables
	if len(b.ledger.View().Databases(claim.Job)) == 0 { // The stream has yet to show which are its own.
		tables = b.Listed()
	}
	return slices.ContainsFunc(set.rules, func(rule tableprocess.Rule) bool { return len(set.Feeders(rule, tables)) > 0 })
}
