package hbase

import (
	"context"
	"slices"

	"github.com/dimflow/dimflow/cdc/dim"
)

// MaxRowKey is the longest row key, in bytes. HBase writes 32,767, but cannot delete or locate that.
const MaxRowKey = 32_000

// Mutate writes rows, with one stamp. It calls fill to learn what to do to row i,
// perhaps more than once, and for several rows at a time. It returns the rows that
// HBase refuses for good, and has then written the others. After an error any may have been written.
func (c *Client) Mutate(ctx context.Context, table string, stamp int64, rows []string, fill func(i int, m *Mutation)) ([]dim.Refusal, error) {
	b := batch{client: c, table: table, rows: rows, encode: func(r *request, i int) {
		r.addMutation(rows[i], stamp, func(m *Mutation) { fill(i, m) })
	}}
	if err := b.run(ctx); err != nil {
		return nil, err
	}
	slices.SortFunc(b.refusals, func(a, b dim.Refusal) int { return a.Index - b.Index })
	return b.refusals, nil
}

// Get calls visit once with the cells of each row that exists, in any order, but
// never for two at a time. No key may be empty or longer than [MaxRowKey].
// With families, it reads only those.
func (c *Client) Get(ctx context.Context, table string, rows []string, visit func(i int, cells []Cell), families ...string) error {
	var columns message
	for _, family := range families {
		columns = columns.Bytes(2, message{}.Text(1, family))
	}
	visited := make([]bool, len(rows))
	b := batch{client: c, table: table, rows: rows, encode: func(r *request, i int) { r.addGet(rows[i], columns) }, decode: func(i int, cells []Cell) {
		if !visited[i] {
			visited[i] = true
			visit(i, cells)
		}
	}}
	return b.run(ctx)
}

// Truncate deletes every row, as of a stamp. HBase's own truncation would take
// the table from its readers, and would drop newer rows if it came late.
func (c *Client) Truncate(ctx context.Context, table string, stamp int64) error {
	var keys []string
	size := 0
	flush := func() error {
		refusals, err := c.Mutate(ctx, table, stamp, keys, func(_ int, m *Mutation) { m.DeleteRow() })
		if keys, size = keys[:0], 0; len(refusals) > 0 {
			return refusals[0].Err
		}
		return err
	}
	err := c.Scan(ctx, table, Scan{KeysOnly: true}, func(cells []Cell) error {
		keys = append(keys, string(cells[0].Row))
		if size += len(cells[0].Row); len(keys) < pageRows && size < pageBytes {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// Tick returns a stamp that is later than every earlier tick of a row, by any
// client, and no earlier than the clock of that row's server. It appends nothing
// to a cell, which HBase stamps so under the row's lock.
func (c *Client) Tick(ctx context.Context, table, row, family string) (stamp int64, err error) {
	column := message{}.Text(1, family).Bytes(2, message{}.Text(1, "tick").Text(2, ""))
	mutation := message{}.Text(1, row).Number(2, mutateAppend).Bytes(3, column)
	err = retry(ctx, func() (bool, error) {
		return false, c.withRegions(ctx, table, func(list *regionList) error {
			region, err := list.of(row)
			if err != nil {
				return err
			}
			reply, err := c.pool.call(ctx, region.endpoint(), "Mutate", payload{body: message{}.Bytes(1, region.specifier()).Bytes(2, mutation)})
			if err != nil {
				return err
			}
			block := cellBlock(reply.cells)
			cells, err := block.read(nil, 1)
			if err == nil {
				stamp = cells[0].Stamp
			}
			return err
		})
	})
	return stamp, err
}
