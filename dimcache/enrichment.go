package dimcache

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/dimcache/internal/gate"
	"github.com/dimflow/dimflow/internal/util/pause"
)

// enrichment is the lookups for one batch of facts.
type enrichment struct {
	*Enricher
	cache    *Cache    // the view to look up through
	pass     gate.Pass // zero for bare rows
	deadline time.Time
	values   []cdc.Value // the selected columns, fact after fact
}

func (e *enrichment) valuesOf(fact int) []cdc.Value {
	return e.values[fact*len(e.added):][:len(e.added)]
}

// follow runs the hops from one row for each fact, which may be the zero Row.
func (e *enrichment) follow(ctx context.Context, hops []hop, from []cdc.Row) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, h := range hops {
		group.Go(func() error {
			rows, err := e.join(ctx, h, from)
			if err != nil {
				return failure("join", h.table, err)
			}
			types := e.pass.Types(h.table, h.selected)
			for n, row := range rows {
				for i, column := range h.selected {
					if v := row.Get(column); !v.IsAbsent() {
						e.valuesOf(n)[h.first+i] = types[i].Restore(v)
					}
				}
			}
			return e.follow(ctx, h.then, rows)
		})
	}
	return group.Wait()
}

// join returns the hop's row for each of from.
func (e *enrichment) join(ctx context.Context, h hop, from []cdc.Row) ([]cdc.Row, error) {
	var keys tupleSet
	var key []string
	numbers := slices.Repeat([]int{-1}, len(from))
	for n, row := range from {
		var complete bool
		if key, complete = appendValues(key[:0], h.on, row); complete {
			numbers[n] = keys.add(key)
		}
	}
	rows := make([]cdc.Row, len(from))
	if len(keys.list) == 0 {
		return rows, nil
	}
	if err := e.checkColumns(ctx, h); err != nil {
		return nil, err
	}
	found, err := e.await(ctx, h.table, keys.list)
	if err != nil {
		return nil, err
	}
	for n, number := range numbers {
		if number >= 0 {
			rows[n] = found[number]
		}
	}
	return rows, nil
}

// lookUp returns some columns of each key's row, and nil where there is none.
func (e *enrichment) lookUp(ctx context.Context, table string, columns []string, keys [][]string) ([][]cdc.Value, error) {
	var rows []cdc.Row
	err := e.checkColumns(ctx, hop{table: table, selected: columns})
	if err == nil {
		rows, err = e.await(ctx, table, keys)
	}
	if err != nil {
		return nil, failure("join", table, err)
	}
	found, values := make([][]cdc.Value, len(rows)), make([]cdc.Value, 0, len(rows)*len(columns))
	var layout *cdc.Table
	places, types := make([]int, len(columns)), e.pass.Types(table, columns)
	for n, row := range rows {
		if row.IsZero() {
			continue
		}
		for i, column := range columns {
			if row.Table() != layout {
				places[i] = row.Table().Index(column)
			}
			values = append(values, types[i].Restore(cmp.Or(row.Value(places[i]), cdc.Null())))
		}
		layout, found[n] = row.Table(), values[len(values)-len(columns):]
	}
	return found, nil
}

// checkColumns keeps a misspelt name from passing as NULL.
func (e *enrichment) checkColumns(ctx context.Context, h hop) error {
	t, err := e.cache.table(ctx, h.table)
	if err != nil {
		return err
	}
	columns := slices.Clone(h.selected)
	for _, next := range h.then {
		columns = append(columns, next.on...)
	}
	return e.cache.checkColumns(ctx, t, columns)
}

// await looks keys up, and asks again for the absent ones until the deadline.
// It then looks past "absent" marks, which not every writer clears.
func (e *enrichment) await(ctx context.Context, table string, keys [][]string) ([]cdc.Row, error) {
	rows, err := e.cache.getMany(ctx, table, keys, false)
	for delay := 10 * time.Millisecond; err == nil && e.wait > 0 && !e.pass.IsExact(table); delay = min(2*delay, 500*time.Millisecond) {
		var late []int
		var lateKeys [][]string
		for i, row := range rows {
			if row.IsZero() {
				late, lateKeys = append(late, i), append(lateKeys, keys[i])
			}
		}
		if len(late) == 0 {
			break
		}
		left := time.Until(e.deadline)
		if err := pause.For(ctx, min(delay, left)); err != nil {
			return nil, err
		}
		var arrived []cdc.Row
		arrived, err = e.cache.getMany(ctx, table, lateKeys, true)
		for i, row := range arrived {
			rows[late[i]] = row
		}
		if left <= delay {
			break
		}
	}
	return rows, err
}
