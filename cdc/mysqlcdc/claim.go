package mysqlcdc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
	"github.com/dimflow/dimflow/internal/util/pause"
)

// ErrBinlogLost says that the server's binlog no longer holds every change
// after the checkpoint or the startup position. Only a new snapshot helps, which
// a reader with [cdc.Selection.Heals] gets in place of the error.
var ErrBinlogLost = binlog.ErrLost

// gapError says that the binlog cannot be read past some place.
type gapError struct{ cause error }

func (e gapError) Unwrap() error { return e.cause }

func (e gapError) Error() string {
	hint := ""
	if errors.Is(e.cause, binlog.ErrChecksum) {
		hint = "start again, and if it fails at the same place the file is damaged: "
	} else if wire.Code(e.cause) != 0 {
		hint = "keep binlogs longer (binlog_expire_logs_seconds), and "
	}
	return fmt.Sprintf("%v; %sto take new snapshots, delete the checkpoint and use the startup mode initial", e.cause, hint)
}

// explainLoss makes a gapError of one that says the binlog cannot be read from a cursor.
func explainLoss(err error, from binlog.Cursor) error {
	switch {
	case wire.Code(err) == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG:
		return gapError{fmt.Errorf("%w: the log after %s is purged, reset or unreadable (%w)", ErrBinlogLost, from.Position, err)}
	case errors.Is(err, ErrBinlogLost), errors.Is(err, binlog.ErrChecksum):
		return gapError{err}
	default:
		return err
	}
}

// claimant reads under one [cdc.Claim] at a time, each with a loop of its own. A new
// claim begins at the last commit when a lease has ended, and at the log's end after a gap.
type claimant struct {
	*loop
	checkpoints *checkpointer
	owner       *ownership // nil unless other hosts can take the checkpoint over

	claim       *cdc.Claim
	lease       context.Context
	started     bool
	told        bool // of the claim, by a batch
	uncommitted bool // a batch has gone out since the last commit

	gap    gapError
	resume *lookup // of the log's end, while there is a gap to pass
}

// begin makes a claim at a point, with a new loop that keeps the old one's selection.
func (c *claimant) begin(next *loop, part cdc.Part) {
	if old := c.loop; old != nil {
		old.close()
		next.reselect(old.stream.selection)
	}
	part.Start = positionOf(next.stream.cursor.Position)
	next.out.unsaved = c.checkpoints.unsaved
	c.loop, c.started, c.told, c.resume = next, false, false, nil
	c.claim = &cdc.Claim{Job: c.checkpoints.job, Total: 1, Direct: true, Parts: []cdc.Part{part}}
}

func positionOf(p binlog.Position) cdc.Position {
	return cdc.Position{Medium: cdc.InBinlog, Name: p.File, Offset: p.Offset}
}

// read returns a batch under a lease that still holds. With an error it returns the changes that came before that.
func (c *claimant) read(ctx context.Context) (batch cdc.Batch, err error) {
	for read := false; !read || c.leaseEnded(); read = true {
		if err = c.checkLease(); err == nil {
			err = c.takeLease(ctx)
		}
		if err != nil {
			return cdc.Batch{}, err
		}
		if c.resume != nil {
			batch, err = cdc.Batch{}, c.passGap(ctx)
		} else {
			batch, err = c.readToGap(ctx)
		}
	}
	if err == nil || len(batch.Changes) > 0 {
		batch.Claim, batch.Lease, c.told, c.uncommitted = c.claim, c.lease, true, true
	}
	return batch, err
}

func (c *claimant) readToGap(ctx context.Context) (cdc.Batch, error) {
	if !c.started {
		c.started = true
		c.start()
	}
	batch, err := c.next(ctx)
	if !errors.As(err, &c.gap) || !c.stream.selection.Heals {
		return batch, err
	}
	if c.claim.Parts[0].Gap != "" && !c.stream.synced && wire.Code(err) != 0 {
		return batch, err // The server refuses even its log's end, so going there again cannot help.
	}
	c.resume = &lookup{atEnd: true}
	return batch, nil // Its More is false, so the old claim ends with a commit.
}

// passGap begins a claim at the log's end, under which every table is owed a snapshot.
// The checkpoint stays before the gap until the reader, having heard of it, commits.
func (c *claimant) passGap(ctx context.Context) error {
	found, before := c.resume, c.stream.cursor
	select {
	case <-c.loader.start(c.tasks, found):
	case <-ctx.Done():
		return ctx.Err()
	}
	if found.err != nil {
		return found.err
	}
	if end := found.at; end.Server != before.Server && (end.GTIDs == nil || before.GTIDs == nil || !end.GTIDs.Contains(before.GTIDs)) {
		return c.gap // It may be a stale copy, whose snapshot would undo what was delivered.
	}
	c.config.Logger.Warn("going on from the binlog's end, with new snapshots", "position", found.at.String(), "cause", c.gap.cause)
	layouts, tags := newLayouts(c.loader.server, nil), newTags(&c.config.filter, nil, false)
	layouts.adopt(found)
	for n := range c.checkpoints.tables {
		tags.set(n, nil)
	}
	c.begin(newLoop(c.loader, c.status, resumePoint{cursor: found.at, catalog: layouts.catalog}, layouts, tags), cdc.Part{Gap: c.gap.cause.Error()})
	return nil
}

func (c *claimant) leaseEnded() bool { return c.lease != nil && c.lease.Err() != nil }

// checkLease goes back to the last commit if the lease has ended, as the reader may have dropped what came since.
func (c *claimant) checkLease() error {
	if !c.leaseEnded() {
		return nil
	}
	c.config.Logger.Warn("the lease on the checkpoint has ended; going back to the last commit")
	saved, old, revoked := c.checkpoints, c.loop, c.uncommitted
	layouts := newLayouts(c.loader.server, saved.catalog)
	if old.layouts.catalog != saved.catalog || len(old.layouts.awaited) > 0 || old.layouts.lookup != nil {
		layouts.lookUp(lookup{at: saved.cursor.Clone()}) // What was looked up since is not in the checkpoint.
	}
	c.begin(newLoop(c.loader, c.status, saved.resumePoint, layouts, saved.tags()), cdc.Part{Resumed: true, Receipt: saved.receipt})
	c.request(old.requested)
	if c.lease, c.uncommitted = nil, false; revoked {
		return cdc.ErrRevoked
	}
	return nil
}

// takeLease waits until this process is the checkpoint's only owner. It fails if another has taken over.
func (c *claimant) takeLease(ctx context.Context) error {
	if c.owner == nil || c.lease != nil {
		return nil
	}
	err := pause.For(ctx, time.Until(c.owner.from))
	if err == nil {
		err = c.config.Retry.Do(ctx, c.config.Logger, "hold the checkpoint", func() (err error) { c.lease, err = c.owner.lease(); return err })
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// commit copies what has been delivered to the checkpoint, and saves that if it is due.
func (c *claimant) commit(ctx context.Context) error {
	if err := c.checkLease(); err != nil {
		return err
	}
	saved := c.checkpoints
	saved.commitStream(c.stream.resumePoint)
	saved.commitTags(&c.snapshots.tags)
	if receipt := c.stream.selection.Receipt; receipt != nil && c.told { // Else the reader has not seen the last one.
		saved.commitReceipt(receipt(0))
	}
	c.uncommitted, c.requested = false, nil
	if c.out.mustSave || c.isOver() || time.Since(saved.savedAt) >= saved.CheckpointInterval {
		if err := saved.save(ctx); err != nil {
			return err
		}
	}
	c.out.unsaved, c.out.mustSave = saved.unsaved, false
	return nil
}
