package cdc

import (
	"cmp"
	"encoding/base64"

	"github.com/dimflow/dimflow/cdc/internal/wkt"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// FormatError is how a [Decoder] refuses a message in another known format.
// The formats are named "maxwell", "debezium" and "canal".
type FormatError struct {
	Got  string // the message's format
	Want string // the decoder's
}

// Error names both formats.
func (e *FormatError) Error() string {
	return "the message is in the " + e.Got + " format, not " + e.Want
}

// AppendJSON appends the value as Maxwell prints it: numbers with all their
// digits, times as strings, bytes in base64, a SET as an array, a JSON column
// nested, and a geometry as WKT. An absent value is null.
func (v Value) AppendJSON(dst []byte) []byte {
	switch v.kind {
	case KindAbsent, KindNull:
		return append(dst, "null"...)
	case KindBool, KindInt, KindFloat, KindDecimal, KindJSON:
		return append(dst, v.text...)
	case KindBytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), []byte(v.text)), '"')
	case KindGeometry:
		return append(wkt.Append(append(dst, '"'), v.text), '"')
	case KindSet:
		return jsontext.AppendSet(dst, v.text, jsontext.AppendString)
	default:
		return jsontext.AppendString(dst, v.text)
	}
}

// MarshalJSON implements json.Marshaler by [Value.AppendJSON].
func (v Value) MarshalJSON() ([]byte, error) { return v.AppendJSON(nil), nil }

// AppendJSON appends the row as an object, in column order and without its
// absent columns. The zero Row is {}.
func (r Row) AppendJSON(dst []byte) []byte {
	dst = append(dst, '{')
	start := len(dst)
	for name, v := range r.All() {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = v.AppendJSON(append(jsontext.AppendString(dst, name), ':'))
	}
	return append(dst, '}')
}

// MarshalJSON implements json.Marshaler by [Row.AppendJSON].
func (r Row) MarshalJSON() ([]byte, error) { return r.AppendJSON(nil), nil }

// appendRecord appends enough of Maxwell's form for a dead letter to be replayed.
func (c *Change) appendRecord(dst []byte) []byte {
	kind, data := c.Op.String(), c.Row()
	switch c.Op {
	case OpRead:
		kind = "bootstrap-insert"
	case OpSnapshotStart:
		kind = "bootstrap-start"
	case OpSnapshotEnd:
		kind = "bootstrap-complete"
	case OpUpdate:
		data = cmp.Or(c.After, c.Before).Fill(c.Before)
	}
	dst = jsontext.AppendString(append(dst, `{"database":`...), c.Table.Database)
	dst = jsontext.AppendString(append(dst, `,"table":`...), c.Table.Name)
	dst = jsontext.AppendString(append(dst, `,"type":`...), kind)
	dst = data.AppendJSON(append(dst, `,"data":`...))
	if c.Op == OpUpdate && !c.Before.IsZero() {
		dst = c.Before.AppendJSON(append(dst, `,"old":`...))
	}
	return append(dst, '}')
}
