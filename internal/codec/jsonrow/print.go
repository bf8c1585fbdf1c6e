package jsonrow

import (
	"cmp"
	"slices"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// PerTable remembers what an encoder has prepared for each layout, within a
// budget. The zero value is ready to use.
type PerTable[T any] struct {
	cache   Cache[layouts, prepared[T]]
	lastKey layouts
	last    prepared[T]
	aligned cdc.Change
}

// layouts are a change's Table and its row's, which differ once a column is added to the row.
type layouts struct{ change, row *cdc.Table }

type prepared[T any] struct {
	table *cdc.Table
	text  T
}

// Get returns c with its Table and both images in the layout of its row, so that
// one index is one column in all three, and what was prepared for that layout.
// For a new one it calls prepare, which also says about how many bytes its
// result holds. The change is valid until the next call.
func (p *PerTable[T]) Get(c *cdc.Change, prepare func(*cdc.Table) (T, int)) (*cdc.Change, T) {
	key := layouts{c.Table, cmp.Or(c.Row().Table(), c.Table)}
	if key != p.lastKey {
		entry, ok := p.cache.Entries[key]
		if !ok {
			var size int
			entry.table = key.merged()
			entry.text, size = prepare(entry.table)
			p.cache.Put(key, entry, size+(len(key.row.Columns)+1)*columnSize, layoutBudget)
		}
		p.lastKey, p.last = key, entry
	}
	if key.row == c.Table && (c.Before.IsZero() || c.Before.Table() == c.Table) {
		return c, p.last.text
	}
	p.aligned = *c
	if p.aligned.Table = p.last.table; !c.Before.IsZero() && c.Before.Table() != key.row {
		p.aligned.Before = cdc.NewRow(key.row).Fill(c.Before)
	}
	return &p.aligned, p.last.text
}

// merged returns the row's columns under the change's name and, if they include it, its key.
func (l layouts) merged() *cdc.Table {
	table := *l.row
	table.Database, table.Name, table.Key = l.change.Database, l.change.Name, nil
	for _, name := range KeyNames(l.change) {
		table.Key = append(table.Key, table.Index(name))
	}
	if table.Key == nil || slices.Contains(table.Key, -1) {
		table.Key = l.row.Key
	}
	return &table
}

// Label returns the text that comes before a member's value: ,"name":
func Label(name string) string { return "," + Quote(name) + ":" }

// Quote returns s as a JSON string.
func Quote(s string) string { return string(jsontext.AppendJavaString(nil, s)) }

// Enclose finishes an object or an array whose items, from dst[start] on, each
// begin with a comma.
func Enclose(dst []byte, start int, opener, closer byte) []byte {
	if len(dst) == start {
		return append(dst, opener, closer)
	}
	dst[start] = opener
	return append(dst, closer)
}

// AppendInt appends label and then n.
func AppendInt(dst []byte, label string, n int64) []byte {
	return jsontext.AppendInt(append(dst, label...), n)
}

// AppendText appends label and then s as a string, or null if s is empty.
func AppendText(dst []byte, label, s string) []byte {
	if dst = append(dst, label...); s == "" {
		return append(dst, "null"...)
	}
	return jsontext.AppendJavaString(dst, s)
}

// AppendValue is [cdc.Value.AppendJSON] with Jackson's escapes.
func AppendValue(dst []byte, v cdc.Value) []byte {
	switch v.Kind() {
	case cdc.KindInt, cdc.KindDecimal, cdc.KindFloat:
		return append(dst, v.String()...)
	case cdc.KindText, cdc.KindDate, cdc.KindTime, cdc.KindDateTime, cdc.KindTimestamp:
		return jsontext.AppendJavaString(dst, v.String())
	case cdc.KindSet:
		return jsontext.AppendSet(dst, v.String(), jsontext.AppendJavaString)
	default:
		return v.AppendJSON(dst)
	}
}

// Latest returns column i of the row that c is about. An update with minimal
// images has its unchanged key only in Before.
func Latest(c *cdc.Change, i int) cdc.Value {
	if v := c.After.Value(i); !v.IsAbsent() {
		return v
	}
	return c.Before.Value(i)
}

// KeyNames returns the names of the primary key's columns.
func KeyNames(table *cdc.Table) []string {
	names := make([]string, len(table.Key))
	for i, column := range table.Key {
		names[i] = table.Columns[column].Name
	}
	return names
}
