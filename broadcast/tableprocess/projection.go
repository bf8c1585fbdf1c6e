package tableprocess

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/rowexpr"
)

// What a dimension's column gets, where that is not a source column's value.
const (
	notSent  = -1 - iota // the rule names it, but these messages lack it
	gone                 // the source table has no such column: what it held stays, until the rule is corrected
	cleared              // no rule names it
	foreign              // it is another rule's, or is to be left alone
	computed             // an expression's value
)

var evaluators = sync.Pool{New: func() any { return new(rowexpr.Evaluator) }}

// projection maps one source layout to one dimension's.
type projection struct {
	layout       *cdc.Table
	sources      []int            // for each of the dimension's columns
	exprs        []*rowexpr.Bound // for each that is computed
	isKey        []bool
	absentIsNull bool

	// The source columns that the key is made of, and those that any column is.
	keyNames          []string
	keyInputs, inputs []int

	computes bool // the rule has an expression
	filter   *filter
}

func newProjection(rule Rule, d *Dimension, source *cdc.Table, routing Routing) projection {
	s := rule.parsed()
	p := projection{layout: d.RowLayout, keyNames: s.inputsOf(d.Key), absentIsNull: routing.AbsentIsNull, computes: len(s.exprs) > 0}
	places := make(map[string]int, len(source.Columns))
	for i, column := range source.Columns {
		places[strings.ToUpper(column.Name)] = i
	}
	place := func(name string) int {
		if at, found := places[name]; found {
			return at
		} else if source.Complete {
			return gone
		}
		return notSent
	}
	for i, column := range p.layout.Columns {
		item, own := s.takes(column.Name)
		_, named := s.item(column.Name)
		var bound *rowexpr.Bound
		from := place(item.source)
		switch {
		case !own && slices.Contains(d.Cleared, i):
			from = cleared
		case !own, !named && from < 0 && (routing.KeepUnnamedColumns || slices.Contains(d.named, column.Name)):
			from = foreign
		case !named && from == gone:
			from = cleared // A star follows a column that is dropped, too.
		case item.expr != nil && slices.ContainsFunc(item.inputs(), func(name string) bool { return place(name) == gone }):
			from = gone
		case item.expr != nil:
			from, bound = computed, item.expr.Bind(source, routing.HashKey)
			p.inputs = append(p.inputs, bound.Places...)
		case from != gone:
			p.inputs = append(p.inputs, from)
		}
		p.sources, p.exprs = append(p.sources, from), append(p.exprs, bound)
		p.isKey = append(p.isKey, slices.Contains(p.layout.Key, i))
	}
	for _, name := range p.keyNames {
		p.keyInputs = append(p.keyInputs, place(name))
	}
	if s.where != nil {
		p.filter = newFilter(rule, s, d, source, routing.HashKey)
	}
	return p
}

// apply makes out, a copy of c, a change to the dimension. Its Op is zero if there is none to make.
func (p *projection) apply(out, c *cdc.Change, rows *cdc.RowBuilder) (err error) {
	if out.Table, out.Before, out.After = p.layout, (cdc.Row{}), (cdc.Row{}); !c.Op.IsRow() {
		return nil
	}
	action := write
	if p.computes {
		if action, err = p.decide(c); err != nil {
			return p.refuse(c, err)
		} else if action == skip {
			out.Op = 0
			return nil
		}
	}
	if err := p.checkKey(c); err != nil {
		return p.refuse(c, err)
	}
	switch {
	case action == lookUp:
		return p.refuse(c, errPartial)
	case action == remove, c.Op == cdc.OpDelete:
		out.Op, out.Before = cdc.OpDelete, p.oldKey(c, rows)
		return nil
	case action != enter && p.movesKey(c):
		out.Before = p.oldKey(c, rows)
	}
	if out.After, err = p.newRow(c, rows); err != nil {
		return p.refuse(c, err)
	}
	return nil
}

func (p *projection) refuse(c *cdc.Change, cause error) error {
	return fmt.Errorf("this row of %s cannot go to %s: %w", c.Table, p.layout.Name, cause)
}

func (p *projection) checkKey(c *cdc.Change) error {
	for _, column := range p.layout.Key {
		if p.keyPart(column, c.After, c.Before).IsAbsent() {
			return fmt.Errorf("the change does not carry its key column %s: correct the rule's sink_pk, "+
				"or, if that is not MySQL's primary key, set binlog_row_image=FULL", p.layout.Columns[column].Name)
		}
	}
	return nil
}

// compute returns an absent value if the image lacks a column for it.
func (p *projection) compute(column int, image rowexpr.Image) (cdc.Value, error) {
	ev := evaluators.Get().(*rowexpr.Evaluator)
	v, err := ev.Value(p.exprs[column], image)
	evaluators.Put(ev)
	if err != nil {
		return cdc.Value{}, err
	}
	return dim.Text(v), nil
}

// keyPart returns a key column's value by the first row that tells it.
func (p *projection) keyPart(column int, first, second cdc.Row) cdc.Value {
	if from := p.sources[column]; from != computed {
		return dim.Text(either(first, second, from))
	}
	if first.IsZero() {
		first = second
	}
	v, _ := p.compute(column, rowexpr.Image{Row: first, Rest: second, AbsentIsNull: p.absentIsNull})
	return v
}

// movesKey reports whether c is an update that gives its row another key.
func (p *projection) movesKey(c *cdc.Change) bool {
	return c.Changes(p.keyInputs) && (!p.computes || slices.ContainsFunc(p.layout.Key, func(column int) bool {
		return p.keyPart(column, c.Before, c.After) != p.keyPart(column, c.After, c.Before)
	}))
}

// isPartial reports whether c is an update that leaves some of the rule's columns as they are.
func (p *projection) isPartial(c *cdc.Change) bool {
	return c.Op == cdc.OpUpdate && p.lacksAny(c, p.inputs)
}

// leavesColumns reports whether the dimension has columns whose values only the store has.
func (p *projection) leavesColumns() bool {
	return slices.Contains(p.sources, foreign) || slices.Contains(p.sources, gone)
}

func (p *projection) lacksAny(c *cdc.Change, columns []int) bool {
	return !p.absentIsNull && slices.ContainsFunc(columns, func(from int) bool { return either(c.After, c.Before, from).IsAbsent() })
}

// hidesOld reports whether an update sets a kept column without telling its old value.
func (p *projection) hidesOld(c *cdc.Change) bool {
	return !c.Before.IsZero() &&
		slices.ContainsFunc(p.inputs, func(from int) bool { return c.Before.Value(from).IsAbsent() && !c.After.Value(from).IsAbsent() })
}

// oldRow returns the row as it was before an update or a delete.
func (p *projection) oldRow(c *cdc.Change, rows *cdc.RowBuilder) cdc.Row {
	row, err := p.newRow(&cdc.Change{Op: cdc.OpUpdate, After: c.Before, Before: c.After}, rows)
	if err != nil {
		return p.oldKey(c, rows)
	}
	return row
}

func (p *projection) oldKey(c *cdc.Change, rows *cdc.RowBuilder) cdc.Row {
	return p.keyRow(c.Before, c.After, rows)
}

// keyRow returns a row that holds only the key.
func (p *projection) keyRow(first, second cdc.Row, rows *cdc.RowBuilder) cdc.Row {
	for column := range p.sources {
		var v cdc.Value
		if p.isKey[column] {
			v = p.keyPart(column, first, second)
		}
		rows.Add(v)
	}
	return rows.Row(p.layout)
}

var errRowTooLarge = errors.New("its expressions make it larger than 256 MiB")

func (p *projection) newRow(c *cdc.Change, rows *cdc.RowBuilder) (_ cdc.Row, err error) {
	// A new row has no earlier values to keep, whatever the store holds under its key.
	absentIsNull := p.absentIsNull || c.Op != cdc.OpUpdate
	for column, from := range p.sources {
		v := c.After.Value(from)
		switch {
		case !v.IsAbsent():
			v = dim.Text(v)
		case from == computed:
			v, err = p.compute(column, rowexpr.Image{Row: c.After, Rest: c.Before, AbsentIsNull: absentIsNull})
		case from == foreign, from == gone && c.Op != cdc.OpInsert:
		case from == cleared, absentIsNull && !p.isKey[column]:
			v = cdc.Null()
		default:
			v = dim.Text(c.Before.Value(from))
		}
		if rows.Add(v); rows.Size() > cdc.MaxRowSize {
			err = errRowTooLarge
		}
		if err != nil {
			rows.Reset()
			return cdc.Row{}, err
		}
	}
	return rows.Row(p.layout), nil
}

// either returns a column from the first row that has it.
func either(first, second cdc.Row, column int) cdc.Value {
	if v := first.Value(column); !v.IsAbsent() {
		return v
	}
	return second.Value(column)
}
