package jsonrow

import (
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// Converter appends the text of a value that is not null, and returns its
// kind. That is KindAbsent if the value does not fit its column's type.
type Converter func(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind)

// Omitted is the kind by which a Converter leaves its column out of the row.
const Omitted cdc.Kind = 255

// ByColumn returns a column's Converter, or nil to take its values as written.
type ByColumn func(name string) Converter

// AsWritten is the Converter that changes nothing.
func AsWritten(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
	return append(dst, p.Text(v)...), kinds[v.Kind]
}

// KindIf returns what a Converter does: kind if the value fits.
func KindIf(fits bool, kind cdc.Kind) cdc.Kind {
	if fits {
		return kind
	}
	return cdc.KindAbsent
}

// StringAs returns the Converter that gives a string's content another kind.
func StringAs(kind cdc.Kind) Converter {
	return func(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
		return append(dst, p.Text(v)...), KindIf(v.Kind == jsontext.String, kind)
	}
}

// ReadJSON is the Converter of a JSON column whose document is in a string.
func ReadJSON(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
	document := p.Text(v)
	if len(document) == 0 {
		return append(dst, "null"...), cdc.KindJSON // MySQL reads an empty value so.
	}
	dst, ok := jsontext.Compact(dst, document)
	return dst, KindIf(ok, cdc.KindJSON)
}
