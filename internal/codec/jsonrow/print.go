package jsonrow

import (
	"strconv"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// PerTable remembers what an encoder has prepared for each layout, within a
// budget. The zero value is ready to use.
type PerTable[T any] struct {
	cache     Cache[*cdc.Table, T]
	lastTable *cdc.Table
	last      T
}

// Get returns what was prepared for table. For a new one it calls prepare,
// which also says about how many bytes its result holds.
func (p *PerTable[T]) Get(table *cdc.Table, prepare func(*cdc.Table) (T, int)) T {
	if table == p.lastTable {
		return p.last
	}
	prepared, ok := p.cache.Entries[table]
	if !ok {
		var size int
		prepared, size = prepare(table)
		p.cache.Put(table, prepared, size+(len(table.Columns)+1)*columnSize, layoutBudget)
	}
	p.lastTable, p.last = table, prepared
	return prepared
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
	return strconv.AppendInt(append(dst, label...), n, 10)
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
		start := len(dst)
		if v.String() != "" {
			for label := range strings.SplitSeq(v.String(), ",") {
				dst = jsontext.AppendJavaString(append(dst, ','), label)
			}
		}
		return Enclose(dst, start, '[', ']')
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
