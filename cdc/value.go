package cdc

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// Kind says how to read a [Value]'s text.
type Kind uint8

// The kinds of value, each with the form of its text.
const (
	KindAbsent    Kind = iota // the change does not carry this column; not the same as NULL
	KindNull                  // SQL NULL
	KindBool                  // true or false; only JSON input has these, as MySQL has no such type
	KindInt                   // -12 or 18446744073709551615; also BIT and YEAR
	KindFloat                 // 1.5 or 1.0E15: the fewest digits that give the same bits, as Java prints them
	KindDecimal               // 200.00, with every digit of its scale
	KindText                  // UTF-8, whatever the column's character set; also an ENUM's label
	KindBytes                 // the bytes themselves
	KindDate                  // 2024-05-06; any part may be zero
	KindTime                  // -838:59:59.000, with the column's fractional digits
	KindDateTime              // 2024-05-06 07:08:09.123, in no zone; any part may be zero
	KindTimestamp             // as KindDateTime, in UTC
	KindJSON                  // a compact JSON document
	KindSet                   // red,blue: a SET's labels
	KindGeometry              // MySQL's form: the SRID in four little-endian bytes, then WKB
)

var kindNames = [...]string{
	"absent", "null", "bool", "int", "float", "decimal", "text", "bytes",
	"date", "time", "datetime", "timestamp", "json", "set", "geometry",
}

// String returns the kind's name.
func (k Kind) String() string {
	if int(k) < len(kindNames) {
		return kindNames[k]
	}
	return "Kind(" + strconv.Itoa(int(k)) + ")"
}

// Value is one column of one row: a kind and its exact text. Text keeps
// decimals, 64-bit integers and zero dates as MySQL has them, and is what JSON
// and dimension tables want anyway. Values compare with ==. The zero Value is
// absent.
type Value struct {
	text string
	kind Kind
}

// NewValue returns a value of the given kind. The text must have the form that
// the kind documents.
func NewValue(kind Kind, text string) Value {
	if kind <= KindNull {
		text = ""
	}
	return Value{text: text, kind: kind}
}

// Null returns SQL NULL.
func Null() Value { return Value{kind: KindNull} }

// Text returns a text value.
func Text(s string) Value { return Value{text: s, kind: KindText} }

// Int returns an integer value.
func Int(n int64) Value { return Value{text: strconv.FormatInt(n, 10), kind: KindInt} }

// Float returns a DOUBLE value. It must be finite.
func Float(f float64) Value {
	return Value{text: string(jsontext.AppendFloat(nil, f, 64)), kind: KindFloat}
}

// Kind returns the value's kind.
func (v Value) Kind() Kind { return v.kind }

// IsAbsent reports whether the change left this column out.
func (v Value) IsAbsent() bool { return v.kind == KindAbsent }

// IsNull reports whether the value is SQL NULL.
func (v Value) IsNull() bool { return v.kind == KindNull }

// String returns the value's text without allocating. It is empty for NULL and
// for an absent value.
func (v Value) String() string { return v.text }

// Int64 parses the value as a signed integer.
func (v Value) Int64() (int64, error) {
	n, err := strconv.ParseInt(v.text, 10, 64)
	return n, v.parseError("an int64", err)
}

// Uint64 parses the value as an unsigned integer.
func (v Value) Uint64() (uint64, error) {
	n, err := strconv.ParseUint(v.text, 10, 64)
	return n, v.parseError("a uint64", err)
}

// Float64 parses the value as a floating-point number.
func (v Value) Float64() (float64, error) {
	f, err := strconv.ParseFloat(v.text, 64)
	return f, v.parseError("a float64", err)
}

// Time parses a date, or a date and time. A TIMESTAMP is an instant, and is
// returned in loc. Any other value has no zone, and is read as the wall clock
// in loc. A date with a zero part is an error.
func (v Value) Time(loc *time.Location) (time.Time, error) {
	layout, zone := time.DateTime, loc
	if len(v.text) == len(time.DateOnly) {
		layout = time.DateOnly
	}
	if v.kind == KindTimestamp {
		zone = time.UTC
	}
	t, err := time.ParseInLocation(layout, v.text, zone)
	return t.In(loc), v.parseError("a time", err)
}

// parseError replaces the standard library's error, which quotes the value.
func (v Value) parseError(want string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, strconv.ErrRange):
		return fmt.Errorf("cdc: this %s value does not fit %s", v.kind, want)
	default:
		return fmt.Errorf("cdc: this %s value is not %s", v.kind, want)
	}
}
