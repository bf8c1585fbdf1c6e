package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

// Replay repairs the rows that dead letters are about, until letters ends.
// Its decoder must be a jsonl.DeadLetterDecoder.
//
// A letter is older than what the job has written since, so only its keys are
// used, old and new, and the rows come from MySQL as it is now. Replaying a
// letter again does no harm.
//
// The letters that cannot be read, or whose rows are refused again, go to
// failed before the source is committed. If failed is nil, the first of them
// stop the replay with [cdc.Rejects].
func (a *Auditor) Replay(ctx context.Context, letters cdc.Source, failed cdc.DeadLetters) error {
	all, err := a.dimensions(ctx, nil, true)
	if err != nil {
		return err
	}
	before, err := a.reports(ctx)
	if err != nil {
		return err
	}
	r := &replay{Auditor: a, dimensions: map[string]*dimension{}}
	for _, d := range all {
		r.dimensions[d.name] = d
	}
	var replayed, left int
	count := func(c cdc.Commit) { replayed, left = replayed+c.Changes, left+c.DeadLetters }
	err = cdc.Run(ctx, letters, cdc.SinkFunc(r.write), cdc.RunConfig{DeadLetters: failed, OnCommit: count})
	// Each instance may have a file of its own, so the letters must be as many as the job has counted.
	if err != nil || ctx.Err() != nil || left > 0 || int64(replayed) < before.DeadLetters()-before.Mended {
		return cmp.Or(err, ctx.Err())
	}
	return a.mended(ctx, before)
}

// replay is one call of Replay.
type replay struct {
	*Auditor
	dimensions map[string]*dimension
	rows       cdc.RowBuilder

	// The batch's keys, each once.
	fixes map[*dimension][]*reconcile.Fix
	known map[rowID]*reconcile.Fix
}

type rowID struct{ table, key string }

func (r *replay) write(ctx context.Context, changes []cdc.Change) error {
	r.fixes, r.known = map[*dimension][]*reconcile.Fix{}, map[rowID]*reconcile.Fix{}
	needs, failures := make([][]*reconcile.Fix, len(changes)), make([]error, len(changes))
	for i := range changes {
		needs[i], failures[i] = r.take(&changes[i])
	}
	for d, fixes := range r.fixes {
		if err := reconcile.InPages(r.page, func(page []*reconcile.Fix) error { return r.repairPage(ctx, d, page) })(fixes); err != nil {
			return err
		}
	}
	var rejects cdc.Rejects
	for i, failure := range failures {
		if at := slices.IndexFunc(needs[i], func(f *reconcile.Fix) bool { return f.Err != nil }); at >= 0 && failure == nil {
			failure = fmt.Errorf("the row is refused again: %w", needs[i][at].Err)
		}
		if failure == nil && slices.ContainsFunc(needs[i], func(f *reconcile.Fix) bool { return f.Spared }) {
			failure = errors.New("its row may be of a table that the source and the databases given do not reach: give a source that reaches them all")
		}
		if failure != nil {
			rejects = append(rejects, changes[i].Reject(failure))
		}
	}
	r.stats.update(func(s *Stats) { s.Replayed += int64(len(changes) - len(rejects)) })
	return rejects.Err()
}

func (r *replay) repairPage(ctx context.Context, d *dimension, fixes []*reconcile.Fix) error {
	if err := r.pace(ctx, len(fixes)); err != nil {
		return err
	}
	err := r.repair(ctx, d, fixes)
	r.stats.update(func(s *Stats) {
		for _, f := range fixes {
			if f.Wrote() && f.Err == nil {
				s.Repaired++
			}
		}
	})
	return err
}

// take returns the fixes that a letter's change needs, and why those are not enough.
func (r *replay) take(c *cdc.Change) (fixes []*reconcile.Fix, err error) {
	switch {
	case c.Op == cdc.OpTruncate:
		return nil, fmt.Errorf("a TRUNCATE of %s names no rows: repair the whole table, as dimctl verify -repair does", c.Table)
	case !c.Op.IsRow():
		return nil, nil
	}
	routed, err := r.route(c)
	for i := range routed {
		more, unkeyed := r.fixesOf(&routed[i])
		fixes, err = append(fixes, more...), errors.Join(err, unkeyed)
	}
	return fixes, err
}

// route returns the change as it is if it is already a dimension's: the store
// refused it, and it came from no message.
func (r *replay) route(c *cdc.Change) ([]cdc.Change, error) {
	if c.Table.Database == "" && r.dimensions[c.Table.Name] != nil {
		return []cdc.Change{*c}, nil
	}
	routed, err := r.router.Keys(c, &r.rows)
	if err == nil && len(routed) == 0 {
		err = fmt.Errorf("no rule takes %s: give the job's rules and databases, or drop the letter", c.Table)
	}
	return routed, err
}

func (r *replay) fixesOf(c *cdc.Change) (fixes []*reconcile.Fix, err error) {
	d := r.dimensions[c.Table.Name]
	if d.unfit != nil {
		return nil, fmt.Errorf("cannot repair %s: %w", d.name, d.unfit)
	}
	for _, row := range []cdc.Row{c.After, c.Before} {
		key, whole := reconcile.KeyOf(row, d.Key)
		if !whole {
			continue
		}
		id := rowID{d.Name, rowkey.Of(key)}
		if r.known[id] == nil {
			r.known[id] = &reconcile.Fix{Key: key}
			r.fixes[d] = append(r.fixes[d], r.known[id])
		}
		fixes = append(fixes, r.known[id])
	}
	if _, whole := reconcile.KeyOf(c.Row(), d.Key); !whole && c.Op != cdc.OpDelete {
		err = fmt.Errorf("the row has no value in its key (%s), so %s cannot hold it: correct it in MySQL, and drop the letter",
			strings.Join(d.Key, ","), d.Name)
	}
	return fixes, err
}
