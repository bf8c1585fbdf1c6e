package cdc

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/internal/codec/packed"
)

const (
	entrySize  = packed.EntrySize
	offsetBits = packed.OffsetBits
	offsetMask = packed.OffsetMask
)

// MaxRowSize is the most text that one row can hold, in bytes: 256 MiB less one.
const MaxRowSize = offsetMask

// Row is an immutable row under the layout of its time. The zero Row stands
// for "no row", such as the image before an insert; all its values are absent.
//
// Rows made by one [RowBuilder] share blocks of up to 16 KiB, so a row that is kept
// keeps its block. [Row.Clone] frees it of that.
type Row struct {
	table *Table
	data
}

type data = packed.Data

// NewRow returns a row of table. Columns past the given values are absent.
func NewRow(table *Table, values ...Value) Row {
	var b RowBuilder
	for _, v := range values {
		b.Add(v)
	}
	return Row{table: table, data: data(b.pack(table))}
}

// IsZero reports whether r is the zero Row.
func (r Row) IsZero() bool { return r.table == nil }

// Table returns the row's layout, or nil for the zero Row.
func (r Row) Table() *Table { return r.table }

// Len returns the number of columns in the row's layout.
func (r Row) Len() int {
	if r.table == nil {
		return 0
	}
	return len(r.table.Columns)
}

// Size returns the bytes that the row occupies.
func (r Row) Size() int { return len(r.data) }

// Value returns the value of column i. It is absent if the layout has no such
// column, so the result of [Table.Index] needs no check.
func (r Row) Value(i int) Value {
	n := r.Len()
	if uint(i) >= uint(n) {
		return Value{}
	}
	end := len(r.data) - (n-1-i)*entrySize
	if i == 0 {
		kind, size := packed.Entry(string(r.data), end-entrySize)
		return Value{text: string(r.data[:size]), kind: Kind(kind)}
	}
	s := r.data[end-2*entrySize : end] // the entry before, and the column's own
	entries := uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
	return Value{text: string(r.data[entries&offsetMask : entries>>32&offsetMask]), kind: Kind(entries >> (32 + offsetBits))}
}

// Get returns the value of the named column, in any letter case. It is absent
// if the layout has no such column.
func (r Row) Get(column string) Value {
	if r.table == nil {
		return Value{}
	}
	return r.Value(r.table.Index(column))
}

// All yields the name and value of each column that is not absent.
func (r Row) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for i := range r.Len() {
			if v := r.Value(i); !v.IsAbsent() && !yield(r.table.Columns[i].Name, v) {
				return
			}
		}
	}
}

// IsPartial reports whether any column of the row's layout is absent.
func (r Row) IsPartial() bool {
	for at := len(r.data) - r.Len()*entrySize; at < len(r.data); at += entrySize {
		if kind, _ := packed.Entry(string(r.data), at); Kind(kind) == KindAbsent {
			return true
		}
	}
	return false
}

// Set returns a copy of the row in which the named column has the value v. It
// fails if the layout has no such column, so that a misspelt mask is no leak.
func (r Row) Set(column string, v Value) (Row, error) {
	if r.table == nil || r.table.Index(column) < 0 {
		return Row{}, fmt.Errorf("cdc: the row has no column %s to set", column)
	}
	return r.under(r.table, column, v), nil
}

// With is [Row.Set] for a column that only some rows have: it returns r itself
// if the layout has no such column.
func (r Row) With(column string, v Value) Row {
	if set, err := r.Set(column, v); err == nil {
		return set
	}
	return r
}

// Add is [Row.Set], but a layout that lacks the column is copied, and gains it
// at its end. The zero Row stays as it is.
func (r Row) Add(column string, v Value) Row {
	if r.table == nil || r.table.Index(column) >= 0 {
		return r.With(column, v)
	}
	wider := *r.table
	wider.Columns = append(slices.Clip(wider.Columns), Column{Name: column})
	return r.under(&wider, column, v)
}

func (r Row) under(table *Table, column string, v Value) Row {
	values := make([]Value, len(table.Columns))
	for i := range values {
		values[i] = r.Value(i)
	}
	values[table.Index(column)] = v
	return NewRow(table, values...)
}

// Fill returns a copy of the row in which each absent column has the value
// that other has under the same name. The two layouts may differ.
func (r Row) Fill(other Row) Row {
	if !r.IsPartial() {
		return r
	}
	values := make([]Value, r.Len())
	for i := range values {
		switch values[i] = r.Value(i); {
		case !values[i].IsAbsent():
		case other.table == r.table:
			values[i] = other.Value(i)
		default:
			values[i] = other.Get(r.table.Columns[i].Name)
		}
	}
	return NewRow(r.table, values...)
}

// Clone returns a copy that shares memory with no other row.
func (r Row) Clone() Row { return Row{table: r.table, data: data(strings.Clone(string(r.data)))} }

const blockSize = 16 << 10

// RowBuilder packs rows, with one allocation for many of them. Add a value for
// each column in order, then call Row. The zero value is ready to use. It is
// not safe for concurrent use, and must not be copied once used.
type RowBuilder packed.Builder

func (b *RowBuilder) buffers() *packed.Buffers { return (*packed.Builder)(b).Buffers() }

// Add appends the next column's value.
func (b *RowBuilder) Add(v Value) {
	own := b.buffers()
	own.Text = append(own.Text, v.text...)
	endValue(own, v.kind)
}

// AddBytes appends the next column's value, and copies text.
func (b *RowBuilder) AddBytes(kind Kind, text []byte) {
	own := b.buffers()
	if kind > KindNull {
		own.Text = append(own.Text, text...)
	}
	endValue(own, kind)
}

// AvailableBuffer returns an empty slice to append a value's text to, for the
// AddBytes call that must follow at once. It saves a buffer of the caller's.
func (b *RowBuilder) AvailableBuffer() []byte { return b.buffers().Text[b.Size():] }

func endValue(own *packed.Buffers, kind Kind) {
	entry := uint32(kind)<<offsetBits | uint32(len(own.Text))&offsetMask
	own.Index = append(own.Index, byte(entry), byte(entry>>8), byte(entry>>16), byte(entry>>24)) // In place, it needs no write barrier.
}

// Size returns the bytes of text added to the row under way.
func (b *RowBuilder) Size() int { return len(b.buffers().Text) }

// Reset drops the row under way.
func (b *RowBuilder) Reset() {
	own := b.buffers()
	if cap(own.Text) > 64*blockSize {
		own.Text = nil // One huge row must not hold its memory for good.
	}
	own.Text = own.Text[:0]
	own.Index = own.Index[:0]
}

// Row finishes the row under way as a row of table. Columns that were not added
// are absent. It panics if more values were added than the table has columns,
// or more text than [MaxRowSize].
func (b *RowBuilder) Row(table *Table) Row {
	whole, block := b.pack(table), &b.buffers().Block
	b.Reset()
	if len(whole) > blockSize/4 {
		return Row{table: table, data: data(whole)}
	}
	if block.Cap()-block.Len() < len(whole) {
		// Blocks start small, so that a builder of a few rows wastes little.
		size := min(max(4*block.Cap(), 2*len(whole)), blockSize)
		block.Reset()
		block.Grow(size)
	}
	start := block.Len()
	block.Write(whole)
	return Row{table: table, data: data(block.String()[start:])}
}

func (b *RowBuilder) pack(table *Table) []byte {
	own := b.buffers()
	if len(own.Index) > len(table.Columns)*entrySize {
		panic("cdc: more values than columns in a row of " + table.String())
	}
	if len(own.Text) > MaxRowSize {
		panic("cdc: a row of " + table.String() + " is larger than MaxRowSize")
	}
	for len(own.Index) < len(table.Columns)*entrySize {
		endValue(own, KindAbsent)
	}
	own.Text = append(own.Text, own.Index...)
	return own.Text
}
