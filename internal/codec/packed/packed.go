// Package packed is the form of a cdc.Row: its values' text, end to end, and then one
// index entry for each column. The decoders' inner loops write it with no call for a value.
package packed

import (
	"encoding/binary"
	"strings"
)

// An index entry is 32 bits, with the kind above the offset at which the text ends.
const (
	EntrySize  = 4
	OffsetBits = 28
	OffsetMask = 1<<OffsetBits - 1
)

// Data is a finished row. A cdc.Row embeds it, which gives that no exported name.
type Data string

func (d Data) packed() string { return string(d) }

// Of returns the data of a cdc.Row.
func Of[Row interface{ packed() string }](row Row) string { return row.packed() }

// Entry reads the index entry at an offset in a row's data.
func Entry(data string, at int) (kind uint8, end int) {
	index := data[at : at+EntrySize]
	entry := uint32(index[0]) | uint32(index[1])<<8 | uint32(index[2])<<16 | uint32(index[3])<<24
	return uint8(entry >> OffsetBits), int(entry & OffsetMask)
}

// Builder is what a cdc.RowBuilder is made of, so a pointer to one converts to the other.
type Builder struct{ buffers Buffers }

// Buffers hold the row under way, and the block that finished rows share.
type Buffers struct {
	Text, Index []byte
	Block       strings.Builder
}

// Buffers returns the builder's own.
func (b *Builder) Buffers() *Buffers { return &b.buffers }

// End appends the index entry of a value whose text ends at end.
func End(index []byte, kind uint8, end int) []byte {
	return binary.LittleEndian.AppendUint32(index, uint32(kind)<<OffsetBits|uint32(end)&OffsetMask)
}

// Stride is how much is copied at once. Most values are shorter, and to copy
// a fixed size is quicker than a call, so a copy may write past a value's end.
const Stride = 2 * half

const half = 16 // the most that the compiler copies in one step

// CopyStride copies a Stride of bytes from an offset in a row's data.
func CopyStride(to *[Stride]byte, data string, at int) {
	from := data[at : at+Stride]
	copy(to[:half], from[:half])
	copy(to[half:Stride], from[half:Stride])
}

// Append appends the first n bytes of from.
func Append(text, from []byte, n int) []byte {
	to := text[len(text):cap(text)]
	if n > Stride || len(from) < Stride || len(to) < Stride {
		return append(text, from[:n]...)
	}
	*(*[half]byte)(to), *(*[half]byte)(to[half:]) = [half]byte(from), [half]byte(from[half:])
	return text[:len(text)+n]
}
