package avatica

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// message is an encoded protobuf message, to append to or to read.
type message []byte

func (m message) text(field protowire.Number, s string) message {
	return protowire.AppendString(protowire.AppendTag(m, field, protowire.BytesType), s)
}

func (m message) bytes(field protowire.Number, b []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), b)
}

func (m message) number(field protowire.Number, n int64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(n))
}

// field is one field of a message. An absent one is the zero value.
type field struct {
	id     protowire.Number
	number uint64
	bytes  message
}

// decoder reads messages, and remembers whether any was malformed.
type decoder struct{ malformed bool }

func (d *decoder) err() error {
	if d.malformed {
		return ErrProtocol
	}
	return nil
}

func (d *decoder) fields(m message) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(m) > 0 {
			f, n := consumeField(m)
			if n < 0 {
				d.malformed = true
				return
			}
			if m = m[n:]; !yield(f) {
				return
			}
		}
	}
}

// get follows a path of fields through nested messages.
func (d *decoder) get(m message, path ...protowire.Number) (found field) {
	for _, id := range path {
		found = field{}
		for f := range d.fields(m) {
			if f.id == id {
				found = f
				break
			}
		}
		m = found.bytes
	}
	return found
}

// all returns each message of a repeated field.
func (d *decoder) all(m message, id protowire.Number) (found []message) {
	for f := range d.fields(m) {
		if f.id == id {
			found = append(found, f.bytes)
		}
	}
	return found
}

// consumeField returns the first field of m and its length, which is negative if m is malformed.
func consumeField(m message) (f field, n int) {
	id, kind, tag := protowire.ConsumeTag(m)
	if tag < 0 {
		return f, tag
	}
	switch f.id = id; kind {
	case protowire.VarintType:
		f.number, n = protowire.ConsumeVarint(m[tag:])
	case protowire.Fixed64Type:
		f.number, n = protowire.ConsumeFixed64(m[tag:])
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(m[tag:])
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
