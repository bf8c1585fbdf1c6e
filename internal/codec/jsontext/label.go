package jsontext

import (
	"encoding/binary"
	"slices"
)

// Label is the text that a compact object has before a member's value, such as
// ,"name": . To expect a name is quicker than to read it. The zero Label is never found.
type Label struct {
	words, masks [3]uint64 // the text's first bytes
	text         string
}

const labelWords = 24 // bytes

// NewLabel returns the label of an object's first member, or of a later one.
func NewLabel(name string, first bool) Label {
	if plainEnd([]byte(name), 0) < len(name) {
		return Label{} // It needs escapes, which can be spelt in several ways.
	}
	l := Label{text: `,"` + name + `":`}
	if first {
		l.text = "{" + l.text[1:]
	}
	for i := range min(len(l.text), labelWords) {
		l.words[i/8] |= uint64(l.text[i]) << (i % 8 * 8)
		l.masks[i/8] |= 0xFF << (i % 8 * 8)
	}
	return l
}

// isAt reports whether data has the label at i, and a value straight after it.
func (l *Label) isAt(data []byte, i int) bool {
	end := i + len(l.text)
	if i < 0 || end == i || end >= len(data) || data[end] <= ' ' {
		return false
	}
	if data = data[i:]; len(data) < labelWords || len(l.text) > labelWords {
		return string(data[:len(l.text)]) == l.text
	}
	return l.starts((*[labelWords]byte)(data))
}

func (l *Label) starts(data *[labelWords]byte) bool {
	return (binary.LittleEndian.Uint64(data[:])^l.words[0])&l.masks[0]|(binary.LittleEndian.Uint64(data[8:])^l.words[1])&l.masks[1]|
		(binary.LittleEndian.Uint64(data[16:])^l.words[2])&l.masks[2] == 0
}

// Take moves on only if the next member has this label. It returns that member's
// value, or else a Missing one. A first member's label may only be tried first.
func (c *Cursor) Take(label *Label) Value {
	p := c.parser
	if p.err != nil || c.closer == 0 || !label.isAt(p.data, c.at) {
		return Value{}
	}
	start := c.at + len(label.text)
	end, kind, escaped := p.value(p.data, start, p.data[start], 1)
	c.Value, c.at = Value{int32(start), int32(end), kind, escaped}, end
	return c.Value
}

// TakeEach is Take for each label in turn, with the results in values.
func (c *Cursor) TakeEach(values []Value, labels []Label) {
	read := 0
	if c.parser.err == nil && c.closer != 0 {
		if read, c.at = plainLabelled(values, c.parser.data, c.at, labels); read > 0 {
			c.Value = values[read-1]
		}
	}
	for ; read < len(labels); read++ {
		values[read] = c.Take(&labels[read])
	}
}

// TakeLabelled is Take for an object whose members have just these labels, in this
// order. It checks the object and appends its values to dst, in one pass.
func (c *Cursor) TakeLabelled(label *Label, dst []Value, members []Label) (Value, []Value) {
	p := c.parser
	if p.err != nil || c.closer == 0 || !label.isAt(p.data, c.at) {
		return Value{}, dst
	}
	start := c.at + len(label.text)
	dst, end := p.labelled(dst, start, members)
	if end < 0 {
		return Value{}, dst
	}
	c.Value, c.at = Value{start: int32(start), end: int32(end), Kind: Object}, end
	return c.Value, dst
}

// Labelled appends an object's values, if its members have just these labels, in this order.
func (p *Parser) Labelled(dst []Value, object Value, labels []Label) (_ []Value, ok bool) {
	if object.Kind != Object {
		return dst, false
	}
	dst, end := p.labelled(dst, int(object.start), labels)
	return dst, end >= 0
}

// labelled reads a member of the message that starts at i. It returns the index after
// that, or -1 if it is malformed or not an object with these labels.
func (p *Parser) labelled(dst []Value, i int, labels []Label) (_ []Value, end int) {
	data := p.data
	dst = slices.Grow(dst, len(labels))
	for n := 0; n < len(labels); n++ {
		var read int
		read, i = plainLabelled(dst[len(dst):cap(dst)], data, i, labels[n:])
		if dst, n = dst[:len(dst)+read], n+read; n == len(labels) {
			break
		}
		if !labels[n].isAt(data, i) {
			return dst, -1
		}
		start := i + len(labels[n].text)
		v := Value{start: int32(start)}
		if i, v.Kind, v.escaped = p.value(data, start, data[start], 2); i < 0 {
			return dst, -1
		}
		v.end = int32(i)
		dst = append(dst, v)
	}
	if len(labels) == 0 || i >= len(data) || data[i] != '}' {
		return dst, -1
	}
	return dst, i + 1
}

// plainLabelled reads the commonest members with no call: a plain string, a natural number, a
// decimal or null, after a short label. It returns how many, and the index after them.
func plainLabelled(dst []Value, data []byte, i int, labels []Label) (read, end int) {
	for ; read < len(labels) && i+labelWords+len("null") <= len(data); read++ {
		label := &labels[read]
		if uint(len(label.text)-1) >= labelWords || !label.starts((*[labelWords]byte)(data[i:])) {
			break
		}
		start := i + len(label.text)
		at, kind := start+1, String
		switch first := data[start]; {
		case first == '"':
			if at = plainEnd(data, at); at == len(data) || data[at] != '"' {
				return read, i
			}
			at++
		case first-'0' <= 9:
			if kind = Integer; first != '0' {
				at = digits(data, at)
			}
			if at+1 < len(data) && data[at] == '.' && data[at+1]-'0' <= 9 {
				at, kind = digits(data, at+2), Decimal
			}
			if at == len(data) || data[at] != ',' && data[at] != '}' {
				return read, i
			}
		case string(data[start:start+len("null")]) == "null":
			at, kind = start+len("null"), Null
		default:
			return read, i
		}
		dst[read], i = Value{start: int32(start), end: int32(at), Kind: kind}, at
	}
	return read, i
}
