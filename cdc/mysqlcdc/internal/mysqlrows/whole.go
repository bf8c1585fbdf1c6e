package mysqlrows

import (
	"encoding/binary"
	"unicode/utf8"

	simdutf8 "github.com/segmentio/asm/utf8"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/packed"
)

// wholeRow reads an image that has every column of the layout and no other, as most do. It
// reports false, having read nothing, if the image is damaged or has text that is not UTF-8.
//
// It checks a stretch of values at once. If their text is UTF-8 and each starts
// at a character's start, then each is UTF-8.
func (d *Decoder) wholeRow(b *cdc.RowBuilder) (_ cdc.Row, ok bool) {
	fields, data, own := d.fields, d.rows.data, (*packed.Builder)(b).Buffers()
	if len(data) < bitmapSize(len(fields)) {
		return cdc.Row{}, false
	}
	nulls, data := data, data[bitmapSize(len(fields)):]
	text, index, checked := own.Text, own.Index, 0
	for i := range fields {
		f := &fields[i]
		kind := f.kind
		switch {
		case bit(nulls, i):
			kind = cdc.KindNull
		case f.shortLength != 0 && len(data) > 2:
			n := int(binary.LittleEndian.Uint16(data) & f.shortLength)
			if data = data[f.prefix:]; n > len(data) || n > 0 && !utf8.RuneStart(data[0]) {
				return cdc.Row{}, false
			}
			text, data = packed.Append(text, data, n), data[n:]
		case f.prefix == 0:
			r := reader{data: data}
			if raw := r.take(f.size); !r.broken {
				text = f.append(text, raw, &r)
			}
			if data = r.data; r.broken {
				return cdc.Row{}, false
			}
		default: // It may be bytes, so it ends the stretch.
			if !simdutf8.Valid(text[checked:]) {
				return cdc.Row{}, false
			}
			if text, data, ok = d.appendSized(text, data, f); !ok {
				return cdc.Row{}, false
			}
			checked = len(text)
		}
		index = packed.End(index, uint8(kind), len(text))
	}
	if len(text) > cdc.MaxRowSize || !simdutf8.Valid(text[checked:]) {
		return cdc.Row{}, false
	}
	own.Text, own.Index, d.rows.data = text, index, data
	return b.Row(d.table), true
}

// appendSized appends the text of a value that starts with its length, and returns the data after it.
func (d *Decoder) appendSized(text, data []byte, f *field) (_, rest []byte, ok bool) {
	r := reader{data: data}
	switch raw := f.take(&r); {
	case r.broken:
	case f.wire == wireJSON:
		text = d.json.document(text, raw, &r)
	default:
		text = f.append(text, raw, &r)
	}
	return text, r.data, !r.broken
}
