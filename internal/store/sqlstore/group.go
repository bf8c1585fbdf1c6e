package sqlstore

import (
	"iter"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Op is what writes have in common when they can share a statement.
type Op struct {
	Name   string // of the table
	Table  string // quoted
	Delete bool

	// Columns are those to send: first the key's KeyLen, then for an upsert
	// the others that are present.
	Columns []Column
	KeyLen  int

	shape  *Shape
	fields []int // of Columns in the rows' layout
	count  int   // of its writes, and then the place of the next one
}

// Direct returns that of the shape that the op was made for.
func (op *Op) Direct() KeyReader { return op.shape.Direct }

// Write is one row for an [Op].
type Write struct {
	Op    *Op
	Row   cdc.Row
	index int
}

// Value returns the value of the op's i-th column.
func (w Write) Value(i int) cdc.Value { return w.Row.Value(w.Op.fields[i]) }

// Arg is Value as a string or nil.
func (w Write) Arg(i int) any {
	v := w.Value(i)
	if v.IsNull() {
		return nil
	}
	return v.String()
}

// Runs yields each stretch of writes that share an op.
func Runs(writes []Write) iter.Seq[[]Write] {
	return func(yield func([]Write) bool) {
		for len(writes) > 0 {
			n := 1
			for n < len(writes) && writes[n].Op == writes[0].Op {
				n++
			}
			if !yield(writes[:n]) {
				return
			}
			writes = writes[n:]
		}
	}
}

// Chunks yields writes in pieces of at most so many rows and bytes. A write
// that is larger than that goes alone.
func Chunks(writes []Write, rows, bytes int) iter.Seq[[]Write] {
	return chunks(writes, rows, bytes, func(w Write) int { return w.Row.Size() })
}

func chunks[T any](items []T, most, bytes int, size func(T) int) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for len(items) > 0 {
			n, total := 1, size(items[0])
			for ; n < min(len(items), most); n++ {
				if total += size(items[n]); total > bytes {
					break
				}
			}
			if !yield(items[:n]) {
				return
			}
			items = items[n:]
		}
	}
}

// target is a layout, matched with its stored table for the length of one Apply.
type target struct {
	shape   *Shape
	columns []Column // by the layout's positions

	deletes, upserts *Op
	patches          map[string]*Op // by which columns are present
	present          []byte
}

func (t *target) op(w dim.Write) *Op {
	switch {
	case w.Delete:
		if t.deletes == nil {
			t.deletes = t.newOp(w)
		}
		return t.deletes
	case !w.Row.IsPartial():
		if t.upserts == nil {
			t.upserts = t.newOp(w)
		}
		return t.upserts
	}
	t.present = t.present[:0]
	for i := range t.columns {
		t.present = append(t.present, byte(min(w.Row.Value(i).Kind(), cdc.KindNull)))
	}
	op := t.patches[string(t.present)]
	if op == nil {
		op = t.newOp(w)
		t.patches[string(t.present)] = op
	}
	return op
}

func (t *target) newOp(w dim.Write) *Op {
	key := w.Row.Table().Key
	op := &Op{Name: t.shape.Name, Table: t.shape.Quoted, Delete: w.Delete, KeyLen: len(key), shape: t.shape, fields: slices.Clone(key)}
	for i := range t.columns {
		if !w.Delete && !w.Row.Value(i).IsAbsent() && !slices.Contains(key, i) {
			op.fields = append(op.fields, i)
		}
	}
	if len(op.fields) == len(t.columns) && slices.IsSorted(op.fields) {
		op.Columns = t.columns
		return op
	}
	for _, i := range op.fields {
		op.Columns = append(op.Columns, t.columns[i])
	}
	return op
}

// gather orders writes by table and op, and by key within an op. Keys in order
// touch fewer pages and regions, and two writers take their locks alike.
func gather(writes []Write) []Write {
	var ops []*Op
	for _, w := range writes {
		if w.Op.count++; w.Op.count == 1 {
			ops = append(ops, w.Op)
		}
	}
	slices.SortStableFunc(ops, func(a, b *Op) int { return strings.Compare(a.Table, b.Table) })
	next := 0
	for _, op := range ops {
		op.count, next = next, next+op.count
	}
	type keyed struct {
		key string
		at  int
	}
	order := make([]keyed, len(writes))
	for i, w := range writes {
		order[w.Op.count] = keyed{w.Row.Value(w.Op.fields[0]).String(), i}
		w.Op.count++
	}
	start := 0
	for _, op := range ops {
		slices.SortFunc(order[start:op.count], func(a, b keyed) int { return strings.Compare(a.key, b.key) })
		start = op.count
	}
	sorted := make([]Write, len(writes))
	for i, k := range order {
		sorted[i] = writes[k.at]
	}
	return sorted
}
