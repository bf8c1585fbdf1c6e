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
	start  [packed.Stride]byte // the label, and a quote
	length uint8               // of the label
	forms  [16]form            // by kind
}

// form is how a value is printed. Its number minus one is how many quotes stand on each side.
type form uint8

const (
	notCopied form = iota
	asIs
	inQuotes
)

// reach is how far a member's copy may write: a label, and a value of two strides.
const reach = 4 * packed.Stride

// Add appends a column. A value of a kind in bare is printed as its text, or as null, and one
// of a kind in quoted as a string.
func (m *Members) Add(label string, bare, quoted Kinds) {
	var c member
	for kind := 0; kind < len(c.forms) && len(label) < len(c.start); kind++ {
		if c.length = uint8(len(label)); bare>>kind&1 != 0 {
			c.forms[kind] = asIs
		} else if quoted>>kind&1 != 0 {
			c.forms[kind] = inQuotes
		}
	}
	copy(c.start[:], label+`"`)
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
		dst = slices.Grow(dst, size-start+m.room+reach)
		end, left := copyMembers(dst[:cap(dst)], len(dst), m.columns[i:], data, start, plainTo)
		if dst, i = dst[:end], len(m.columns)-left; left > 0 {
			dst = other(dst, i)
			_, start = packed.Entry(data, size+i*packed.EntrySize)
		}
	}
	return dst
}

// copyMembers writes a row's last columns from out[at] on, until a value is long or passes plainTo. It
// returns where it stopped, and how many are left. It moves whole strides, and so needs no call.
func copyMembers(out []byte, at int, columns []member, data string, start, plainTo int) (_, left int) {
	plainTo = min(plainTo, len(data)-packed.Stride)
	for ; len(columns) > 0; columns = columns[1:] {
		c := &columns[0]
		kind, end := packed.Entry(data, len(data)-len(columns)*packed.EntrySize)
		form, length := c.forms[kind&15], end-start
		if form == notCopied || end > plainTo || length > 2*packed.Stride {
			break
		}
		to, quotes := (*[reach]byte)(out[at:at+reach]), int(form-asIs)&1
		*(*[packed.Stride]byte)(to[:]) = c.start
		n := int(c.length)%packed.Stride + quotes
		packed.CopyStride((*[packed.Stride]byte)(to[n:]), data, start)
		if length > packed.Stride {
			packed.CopyStride((*[packed.Stride]byte)(to[n+packed.Stride:]), data, start+packed.Stride)
		} else if cdc.Kind(kind) == cdc.KindNull {
			*(*[4]byte)(to[n:]), length = [4]byte{'n', 'u', 'l', 'l'}, 4
		}
		to[uint(n+length)%reach] = '"'
		at, start = at+n+length+quotes, end
	}
	return at, len(columns)
}
