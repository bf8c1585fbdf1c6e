package cascade

import (
	"slices"
	"strconv"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// maxValues is the most tuples in a report. With more, it is on the whole table.
const maxValues = 1000

// reports gathers a transaction's: for each table, one on all of its rows or one for each key at work.
type reports struct {
	wholes []*report
	keyed  []*report
	byStep map[step]*report // of the steps taken so far; nil once more rows add nothing
}

type report struct {
	cdc.Unlogged
	table mysqlschema.Name
	seen  map[string]bool // Values, packed
}

// addRow reports what a key does on a change of its parent's row. Values that the change lacks may be any.
func (r *reports) addRow(s step, c *cdc.Change) {
	known := len(s.referenced) > 0
	for _, i := range s.referenced {
		known = known && !c.Before.Value(i).IsAbsent()
	}
	if s.rule(s.op) == mysqlschema.Restrict || s.op == cdc.OpUpdate && s.keepsKey(c) {
		return
	}
	keyed, taken := r.byStep[s]
	if !taken {
		keyed = r.begin(s)
	}
	if keyed == nil {
		return
	}
	if known && s.exact {
		keyed.add(s.tuple(c.Before, c.Before))
		if s.op == cdc.OpUpdate && s.OnUpdate == mysqlschema.Cascade {
			keyed.add(s.tuple(c.After, c.Before))
		}
	}
	if !known || !s.exact || len(keyed.Values) > maxValues {
		r.addTable(keyed.table, keyed.Columns, keyed.Cause)
		keyed.Values, r.byStep[s] = nil, nil
	}
}

// begin reports the deeper tables, whose values the binlog does not tell, and returns the report on the child.
func (r *reports) begin(s step) (keyed *report) {
	cause := "a foreign key may have passed on a change of " + s.Parent.Database + "." + s.Parent.Table
	for _, deeper := range s.consequences() {
		if deeper.child.captured {
			r.addTable(deeper.child.name, deeper.columns(), cause)
		}
	}
	if s.child.captured {
		keyed = &report{table: s.child.name, Unlogged: cdc.Unlogged{Cause: cause, Columns: s.columns(), By: s.Columns}, seen: map[string]bool{}}
		r.keyed = append(r.keyed, keyed)
	}
	if r.byStep == nil {
		r.byStep = map[step]*report{}
	}
	r.byStep[s] = keyed
	return keyed
}

// keepsKey reports whether an update is known to leave the columns that the key refers to as they are.
func (e *edge) keepsKey(c *cdc.Change) bool {
	return len(e.referenced) > 0 && !c.After.IsZero() && !slices.ContainsFunc(e.referenced, func(i int) bool {
		return !c.After.Value(i).IsAbsent() && (c.Before.Value(i).IsAbsent() || c.Changes([]int{i}))
	})
}

// tuple returns the values that the key refers to, or nil if one is NULL, which no child refers to.
func (e *edge) tuple(row, fallback cdc.Row) []cdc.Value {
	tuple := make([]cdc.Value, len(e.referenced))
	for i, column := range e.referenced {
		v := row.Value(column)
		if v.IsAbsent() {
			v = fallback.Value(column)
		}
		if v.IsNull() {
			return nil
		}
		tuple[i] = cdc.NewValue(v.Kind(), strings.Clone(v.String())) // So that it does not hold the row.
	}
	return tuple
}

func (r *report) add(tuple []cdc.Value) {
	var packed []byte
	for _, v := range tuple {
		packed = strconv.AppendQuote(packed, v.String())
	}
	if tuple != nil && !r.seen[string(packed)] {
		r.seen[string(packed)], r.Values = true, append(r.Values, tuple)
	}
}

// addTable reports some columns, or with none anything, in all of a table's rows.
func (r *reports) addTable(table mysqlschema.Name, columns []string, cause string) {
	whole := r.whole(table)
	switch {
	case whole == nil:
		r.wholes = append(r.wholes, &report{table: table, Unlogged: cdc.Unlogged{Cause: cause, Columns: columns}})
	case whole.Columns == nil || columns == nil:
		whole.Columns = nil
	default:
		whole.Columns = slices.Compact(slices.Sorted(slices.Values(slices.Concat(whole.Columns, columns))))
	}
}

func (r *reports) whole(table mysqlschema.Name) *report {
	if i := slices.IndexFunc(r.wholes, func(other *report) bool { return other.table == table }); i >= 0 {
		return r.wholes[i]
	}
	return nil
}

func (r *reports) addDescendants(t *table, cause string) {
	for _, descendant := range t.descendants() {
		if descendant.captured {
			r.addTable(descendant.name, nil, cause)
		}
	}
}

func (r *reports) take() (changes []cdc.Change) {
	if len(r.wholes)+len(r.byStep) == 0 {
		return nil
	}
	for _, keyed := range r.keyed {
		if r.whole(keyed.table) != nil && keyed.Values != nil {
			r.addTable(keyed.table, keyed.Columns, keyed.Cause)
		} else if keyed.Values != nil {
			changes = append(changes, keyed.change())
		}
	}
	for _, whole := range r.wholes {
		changes = append(changes, whole.change())
	}
	*r = reports{}
	return changes
}

func (r *report) change() cdc.Change {
	return cdc.Change{Op: cdc.OpUnlogged, Table: &cdc.Table{Database: r.table.Database, Name: r.table.Table}, Unlogged: new(r.Unlogged)}
}
