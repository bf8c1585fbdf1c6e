package dimjob

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// tableEvents acts on what happens to whole source tables.
type tableEvents struct {
	books  *books
	debts  *newDebts
	shards *shardGuard
	sink   *dim.Sink

	duplicates *duplicates
	backfills  *backfills

	// watched reports whether the upstream's own log is being followed.
	watched func() bool

	sawStart map[string]bool // of a snapshot, by feeder
}

// event is a change to a whole table, with what it was read under.
type event struct {
	*cdc.Change
	set     *ruleSet
	claim   *cdc.Claim
	rejects *cdc.Rejects
}

func (t *tableEvents) handle(ctx context.Context, e event, feeds []*feed) error {
	v := t.books.ledger.View()
	switch {
	case e.Op == cdc.OpUnlogged:
		debts, marks := ledger.ForUnlogged(v, e.set.Router, e.Change)
		for _, d := range debts {
			t.debts.owe(d)
		}
		if !e.claim.Direct {
			t.debts.marks = append(t.debts.marks, marks...)
		}
	case e.Op == cdc.OpSchema && isDrop(e.Change) && len(e.set.Rules(e.Table.Database, e.Table.Name)) > 0:
		t.books.Logger.Warn("a source table was dropped; its dimension stays as it is", "table", e.Table.String())
		return nil
	}
	for _, f := range feeds {
		switch {
		case e.Op == cdc.OpTruncate && !t.books.KeepDeleted:
			if err := t.truncate(ctx, e, f); err != nil {
				return err
			}
		case e.Op == cdc.OpSnapshotStart:
			t.snapshotStarts(v, e, f)
		case e.Op == cdc.OpSnapshotEnd:
			if err := t.snapshotEnds(ctx, v, e, f); err != nil {
				return err
			}
		case e.Op == cdc.OpSchema && !e.claim.Direct && (!f.healable || !t.watched()):
			t.schemaChanged(v, e, f)
		}
	}
	return nil
}

// paysBySnapshot is false where a snapshot's end says nothing of its rows in other partitions, and a check can.
func paysBySnapshot(claim *cdc.Claim, f *feed) bool { return claim.Total <= 1 || !f.healable }

func (t *tableEvents) snapshotStarts(v *ledger.View, e event, f *feed) {
	t.duplicates.started(f)
	t.backfills.started(e.claim, f)
	t.sawStart[f.name] = true
	if !paysBySnapshot(e.claim, f) {
		return
	}
	first := t.debts.snapshotStarted(v, f) && e.set.tables[f.Dimension].born
	if e.claim.Direct && f.healable && !first && (!t.books.KeepDeleted || len(f.dimension.Cleared) > 0 || f.dimension.Formula() != "") {
		t.debts.owe(ledger.Owe(ledger.Debt{Dimension: f.Dimension, Feeder: f.name, Prune: true, Cause: "a snapshot leaves the rows that MySQL no longer has"}))
	}
}

func (t *tableEvents) snapshotEnds(ctx context.Context, v *ledger.View, e event, f *feed) error {
	t.duplicates.ended(f)
	t.backfills.ended(f)
	if paysBySnapshot(e.claim, f) {
		// With no upstream, a bootstrap whose start another run or instance saw is all there is to go by.
		t.debts.snapshotEnded(v, f, !e.claim.Direct && !f.healable && !t.sawStart[f.name])
	}
	if len(t.backfills.underWay()) == 0 {
		return nil
	}
	return e.rejects.Collect(t.sink.FlushTable(ctx, f.Dimension)) // It need not wait behind a larger table's rows.
}

// schemaChanged is for a message, which tells that there was DDL but not what it did to the rows.
func (t *tableEvents) schemaChanged(v *ledger.View, e event, f *feed) {
	d := ledger.Debt{Dimension: f.Dimension, Feeder: f.name, Through: e.Time, Fill: true, Prune: f.healable, Cause: f.name + " was altered"}
	if e.Schema.Action == cdc.CreateTable {
		d.Prune, d.Initial, d.Cause = true, true, f.name+" was created"
	}
	if f.healable || !slices.ContainsFunc(t.debts.of(v, f.Dimension), func(open ledger.Debt) bool { return open.Cause == d.Cause && len(open.Started) == 0 }) {
		t.debts.owe(ledger.Owe(d))
	}
}

// truncate deletes the feeder's rows if it can tell which those are, and otherwise owes that.
func (t *tableEvents) truncate(ctx context.Context, e event, f *feed) (err error) {
	v, reach := t.books.ledger.View(), t.books.reach(e.claim)
	adopted, rules := v.IsAdopted(f.Dimension), f.dimension.Rules
	shared := len(f.feeders) > 1 || adopted && (len(rules) > 1 || len(e.set.Feeders(rules[0], slices.Concat(reach.Tables, reach.Others))) > 1)
	unordered := e.claim.Total > 1 // Rows from before it may follow, and rows from after it may have come.
	undecided := unordered || shared && (f.healable || !f.tracked)
	switch {
	case unordered && f.healable:
	case !shared:
		t.books.Logger.Info("emptying a dimension, as its source was truncated", "table", f.Dimension)
		emptying := *e.Change
		emptying.Table = f.dimension.RowLayout
		err = e.rejects.Collect(t.sink.Write(ctx, []cdc.Change{emptying}))
	case f.tracked:
		var some bool
		some, err = t.shards.truncate(ctx, f, adopted, e.rejects)
		undecided = undecided || some
	}
	if undecided {
		d := ledger.Recheck(f.Dimension, f.name+" was truncated")
		d.Feeder, d.Through = f.name, cmp.Or(e.Time, time.Now())
		if t.debts.owe(d); unordered {
			t.debts.marks = append(t.debts.marks, ledger.Mark(v, f.Dimension, e.Time)...)
		}
	}
	return err
}
