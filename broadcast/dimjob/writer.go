package dimjob

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
	"github.com/dimflow/dimflow/internal/util/pause"
)

// writer is the job's sink. It takes a batch to the store, and ends each flush
// with one write to the ledger: the position, and the work that is newly owed.
type writer struct {
	books    *books
	tenure   *tenure
	registry *registry
	feeds    *feeds
	rows     *rowRouter
	shards   *shardGuard
	events   *tableEvents
	debts    *newDebts
	sink     *dim.Sink

	widener    *widener
	duplicates *duplicates
	herald     *herald
}

func (w *writer) write(ctx context.Context, batch cdc.Batch) error {
	v := batch.State.(version)
	claim, fresh, err := w.tenure.hold(ctx, &batch, v.Value)
	ctx = w.tenure.writing(ctx)
	if err == nil {
		v.Value, err = w.widener.fit(ctx, v.Value, claim, batch.Changes)
	}
	if w.duplicates.forgetIfOver(); err == nil && (fresh || v.Value != w.registry.last) {
		err = w.adopt(ctx, v.Value, claim)
	}
	if err == nil && w.tenure.tracker.Replays() {
		err = w.warnOfReplay(ctx)
	}
	if err != nil {
		return revoked(err)
	}
	if len(batch.Rejects) > 0 && w.books.Upstream != nil {
		w.debts.unreadable(w.books.ledger.View(), v.Value, w.tenure.tracker.HasPassed)
	}
	var rejects cdc.Rejects
	for changes := batch.Changes; ; {
		n := 0
		for n < len(changes) && changes[n].Op.IsRow() {
			n++
		}
		if n > 0 || len(changes) == 0 {
			err = w.writeRows(ctx, v, claim, changes[:n], &rejects)
		} else {
			n, err = 1, w.writeEvent(ctx, event{&changes[0], v.Value, claim, &rejects})
		}
		if err != nil {
			return revoked(err)
		}
		if changes = changes[n:]; len(changes) == 0 {
			w.tenure.tracker.Read(&batch, len(batch.Changes) > 0)
			return rejects.Err()
		}
	}
}

// warnOfReplay takes back what joins were promised, and gives them time to notice, before any row goes back to an older value.
func (w *writer) warnOfReplay(ctx context.Context) error {
	if err := w.publish(ctx, time.Now()); err != nil {
		return err
	}
	return pause.For(ctx, ledgertable.Notice)
}

// revoked has Run read on after a fence has stopped a write, as it does after a lease has.
func revoked(err error) error {
	if errors.Is(err, dim.ErrFenced) {
		return cdc.ErrRevoked
	}
	return err
}

func (w *writer) adopt(ctx context.Context, set *ruleSet, claim *cdc.Claim) error {
	if last := w.registry.last; last != nil {
		for _, d := range last.Dimensions() {
			if now := set.Dimension(d.Name); now == nil || !slices.EqualFunc(now.Rules, d.Rules, tableprocess.Rule.Equal) {
				w.sink.Forget(d.Name)
			}
		}
	}
	w.feeds.forget()
	if err := w.registry.record(ctx, set, claim); err != nil {
		return err
	}
	w.herald.begin(set, claim)
	w.tenure.startHealing()
	return nil
}

func (w *writer) writeRows(ctx context.Context, v version, claim *cdc.Claim, changes []cdc.Change, rejects *cdc.Rejects) error {
	if err := w.rows.complete(ctx, v.Value, claim, changes); err != nil {
		return err
	}
	if err := w.feeds.prepare(ctx, v.Value, claim, changes); err != nil || len(changes) == 0 {
		return err
	}
	w.herald.types.sample(changes)
	w.tenure.tracker.Stamp(changes, v.Value.Wants)
	routed, counts, err := w.rows.route(ctx, v, changes)
	defer clear(routed) // It would keep the batch's memory alive.
	if err = rejects.Collect(err); err != nil {
		return err
	}
	view := w.books.ledger.View()
	var sharded []shardChange
	w.feeds.each(changes, counts, routed, func(f *feed, c *cdc.Change) {
		if c.Op == cdc.OpRead && f.mayCollide() {
			w.duplicates.read(f, c)
		}
		if w.debts.inspect(view, claim, w.books.KeepDeleted, f, c); f.tracked {
			sharded = append(sharded, shardChange{f, c})
		}
	})
	if len(sharded) > 0 {
		if err := w.shards.admit(ctx, sharded); err != nil {
			return err
		}
		routed = slices.DeleteFunc(routed, func(c cdc.Change) bool { return c.Op == 0 })
	}
	w.tenure.witness(v.Value, routed)
	if err := rejects.Collect(w.sink.Write(ctx, routed)); err != nil || w.shards.owners.Pending() < maxPendingOwners {
		return err
	}
	return w.shards.flush(ctx, rejects)
}

func (w *writer) writeEvent(ctx context.Context, e event) error {
	if e.Op == cdc.OpTruncate { // Another instance may have just met another feeder.
		if err := w.books.keep(ctx, w.books.ledger.Load); err != nil {
			return err
		}
		w.feeds.forget()
	}
	if err := w.feeds.prepare(ctx, e.set, e.claim, []cdc.Change{*e.Change}); err != nil {
		return err
	}
	for _, f := range w.feeds.byLayout[e.Table] {
		w.tenure.tracker.Bootstrap(f.Dimension, e.Change)
	}
	return w.events.handle(ctx, e, w.feeds.byLayout[e.Table])
}

// Flush publishes the position only after the rows, and so after the cache is invalidated.
func (w *writer) Flush(ctx context.Context) error {
	w.tenure.awaitWatch(ctx)
	ctx = w.tenure.writing(ctx)
	var rejects cdc.Rejects
	err := w.shards.flush(ctx, &rejects)
	if err == nil {
		err = w.publish(ctx, time.Now())
	}
	if err != nil {
		w.Discard()
		return revoked(err)
	}
	return rejects.Err()
}

func (w *writer) publish(ctx context.Context, now time.Time) error {
	v, tracker := w.books.ledger.View(), w.tenure.tracker
	edit := w.debts.edit(v, tracker.HasPassed)
	tracker.Equip(w.herald.means())
	position, written := tracker.Entry(v, now)
	if err := w.books.write(ctx, ledger.Edit{Put: slices.Concat(edit.Put, w.herald.types.entries(), position), Remove: edit.Remove}); err != nil {
		return err
	}
	written(time.Now())
	w.herald.types.written()
	w.debts.reset()
	return nil
}

// Discard drops what is not flushed.
func (w *writer) Discard() {
	w.sink.Discard()
	w.shards.owners.Discard()
	w.debts.reset()
}
