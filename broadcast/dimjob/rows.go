package dimjob

import (
	"context"
	"errors"
	"slices"

	"github.com/dimflow/dimflow/broadcast"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

// rowRouter puts row changes through the pipeline, on the job's workers.
type rowRouter struct {
	books   *books
	stats   *counters
	join    *broadcast.Join[*ruleSet, int, cdc.Change]
	workers []worker

	// The join is given the changes' places, so that it can be told what each became.
	changes, routed []cdc.Change
	places, counts  []int
}

type worker struct {
	rows    cdc.RowBuilder
	rejects cdc.Rejects
}

func newRowRouter(rules *broadcast.State[*ruleSet], workers int, books *books, stats *counters) (r *rowRouter, err error) {
	r = &rowRouter{books: books, stats: stats, workers: make([]worker, workers)}
	r.join, err = broadcast.NewJoin(rules, broadcast.JoinConfig[*ruleSet, int, cdc.Change]{
		Process: r.apply, Workers: workers,
		Key: func(set *ruleSet, i *int) string { return set.Key(&r.changes[*i]) },
	})
	return r, err
}

// route returns the dimensions' changes, and how many each of changes became. Both
// last until the next call. Its error may be [cdc.Rejects] beside them.
func (r *rowRouter) route(ctx context.Context, v version, changes []cdc.Change) (routed []cdc.Change, counts []int, err error) {
	for len(r.places) < len(changes) {
		r.places, r.counts = append(r.places, len(r.places)), append(r.counts, 0)
	}
	r.changes = changes
	r.routed, err = r.join.ProcessAt(ctx, v, r.routed[:0], r.places[:len(changes)])
	r.changes = nil
	var rejects cdc.Rejects
	for i := range r.workers {
		rejects, r.workers[i].rejects = append(rejects, r.workers[i].rejects...), nil
	}
	if err == nil {
		err = rejects.Err()
	}
	return r.routed, r.counts[:len(changes)], err
}

func (r *rowRouter) apply(ctx context.Context, id int, set *ruleSet, i *int, dst []cdc.Change) ([]cdc.Change, error) {
	w, c := &r.workers[id], &r.changes[*i]
	routed, dropped, err := set.Apply(ctx, dst, c, &w.rows)
	if err = w.rejects.Collect(err); err != nil {
		err = r.books.Do(ctx, "run the job's step", func() (err error) {
			routed, dropped, err = set.Apply(ctx, dst, c, &w.rows)
			return w.rejects.Collect(err)
		})
	}
	if r.counts[*i] = len(routed) - len(dst); dropped > 0 {
		r.stats.skippedByStep.Add(int64(dropped))
	}
	return routed, err
}

// complete fills from MySQL the partial images that the pipeline needs whole.
// MySQL's values can be newer than the stream, which then brings them again.
func (r *rowRouter) complete(ctx context.Context, set *ruleSet, claim *cdc.Claim, changes []cdc.Change) error {
	for i := 0; i < len(changes) && r.books.Upstream != nil; i++ {
		// Behind a topic the stored row is moved, as the upstream may not be trusted yet.
		by, key, _ := set.Lacks(&changes[i], claim.Direct)
		if by == nil {
			continue
		}
		table, keys, run := changes[i].Table, [][]string{key}, changes[i:]
		for len(keys) < len(run) && run[len(keys)].Table == table {
			nextBy, next, _ := set.Lacks(&run[len(keys)], claim.Direct)
			if !slices.Equal(nextBy, by) {
				break
			}
			keys = append(keys, next)
		}
		i += len(keys) - 1
		if r.books.meet(ctx, table); !table.Complete {
			if table = r.books.reach(&cdc.Claim{Direct: true}).Table(table.Database, table.Name); table == nil {
				continue
			}
		}
		rows, err := r.books.FindSource(ctx, table, by, keys)
		if err != nil && !errors.Is(err, reconcile.ErrDropped) {
			return err
		}
		byKey := make(map[string]cdc.Row, len(rows))
		for _, row := range rows {
			key, _ := reconcile.KeyOf(row, by)
			byKey[rowkey.Of(key)] = row
		}
		for j, key := range keys {
			c := &run[j]
			if now, found := byKey[rowkey.Of(key)]; found {
				blank := cdc.NewRow(now.Table())
				c.Table, c.Before, c.After = now.Table(), blank.Fill(c.Before), blank.Fill(c.After).Fill(c.Before).Fill(now)
			} else if _, _, vital := set.Lacks(c, claim.Direct); vital {
				// The row has since been deleted, or given another key under which it will come whole.
				c.Op, c.Table, c.Before, c.After = cdc.OpDelete, table, cdc.NewRow(table).Fill(c.Before).Fill(c.After), cdc.Row{}
			}
		}
	}
	return nil
}
