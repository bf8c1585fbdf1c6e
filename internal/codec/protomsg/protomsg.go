// Package protomsg writes and reads protobuf messages by field number, for
// protocols of which too little is used to be worth generated code.
package protomsg

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// Message is an encoded protobuf message, to append to or to read.
type Message []byte

// Text appends a string or bytes field.
func (m Message) Text(field protowire.Number, s string) Message {
	return protowire.AppendString(protowire.AppendTag(m, field, protowire.BytesType), s)
}

// Bytes appends a bytes field, or a nested message.
func (m Message) Bytes(field protowire.Number, b []byte) Message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), b)
}

// Number appends an integer, enum or bool field.
func (m Message) Number(field protowire.Number, n int64) Message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(n))
}

// Field is one field of a message. An absent one is the zero value.
type Field struct {
	ID     protowire.Number
	Number uint64
	Bytes  Message
}

// Decoder reads messages, and remembers whether any was malformed.
type Decoder struct{ Malformed bool }

// Fields yields the fields of m in order.
func (d *Decoder) Fields(m Message) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for len(m) > 0 {
			f, n := consumeField(m)
			if n < 0 {
				d.Malformed = true
				return
			}
			if m = m[n:]; !yield(f) {
				return
			}
		}
	}
}

// Get follows a path of Fields through nested messages.
func (d *Decoder) Get(m Message, path ...protowire.Number) (found Field) {
	for _, id := range path {
		found = Field{}
		for f := range d.Fields(m) {
			if f.ID == id {
				found = f
				break
			}
		}
		m = found.Bytes
	}
	return found
}

// All returns each message of a repeated field.
func (d *Decoder) All(m Message, id protowire.Number) (found []Message) {
	for f := range d.Fields(m) {
		if f.ID == id {
			found = append(found, f.Bytes)
		}
	}
	return found
}

// consumeField returns the first field of m and its length, which is negative if m is malformed.
func consumeField(m Message) (f Field, n int) {
	id, kind, tag := protowire.ConsumeTag(m)
	if tag < 0 {
		return f, tag
	}
	switch f.ID = id; kind {
	case protowire.VarintType:
		f.Number, n = protowire.ConsumeVarint(m[tag:])
	case protowire.Fixed64Type:
		f.Number, n = protowire.ConsumeFixed64(m[tag:])
	case protowire.BytesType:
		f.Bytes, n = protowire.ConsumeBytes(m[tag:])
	case protowire.Fixed32Type:
		_, n = protowire.ConsumeFixed32(m[tag:])
	default:
		n = -1
	}
	if n < 0 {
		return f, n
	}
	return f, tag + n
}
