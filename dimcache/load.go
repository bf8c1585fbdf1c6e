package dimcache

import (
	"context"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

// load returns the store's rows for each tuple of values, which it keeps.
func (c *core) load(ctx context.Context, t *tableState, by []string, values [][]string) ([][]cdc.Row, error) {
	name := indexName(by)
	t.mu.Lock()
	loads := t.loads[name]
	if loads == nil {
		query := func(ctx context.Context, values [][]string) ([][]cdc.Row, error) { return c.query(ctx, t, by, values) }
		loads = &batcher[[]string, []cdc.Row]{tasks: c.tasks, slots: c.loadSlots, timeout: c.config.LoadTimeout, do: query}
		t.loads[name] = loads
	}
	t.mu.Unlock()
	return loads.get(ctx, values...)
}

func (c *core) query(ctx context.Context, t *tableState, by []string, values [][]string) ([][]cdc.Row, error) {
	var distinct tupleSet
	numbers := make([]int, len(values))
	for i, tuple := range values {
		// No row has such text, and a store might fail everyone's query for it.
		if numbers[i] = -1; !slices.ContainsFunc(tuple, func(v string) bool { return !utf8.ValidString(v) }) {
			numbers[i] = distinct.add(tuple)
		}
	}
	answers := make([][]cdc.Row, len(values))
	if len(distinct.list) == 0 {
		return answers, nil
	}
	c.storeQueries.Add(1)
	rows, err := c.store.Find(ctx, t.name, by, distinct.list)
	if err == nil {
		err = c.learnFrom(ctx, t, rows)
	}
	if err != nil {
		c.storeErrors.Add(1)
		if errors.Is(err, dim.ErrNoTable) || errors.Is(err, errKeyChanged) {
			c.forget(t)
		}
		return nil, err
	}
	groups := make([][]cdc.Row, len(distinct.list))
	for _, row := range rows {
		tuple, complete := appendValues(nil, by, row)
		if n, asked := distinct.number[rowkey.Of(tuple)]; complete && asked {
			groups[n] = append(groups[n], row)
		}
	}
	for i, n := range numbers {
		if n >= 0 {
			answers[i] = groups[n]
		}
	}
	return answers, nil
}

var errKeyChanged = errors.New("the table was made anew with another key")

func (c *core) learnFrom(ctx context.Context, t *tableState, rows []cdc.Row) error {
	var last *cdc.Table
	for _, row := range rows {
		if row.IsZero() || row.Table() == last {
			continue
		}
		last = row.Table()
		if key := keyColumns(last); len(key) > 0 && !slices.EqualFunc(key, t.key, strings.EqualFold) {
			return cdc.Retryable(errKeyChanged)
		}
		// A row does not tell how its store spells a column.
		var described dim.Table
		if s := t.shape.Load(); s.table.Family != "" && slices.ContainsFunc(last.Columns, s.lacks) {
			var err error
			if described, err = c.store.Describe(ctx, t.name); err != nil {
				return err
			}
		}
		t.learn(last, described.SpeltColumns)
	}
	return nil
}
