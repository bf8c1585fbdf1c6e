package dimjoin

import (
	"fmt"
	"slices"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/rowexpr"
)

// shape is what a plan makes of the facts of one layout.
type shape struct {
	places  []int // where the layout has each column that the plan reads, or -1
	result  *cdc.Table
	outputs []output // one for each of the result's columns
	err     error    // why no such fact can be joined
}

// output is an expression or, with none, the fact's column at a place.
type output struct {
	*rowexpr.Bound
	place int
}

func newShape(q *Query, p *plan, layout *cdc.Table, key []string) *shape {
	s := &shape{result: &cdc.Table{Database: layout.Database, Name: layout.Name}}
	for _, column := range p.fact.columns {
		s.places = append(s.places, layout.Index(column))
	}
	for _, r := range p.bare {
		if layout.Index(r.Column) >= 0 {
			s.err = q.syntax.ErrorAt(r.At, ambiguous, r.Column)
		}
	}
	for _, it := range p.items {
		if it.Bound == nil {
			s.addFact(layout)
		} else {
			s.addItem(p, it)
		}
	}
	if len(key) == 0 {
		key = keyNames(layout)
	}
	if len(key) == 0 && !layout.Complete && layout.Index("id") >= 0 {
		key = []string{"id"}
	}
	for _, column := range key {
		s.addKey(layout, column)
	}
	return s
}

func (s *shape) add(column cdc.Column, o output) {
	s.result.Columns, s.outputs = append(s.result.Columns, column), append(s.outputs, o)
}

// addFact leaves out a column whose name is selected too, as addItem replaces one.
func (s *shape) addFact(layout *cdc.Table) {
	for i, column := range layout.Columns {
		if !column.Invisible && s.result.Index(column.Name) < 0 {
			s.add(column, output{place: i})
		}
	}
}

func (s *shape) addItem(p *plan, it item) {
	o := output{Bound: it.Bound, place: -1}
	if it.IsColumn {
		if own := slices.Index(p.fact.slots, it.Places[0]); own >= 0 {
			o.place = s.places[own] // So that addKey finds it.
		}
	}
	if i := s.result.Index(it.name); i >= 0 {
		s.result.Columns[i], s.outputs[i] = cdc.Column{Name: it.name}, o
	} else {
		s.add(cdc.Column{Name: it.name}, o)
	}
}

// addKey gives the result an invisible column for a key column that is not selected.
func (s *shape) addKey(layout *cdc.Table, column string) {
	place := layout.Index(column)
	if place < 0 {
		s.err = fmt.Errorf("the fact has no column %s for the record's key", column)
		return
	}
	at := slices.IndexFunc(s.outputs, func(o output) bool { return o.place == place })
	if at < 0 {
		at = len(s.outputs)
		s.add(cdc.Column{Name: layout.Columns[place].Name, Invisible: true}, output{place: place})
	}
	s.result.Key = append(s.result.Key, at)
}

// valueAfter returns a column's value once a change is made. It is absent if the change does not tell.
func valueAfter(c *cdc.Change, place int) cdc.Value {
	v := c.After.Value(place)
	if !v.IsAbsent() || place < 0 {
		return v
	}
	switch column := &c.Table.Columns[place]; {
	case c.Op == cdc.OpUpdate && c.Table.Complete:
		return c.Before.Value(place)
	case c.Op == cdc.OpUpdate || !c.Table.Complete || column.DefaultIsExpression || column.Generated:
		return v
	case !column.Default.IsAbsent(): // A minimal image leaves out the columns that an insert did not name.
		return cdc.NewValue(column.Type.Kind(), column.Default.String())
	case column.NotNull:
		return v
	default:
		return cdc.Null()
	}
}
