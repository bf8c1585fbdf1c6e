package tableprocess

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/rowexpr"
)

var errPartial = errors.New("the update lacks columns that sink_where or an expression needs, or that a row needs to enter the filter: " +
	"give the job an upstream to read them from, or set binlog_row_image=FULL; if messages leave out NULLs, read absent as NULL")

// action is what a row change calls for in a dimension.
type action uint8

const (
	write  action = iota // the change, as a rule with no filter would
	enter                // the row, which the dimension does not have under its old key
	remove               // the row
	skip
	lookUp // the columns that the change lacks
)

// filter is a rule's sink_where, over one source layout.
type filter struct {
	*rowexpr.Bound
	lacking error // the table has lost one of its columns

	// ownsKey says that no other source row should have a row's key, so that it is
	// safe to delete the key of a row that may never have passed.
	ownsKey bool
}

func newFilter(rule Rule, s selection, d *Dimension, source *cdc.Table, hashKey string) *filter {
	f := &filter{Bound: s.where.Bind(source, hashKey)}
	if i := slices.Index(f.Places, -1); i >= 0 && source.Complete {
		f.lacking = fmt.Errorf("the table has no column %s: correct sink_where", f.Columns[i])
	}
	f.ownsKey = len(d.Rules) == 1 && (len(source.Key) == 0 || rule.HasPrimaryKey(source)) && (!rule.IsPattern() || rule.TellsApart(true, false) || rule.TellsApart(false, true))
	return f
}

func (f *filter) test(image rowexpr.Image) (passes, known bool, err error) {
	if f.lacking != nil {
		return false, false, f.lacking
	}
	ev := evaluators.Get().(*rowexpr.Evaluator)
	passes, known, err = ev.Test(f.Bound, image)
	evaluators.Put(ev)
	return passes, known, err
}

// decide is for a rule that has expressions.
func (p *projection) decide(c *cdc.Change) (action, error) {
	action, err := p.admit(c)
	if action != write || c.Op != cdc.OpUpdate || !p.isPartial(c) {
		return action, err
	}
	for column, bound := range p.exprs {
		if bound != nil && p.sets(c, bound.Places) {
			if v, err := p.compute(column, rowexpr.Image{Row: c.After, Rest: c.Before}); v.IsAbsent() {
				return lookUp, err
			}
		}
	}
	return write, nil
}

// admit applies the filter.
func (p *projection) admit(c *cdc.Change) (action, error) {
	f := p.filter
	if f == nil {
		return write, nil
	} else if c.Op == cdc.OpDelete {
		if passed, known, _ := f.test(rowexpr.Image{Row: c.Before, AbsentIsNull: p.absentIsNull}); known && !passed && !f.ownsKey {
			return skip, nil
		}
		return write, nil
	}
	passes, known, err := f.test(rowexpr.Image{Row: c.After, Rest: c.Before, AbsentIsNull: p.absentIsNull || c.Op != cdc.OpUpdate})
	switch {
	case err != nil:
		return skip, err
	case c.Op == cdc.OpUpdate:
		return p.admitUpdate(c, passes, known), nil
	case passes:
		return write, nil
	case c.Op == cdc.OpRead && c.Position.Medium != cdc.InSnapshot && f.ownsKey:
		// A bootstrap follows an edit of the filter. After a snapshot, the job prunes.
		return remove, nil
	}
	return skip, nil
}

func (p *projection) admitUpdate(c *cdc.Change, passes, known bool) action {
	partial := p.isPartial(c)
	switch {
	case passes && !partial && !c.Changes(p.keyInputs):
		return write
	case (!known || passes && partial) && !p.sets(c, p.inputs) && !p.sets(c, p.filter.Places):
		return skip
	case !known:
		return lookUp
	}
	passed, knownBefore := p.passedBefore(c)
	// A stream of messages may have no backfill to remove what an older filter let in.
	wasOut := knownBefore && !passed && (isLogged(c) || !p.filter.ownsKey)
	switch {
	case !passes && wasOut:
		return skip
	case !passes:
		return remove
	case partial && !passed:
		return lookUp
	case wasOut:
		return enter
	}
	return write
}

// passedBefore tests an update's old row, if that can be trusted. Under MINIMAL,
// and for a NULL that it leaves out, Maxwell gives the new value for the old.
func (p *projection) passedBefore(c *cdc.Change) (passed, known bool) {
	isKey := func(column int) bool { return slices.Contains(p.keyInputs, column) }
	trusted := isLogged(c) || !slices.ContainsFunc(p.filter.Places, func(column int) bool { return !isKey(column) })
	for column := 0; !trusted && !p.absentIsNull && column < c.Before.Len(); column++ {
		trusted = !isKey(column) && c.Changes([]int{column})
	}
	if trusted {
		passed, known, _ = p.filter.test(rowexpr.Image{Row: c.Before})
	}
	return passed, known
}

// isLogged reports whether a change's images are the binlog's own.
func isLogged(c *cdc.Change) bool { return c.Position.Medium == cdc.InBinlog }

// sets reports whether a partial update may have changed one of some columns.
// Maxwell's always has the key, changed or not.
func (p *projection) sets(c *cdc.Change, columns []int) bool {
	return slices.ContainsFunc(columns, func(column int) bool {
		return !c.After.Value(column).IsAbsent() && (!slices.Contains(p.keyInputs, column) || c.Changes([]int{column}))
	})
}
