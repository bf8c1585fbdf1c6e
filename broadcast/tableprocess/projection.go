package tableprocess

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// What a dimension's column gets, where that is not a source column's value.
const (
	notSent = -1 - iota // the rule names it, but these messages lack it
	gone // the source table has no such column: what it held stays, until the rule is corrected
	cleared // no rule names it
	foreign             // it is another rule's, or is to be left alone
)

// projection maps one source layout to one dimension's.
type projection struct {
	layout       *cdc.Table
	sources      []int // for each of the dimension's columns
	isKey        []bool
	keyNames     []string
	keySources   []int
	absentIsNull bool
}

func newProjection(rule Rule, d *Dimension, source *cdc.Table, absentIsNull bool) projection {
	p := projection{layout: d.RowLayout, keyNames: d.Key, absentIsNull: absentIsNull}
	places := make(map[string]int, len(source.Columns))
	for i, column := range source.Columns {
		places[strings.ToUpper(column.Name)] = i
	}
	for i, column := range p.layout.Columns {
		from, inSource := places[column.Name]
		switch own := slices.Contains(rule.Columns, column.Name); {
		case own && inSource:
		case own && source.Complete:
			from = gone
		case own:
			from = notSent
		case slices.Contains(d.Cleared, i):
			from = cleared
		default:
			from = foreign
		}
		p.sources = append(p.sources, from)
		p.isKey = append(p.isKey, slices.Contains(p.layout.Key, i))
	}
	for _, column := range p.layout.Key {
		p.keySources = append(p.keySources, p.sources[column])
	}
	return p
}

// apply makes out, a copy of c, a change to the dimension.
func (p *projection) apply(out, c *cdc.Change, rows *cdc.RowBuilder) error {
	if out.Table, out.Before, out.After = p.layout, (cdc.Row{}), (cdc.Row{}); !c.Op.IsRow() {
		return nil
	}
	for i, from := range p.keySources {
		if either(c.After, c.Before, from).IsAbsent() {
			return fmt.Errorf("this row of %s cannot go to %s: the change does not carry its key column %s: correct the rule's sink_pk, "+
				"or, if that is not MySQL's primary key, set binlog_row_image=FULL", c.Table, p.layout.Name, p.keyNames[i])
		}
	}
	if c.Op == cdc.OpDelete || c.Changes(p.keySources) {
		out.Before = p.oldKey(c, rows)
	}
	if c.Op != cdc.OpDelete {
		out.After = p.newRow(c, rows)
	}
	return nil
}

// key returns the key that c's row has afterwards.
func (p *projection) key(c *cdc.Change) (key []string) {
	for _, from := range p.keySources {
		key = append(key, dim.Text(either(c.After, c.Before, from)).String())
	}
	return key
}

// isPartial reports whether c is an update that leaves some of the rule's
// columns as they are, or, if foreignToo, some of the dimension's.
func (p *projection) isPartial(c *cdc.Change, foreignToo bool) bool {
	return c.Op == cdc.OpUpdate && slices.ContainsFunc(p.sources, func(from int) bool {
		if from == foreign || from == gone {
			return foreignToo
		}
		return from != cleared && !p.absentIsNull && either(c.After, c.Before, from).IsAbsent()
	})
}

// hidesOld reports whether an update sets a kept column without telling its old value.
func (p *projection) hidesOld(c *cdc.Change) bool {
	return !c.Before.IsZero() &&
		slices.ContainsFunc(p.sources, func(from int) bool { return c.Before.Value(from).IsAbsent() && !c.After.Value(from).IsAbsent() })
}

// oldRow returns the row as it was before an update or a delete.
func (p *projection) oldRow(c *cdc.Change, rows *cdc.RowBuilder) cdc.Row {
	return p.newRow(&cdc.Change{Op: cdc.OpUpdate, After: c.Before, Before: c.After}, rows)
}

func (p *projection) oldKey(c *cdc.Change, rows *cdc.RowBuilder) cdc.Row {
	for column, from := range p.sources {
		var v cdc.Value
		if p.isKey[column] {
			v = dim.Text(either(c.Before, c.After, from))
		}
		rows.Add(v)
	}
	return rows.Row(p.layout)
}

func (p *projection) newRow(c *cdc.Change, rows *cdc.RowBuilder) cdc.Row {
	// A new row has no earlier values to keep, whatever the store holds under its key.
	absentIsNull := p.absentIsNull || c.Op != cdc.OpUpdate
	for column, from := range p.sources {
		v := c.After.Value(from)
		switch {
		case !v.IsAbsent():
			v = dim.Text(v)
		case from == foreign, from == gone && c.Op != cdc.OpInsert:
		case from == cleared, absentIsNull && !p.isKey[column]:
			v = cdc.Null()
		default:
			v = dim.Text(c.Before.Value(from))
		}
		rows.Add(v)
	}
	return rows.Row(p.layout)
}

// either returns a column from the first row that has it.
func either(first, second cdc.Row, column int) cdc.Value {
	if v := first.Value(column); !v.IsAbsent() {
		return v
	}
	return second.Value(column)
}
