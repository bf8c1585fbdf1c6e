package tableprocess

import (
	"context"
	"fmt"

	"github.com/dimflow/dimflow/cdc"
)

// Step is a stage of the user's own. It sees each row change under its
// dimension's layout, and may replace the change's rows (see [cdc.Row.Set]), make
// it a delete, or return false to drop it. An error that is [cdc.IsRetryable] is
// retried, and any other rejects the record.
//
// A row belongs in its dimension unless the Step drops it both as a read and as
// an insert. So when it drops a change, it is asked about the row in those forms,
// and a row that no longer belongs is deleted. Its answers must depend on the
// change alone.
type Step = func(ctx context.Context, c *cdc.Change) (keep bool, err error)

// judge asks a Step about one change. After an error it asks no more.
type judge struct {
	ctx  context.Context
	step Step
	err  error
}

func (j *judge) interrupted() bool {
	return j.err != nil && (cdc.IsRetryable(j.err) || j.ctx.Err() != nil)
}
func (j *judge) refusal() error { return fmt.Errorf("the job's step failed: %w", j.err) }

// settle returns the change to write for c, which p made of source. Its Op is zero if there is none.
func (j *judge) settle(c cdc.Change, p *projection, source *cdc.Change, rows *cdc.RowBuilder) (result cdc.Change, dropped bool) {
	if result, keep := j.ask(c); keep {
		return result, false
	}
	if c.Op == cdc.OpDelete {
		if source.Op == cdc.OpDelete && j.retains(c, p.oldRow(source, rows)) {
			return cdc.Change{}, true
		}
		return c, false
	}
	row := j.stored(c, c.After, c.Op)
	switch {
	case row.IsZero() && p.isPartial(source) && j.stored(c, p.oldKey(source, rows), 0).IsZero():
		return cdc.Change{}, true // It drops a bare key too, so the cause may be a column that this image lacks.
	case row.IsZero():
		return deletion(c), true
	case c.Op == cdc.OpUpdate && c.Before.IsZero() && !p.hidesOld(source) && !j.stored(c, p.oldRow(source, rows), 0).IsZero():
		return cdc.Change{}, true // The row is there and stays: only this update is skipped.
	}
	c.After = row
	return c, false
}

// stored returns what the dimension holds for a row, or the zero Row. The Step
// is known to drop the row under the operation dropped.
func (j *judge) stored(c cdc.Change, row cdc.Row, dropped cdc.Op) cdc.Row {
	for _, op := range []cdc.Op{cdc.OpRead, cdc.OpInsert} {
		c.Op, c.Before, c.After = op, cdc.Row{}, row
		if op != dropped {
			if result, keep := j.ask(c); keep {
				return result.After
			}
		}
	}
	return cdc.Row{}
}

// retains tells a Step that means to keep deleted rows from one that drops a
// delete only because it finds no values in it, by showing it the whole row.
func (j *judge) retains(c cdc.Change, row cdc.Row) bool {
	c.Op, c.Before, c.After = cdc.OpDelete, row, row
	result, keep := j.ask(c)
	return (!keep || result.Op != cdc.OpDelete) && !j.stored(c, row, 0).IsZero()
}

// ask runs the Step, and puts what it made under the dimension's layout.
func (j *judge) ask(c cdc.Change) (result cdc.Change, keep bool) {
	if result = c; j.err == nil {
		keep, j.err = j.step(j.ctx, &result)
	}
	if !keep || j.err != nil {
		return cdc.Change{}, false
	}
	result.Table, result.Before, result.After = c.Table, j.fit(result.Before, c.Table), j.fit(result.After, c.Table)
	switch {
	case result.Op == cdc.OpDelete && result.Row().IsZero() && result.After.IsZero():
		result = deletion(c)
	case result.Op == cdc.OpDelete:
		result = deletion(result)
	case !result.Op.IsRow() || result.After.IsZero():
		j.err = fmt.Errorf("it left a %s of %s with no row: return false to drop a change", result.Op, c.Table)
	}
	return result, j.err == nil
}

func (j *judge) fit(row cdc.Row, layout *cdc.Table) cdc.Row {
	if row.IsZero() || row.Table() == layout {
		return row
	}
	values := make([]cdc.Value, len(layout.Columns))
	for name, v := range row.All() {
		if at := layout.Index(name); at < 0 {
			j.err = fmt.Errorf("it added the column %s, which %s lacks: name it in the rule's sink_columns", name, layout)
		} else {
			values[at] = v
		}
	}
	return cdc.NewRow(layout, values...)
}

// deletion returns the delete of the row that c is about, under the key that it had.
func deletion(c cdc.Change) cdc.Change {
	if c.Before.IsZero() {
		c.Before = c.After
	}
	c.Op, c.After = cdc.OpDelete, cdc.Row{}
	return c
}
