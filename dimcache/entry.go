package dimcache

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// encode needs a shape that has learnt the row's columns.
func (s *shape) encode(row cdc.Row, stamp string) string {
	text := append(make([]byte, 0, 2*row.Size()+len(stamp)), '{')
	for name, v := range row.All() {
		if !v.IsNull() {
			text = append(jsontext.AppendString(text, s.spell(name)), ':')
			text = append(jsontext.AppendString(text, v.String()), ',')
		}
	}
	return string(append(text, stamp...))
}

// shape is a table's columns, as a reader of entries wants them.
type shape struct {
	table  dim.Table
	layout *cdc.Table
	labels []string          // what stands before each column's text: "NAME":"
	spelt  map[string]string // by the name in upper case; nil unless the table is in plain HBase
}

func newShape(table dim.Table) *shape {
	s := &shape{table: table, layout: table.Layout()}
	if table.Family != "" {
		s.spelt = map[string]string{}
		for _, name := range table.SpeltColumns {
			s.spelt[strings.ToUpper(name)] = name
		}
	}
	for _, name := range table.Columns {
		s.labels = append(s.labels, string(jsontext.AppendString(nil, s.spell(name)))+`:"`)
	}
	return s
}

// spell returns a column's name as the store's Java readers know it: its qualifier in plain HBase, or else in upper case.
func (s *shape) spell(column string) string {
	name := strings.ToUpper(column)
	if s.spelt == nil {
		return name
	} else if spelt, known := s.spelt[name]; known {
		return spelt
	}
	return strings.ToLower(name)
}

func (s *shape) lacks(column cdc.Column) bool {
	return !slices.Contains(s.table.Columns, strings.ToUpper(column.Name))
}

// decoder packs entries into rows. It reads only what [shape.encode] writes.
type decoder struct {
	rows   cdc.RowBuilder
	values []cdc.Value
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// decode returns the row in an entry. It returns the zero Row if the entry has
// another stamp, is garbled, has a column that is new to us, or is another key's.
func (t *tableState) decode(entry, stamp string, key []string) cdc.Row {
	fields, stamped := strings.CutSuffix(entry, stamp)
	if !stamped || !strings.HasPrefix(fields, "{") || len(fields) > cdc.MaxRowSize {
		return cdc.Row{}
	}
	s, d := t.shape.Load(), decoders.Get().(*decoder)
	defer decoders.Put(d)
	if !d.split(s, fields[1:]) {
		return cdc.Row{}
	}
	for i, column := range s.layout.Key {
		if d.values[column] != cdc.Text(key[i]) {
			return cdc.Row{}
		}
	}
	for _, v := range d.values {
		d.rows.Add(v)
	}
	return d.rows.Row(s.layout)
}

// split sets d.values from fields that each end with a comma.
func (d *decoder) split(s *shape, fields string) bool {
	n := len(s.labels)
	d.values = slices.Grow(d.values[:0], n)[:n]
	for i := range d.values {
		d.values[i] = cdc.Null()
	}
	escaped := strings.IndexByte(fields, '\\') >= 0
	for column := 0; fields != ""; column++ {
		// Fields nearly always come in the layout's order.
		for tried := 0; ; tried, column = tried+1, column+1 {
			if tried == n {
				return false
			}
			if column == n {
				column = 0
			}
			if strings.HasPrefix(fields, s.labels[column]) {
				break
			}
		}
		var text string
		if text, fields = cutString(fields[len(s.labels[column]):], escaped); !strings.HasPrefix(fields, `",`) {
			return false
		}
		d.values[column], fields = cdc.Text(text), fields[2:]
	}
	return true
}

// cutString returns the text of the JSON string whose inside starts s, and the
// rest of s from its closing quote. The rest is empty if the string is bad.
func cutString(s string, escaped bool) (text, rest string) {
	end := strings.IndexByte(s, '"')
	if end < 0 {
		return "", ""
	}
	if !escaped || strings.IndexByte(s[:end], '\\') < 0 {
		return s[:end], s[end:]
	}
	var plain []byte
	for {
		at := strings.IndexAny(s, `"\`)
		if at < 0 {
			return "", ""
		}
		if plain = append(plain, s[:at]...); s[at] == '"' {
			return string(plain), s[at:]
		}
		r, _, tail, err := strconv.UnquoteChar(s[at:], '"')
		if err != nil {
			return "", ""
		}
		plain, s = utf8.AppendRune(plain, r), tail
	}
}

// withoutNullText returns row with NULL for the text "null" outside the key.
func (t *tableState) withoutNullText(row cdc.Row) cdc.Row {
	var values []cdc.Value
	for i := range row.Len() {
		if row.Value(i) != cdc.Text("null") || slices.Contains(t.key, strings.ToUpper(row.Table().Columns[i].Name)) {
			continue
		}
		for len(values) < row.Len() {
			values = append(values, row.Value(len(values)))
		}
		values[i] = cdc.Null()
	}
	if values == nil {
		return row
	}
	return cdc.NewRow(row.Table(), values...)
}
