package jsonrow

import (
	"slices"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
	"github.com/dimflow/dimflow/internal/codec/merging"
	"github.com/dimflow/dimflow/internal/codec/packed"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

// field is one column of one image in a message.
type field struct {
	name   []byte
	value  jsontext.Value
	column int // in the layout, once that is known
}

var kinds = [...]cdc.Kind{
	jsontext.Missing: cdc.KindAbsent, jsontext.Null: cdc.KindNull, jsontext.Bool: cdc.KindBool,
	jsontext.Integer: cdc.KindInt, jsontext.Decimal: cdc.KindDecimal, jsontext.Exponent: cdc.KindFloat,
	jsontext.String: cdc.KindText, jsontext.Object: cdc.KindJSON, jsontext.Array: cdc.KindJSON,
}

// Images says where a message has the images of one row. Only Main and Other
// may change for its next row.
type Images struct {
	Database, Table string

	// Main gives the layout its columns. Other may be missing or null, and
	// adds those that Main lacks.
	Main, Other jsontext.Value

	// Overlay says that Other holds only its differences from Main. A column that
	// only Other has is then NULL in Main: it changed, and its producer leaves NULL out.
	Overlay bool

	// Key is the array of the primary key's column names, if there is one.
	Key jsontext.Value

	// Schema is what the message says of the columns' types, if anything.
	// Converters reads it, and may be nil to take every value as written.
	Schema     jsontext.Value
	Converters func(p *jsontext.Parser, database, table string, schema jsontext.Value) ByColumn

	// Window, if not nil, may say that a later update replaces this one, which is an overlay.
	Window *merging.Window

	header *header
}

// Rows returns the layout and the two images. The other one is zero if it is
// neither given nor an overlay. The layout is nil after an error, and for an update that is replaced.
func (r *Reader) Rows(in *Images) (table *cdc.Table, main, other cdc.Row) {
	r.forgetFields()
	r.other = r.fields(r.other, in.Other)
	l := r.guessed(in)
	if l == nil || !r.place(l) {
		l = r.read(in)
	}
	if l == nil || r.Err() != nil || in.Window != nil && r.isReplaced(l, in.Window) {
		return nil, main, other
	}
	main = r.row(l, r.values)
	switch {
	case len(r.other) == 0 && in.Overlay:
		other = main
	case !in.Other.IsNil():
		other = r.row(l, r.reorder(in.Overlay))
	}
	return l.table, main, other
}

// isReplaced asks the window about an update, if that has a plain key and does not change it.
func (r *Reader) isReplaced(l *layout, window *merging.Window) bool {
	columns := window.Key(l.table)
	for i, f := range r.other {
		// Columns that are out of order may hold one twice, which is an error.
		if slices.Contains(columns, f.column) || i > 0 && f.column <= r.other[i-1].column {
			return false
		}
	}
	key := r.key[:0]
	for _, column := range columns {
		v := r.values[column]
		if v.Kind != jsontext.Integer && (v.Kind != jsontext.String || len(r.Raw(v)) == len(`""`)) {
			return false
		}
		key = rowkey.Append(key, r.Raw(v))
	}
	r.keep(key)
	return len(columns) > 0 && window.IsReplaced(l.table, key)
}

// read sets r.values and the places of r.other, and returns their layout.
func (r *Reader) read(in *Images) *layout {
	if in.header == nil {
		in.header = r.header(in)
	}
	l, ok := r.latest.Entries[in.header.id]
	if ok {
		r.values, ok = r.Labelled(r.values[:0], in.Main, l.labels)
	}
	if !ok || !r.place(l) {
		l = r.readByName(in)
	}
	if l != nil {
		r.guess.remember(l)
	}
	return l
}

// place finds the columns of r.other in a layout, and reports whether that has them all.
func (r *Reader) place(l *layout) bool {
	columns, next := l.table.Columns, 0
	for i := range r.other {
		f, found := &r.other[i], true
		for next < len(columns) && columns[next].Name != string(f.name) { // They are mostly in order.
			next++
		}
		if f.column = next; next == len(columns) {
			f.column, found = l.index[string(f.name)]
		}
		if !found {
			return false
		}
	}
	return true
}

// readByName sets r.values, and finds or makes their layout.
func (r *Reader) readByName(in *Images) *layout {
	r.main = r.fields(r.main, in.Main)
	l := r.layout(in)
	if l != nil && !r.place(l) {
		var lacking jsontext.Value
		if in.Overlay {
			lacking.Kind = jsontext.Null
		}
		for _, f := range r.other {
			if l.lacks(f) {
				r.main = append(r.main, field{name: f.name, value: lacking})
			}
		}
		if l = r.layout(in); l != nil {
			r.place(l)
		}
	}
	r.values = r.values[:0]
	for i := range r.main {
		r.values = append(r.values, r.main[i].value)
	}
	if l != nil && r.latest.Entries[in.header.id] != l {
		r.latest.Put(in.header.id, l, l.size, layoutBudget)
	}
	return l
}

func (r *Reader) fields(dst []field, object jsontext.Value) []field {
	for member := r.Members(object); len(dst) <= maxColumns && member.Next(); {
		dst = append(dst, field{name: member.Name(), value: member.Value})
	}
	if len(dst) > maxColumns {
		r.Failf(object, "a row has more than %d columns", maxColumns)
	}
	return dst
}

// reorder returns the other image's values in the layout's order.
func (r *Reader) reorder(overlay bool) []jsontext.Value {
	r.ordered = slices.Grow(r.ordered[:0], len(r.values))[:len(r.values)]
	clear(r.ordered)
	for _, f := range r.other {
		slot := &r.ordered[f.column]
		if slot.Kind != jsontext.Missing {
			r.Failf(f.value, twice, f.name)
		}
		*slot = f.value
	}
	for i := range r.ordered {
		if overlay && r.ordered[i].Kind == jsontext.Missing {
			r.ordered[i] = r.values[i]
		}
	}
	return r.ordered
}

func (r *Reader) row(l *layout, values []jsontext.Value) cdc.Row {
	if r.IsPlaceholder == nil && l.converters == nil { // The row is then smaller than its message, which has a limit.
		own := (*packed.Builder)(&r.rows).Buffers()
		text, index := own.Text, own.Index
		for _, v := range values {
			if from, n := r.Plain(v); n >= 0 {
				text = packed.Append(text, from, n)
			} else {
				text = append(text, r.Text(v)...)
			}
			index = packed.End(index, uint8(kinds[v.Kind]), len(text))
		}
		own.Text, own.Index = text, index
		return r.rows.Row(l.table)
	}
	for i, v := range values {
		if r.IsPlaceholder != nil && v.Kind == jsontext.String && r.IsPlaceholder(r.Raw(v)) {
			r.rows.Add(cdc.Value{})
		} else if l.converters == nil || l.converters[i] == nil || v.IsNil() {
			r.rows.AddBytes(kinds[v.Kind], r.Text(v))
		} else if text, kind := l.converters[i](&r.Parser, r.rows.AvailableBuffer(), v); kind == Omitted {
			r.rows.Add(cdc.Value{})
		} else if kind != cdc.KindAbsent {
			r.rows.AddBytes(kind, text)
		} else {
			r.Failf(v, "the value of column %.64q does not fit the type that the message's schema gives it", l.table.Columns[i].Name)
		}
		if r.rows.Size() > cdc.MaxRowSize {
			r.Failf(v, "the row is larger than 256 MiB")
			r.rows.Reset()
			break
		}
	}
	return r.rows.Row(l.table)
}

// forgetFields drops the references to the message.
func (r *Reader) forgetFields() {
	clear(r.main)
	clear(r.other)
	r.main, r.other = r.main[:0], r.other[:0]
}
