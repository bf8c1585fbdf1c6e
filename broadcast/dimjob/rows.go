package dimjob

import (
	"context"
	"slices"

	"github.com/dimflow/dimflow/broadcast"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

// rowRouter puts row changes through the pipeline, on the job's workers.
type rowRouter struct {
	sides   *reconcile.Sides
	stats   *counters
	join    *broadcast.Join[*ruleSet, cdc.Change, cdc.Change]
	workers []worker
}

type worker struct {
	rows    cdc.RowBuilder
	rejects cdc.Rejects
}

func newRowRouter(rules *broadcast.State[*ruleSet], workers int, sides *reconcile.Sides, stats *counters) (r *rowRouter, err error) {
	r = &rowRouter{sides: sides, stats: stats, workers: make([]worker, workers)}
	r.join, err = broadcast.NewJoin(rules, broadcast.JoinConfig[*ruleSet, cdc.Change, cdc.Change]{
		Process: r.apply, Workers: workers, Key: (*ruleSet).Key,
	})
	return r, err
}

// route appends the dimensions' changes to dst. Its error may be [cdc.Rejects] beside them.
func (r *rowRouter) route(ctx context.Context, v version, dst, changes []cdc.Change) ([]cdc.Change, error) {
	if err := r.complete(ctx, v.Value, changes); err != nil {
		return dst, err
	}
	dst, err := r.join.ProcessAt(ctx, v, dst, changes)
	var rejects cdc.Rejects
	for i := range r.workers {
		rejects, r.workers[i].rejects = append(rejects, r.workers[i].rejects...), nil
	}
	if err != nil {
		return dst, err
	}
	return dst, rejects.Err()
}

func (r *rowRouter) apply(ctx context.Context, id int, set *ruleSet, c *cdc.Change, dst []cdc.Change) ([]cdc.Change, error) {
	w := &r.workers[id]
	routed, dropped, err := set.Apply(ctx, dst, c, &w.rows)
	if err = w.rejects.Collect(err); err != nil {
		err = r.sides.Do(ctx, "run the job's step", func() (err error) {
			routed, dropped, err = set.Apply(ctx, dst, c, &w.rows)
			return w.rejects.Collect(err)
		})
	}
	if dropped > 0 {
		r.stats.skippedByStep.Add(int64(dropped))
	}
	return routed, err
}

// complete fills from MySQL the partial images that the pipeline needs whole.
// MySQL's values can be newer than the stream, which then brings them again.
func (r *rowRouter) complete(ctx context.Context, set *ruleSet, changes []cdc.Change) error {
	for i := 0; i < len(changes) && r.sides.Upstream != nil; i++ {
		by, key := set.Lacks(&changes[i])
		if by == nil {
			continue
		}
		table, keys, run := changes[i].Table, [][]string{key}, changes[i:]
		for len(keys) < len(run) && run[len(keys)].Table == table {
			nextBy, next := set.Lacks(&run[len(keys)])
			if !slices.Equal(nextBy, by) {
				break
			}
			keys = append(keys, next)
		}
		rows, err := r.sides.FindSource(ctx, table, by, keys)
		if err != nil {
			return err
		}
		byKey := make(map[string]cdc.Row, len(rows))
		for _, row := range rows {
			key, _ := reconcile.KeyOf(row, by)
			byKey[rowkey.Of(key)] = row
		}
		for j, key := range keys {
			if now, found := byKey[rowkey.Of(key)]; found {
				c, blank := &run[j], cdc.NewRow(now.Table())
				c.Table, c.Before, c.After = now.Table(), blank.Fill(c.Before), blank.Fill(c.After).Fill(c.Before).Fill(now)
			}
		}
		i += len(keys) - 1
	}
	return nil
}
