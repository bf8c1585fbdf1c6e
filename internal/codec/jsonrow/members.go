package jsonrow

import (
	"slices"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
	"github.com/dimflow/dimflow/internal/codec/packed"
)

// Kinds is a set of kinds of value.
type Kinds uint16

// KindsOf returns a set.
func KindsOf(kinds ...cdc.Kind) (set Kinds) {
	for _, kind := range kinds {
		set |= 1 << kind
	}
	return set
}

// Numbers are the kinds whose text is a JSON number.
var Numbers = KindsOf(cdc.KindInt, cdc.KindDecimal, cdc.KindFloat)

// Members prints the rows of one layout as the members of an object. Most values' JSON
// is their text, so it looks through a whole row for escapes once, and then only copies.
type Members struct {
	columns []member
	room    int // that a row needs besides its text
}

type member struct {
	start         [packed.Stride]byte // the label, and a quote
	length        uint8               // of the label
	kinds, quoted Kinds               // those that can be copied, and of them the strings
}

// Add appends a column. A value of a kind in bare is printed as its text, or as null, and one
// of a kind in quoted as a string.
func (m *Members) Add(label string, bare, quoted Kinds) {
	var c member
	if len(label) < len(c.start) {
		c = member{length: uint8(len(label)), kinds: bare | quoted, quoted: quoted}
		copy(c.start[:], label+`"`)
	}
	m.columns, m.room = append(m.columns, c), m.room+int(c.length)+len("null")
}

// Append appends each of a row's members with a comma before it. It calls other for
// the columns that it cannot just copy, which must then append the label too.
func (m *Members) Append(dst []byte, row cdc.Row, other func(dst []byte, column int) []byte) []byte {
	if row.IsZero() {
		return dst
	}
	data := packed.Of(row)
	size := len(data) - len(m.columns)*packed.EntrySize
	for i, start, plainTo := 0, 0, 0; i < len(m.columns); i++ {
		if plainTo <= start {
			plainTo = start + jsontext.JavaPlainPrefix(data[start:size])
		}
		dst = slices.Grow(dst, size-start+m.room+2*packed.Stride)
		written, copied := copyMembers(dst[len(dst):cap(dst)], m.columns[i:], data[start:], data[size+i*packed.EntrySize:], start, plainTo)
		if dst, i = dst[:len(dst)+written], i+copied; i < len(m.columns) {
			dst = other(dst, i)
			_, start = packed.Entry(data[size+i*packed.EntrySize:])
		}
	}
	return dst
}

// copyMembers goes on until a value needs more than a copy. The first starts text, which is at start
// in its row. It makes no call, and moves whole strides, which may pass the end of a label or a value.
func copyMembers(out []byte, columns []member, text, index string, start, plainTo int) (written, copied int) {
	for ; copied < len(columns); copied++ {
		c := &columns[copied]
		kind, end := packed.Entry(index[copied*packed.EntrySize:])
		quotes, length := int(c.quoted>>(kind&15)&1), end-start
		if c.kinds>>(kind&15)&1 == 0 || end*quotes > plainTo || length+packed.Stride > len(text) {
			break
		}
		*(*[packed.Stride]byte)(out[written:]) = c.start
		written += int(c.length) + quotes
		to := out[written:]
		packed.CopyStride(to, text)
		for at := packed.Stride; at < length; at += packed.Stride {
			packed.CopyStride(to[at:], text[at:])
		}
		if cdc.Kind(kind) == cdc.KindNull {
			written += copy(to[:4], "null")
			continue
		}
		to[length] = '"'
		written, text, start = written+length+quotes, text[length:], end
	}
	return written, copied
}
