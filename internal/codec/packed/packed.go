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

// Append appends the first n bytes of from. Most values are short, and to copy a fixed
// size is quicker than a call, so it may also write past the result's end.
func Append(text, from []byte, n int) []byte {
	const half = 16
	to := text[len(text):cap(text)]
	if n > 2*half || len(from) < 2*half || len(to) < 2*half {
		return append(text, from[:n]...)
	}
	*(*[half]byte)(to), *(*[half]byte)(to[half:]) = [half]byte(from), [half]byte(from[half:])
	return text[:len(text)+n]
}
