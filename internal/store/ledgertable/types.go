package ledgertable

import (
	"encoding/json"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// Columns is the entry that says what one source table puts in a dimension.
type Columns struct {
	Dimension string
	Feeder    string // database.table

	// Job is the last that took the table up.
	Job string `json:",omitempty"`

	// Types has the columns whose types are known. With Declared, they are from MySQL's own declaration.
	Types    map[string]Type `json:",omitempty"`
	Declared bool            `json:",omitempty"`
}

// Type is a column's type in JSON. The empty one is unknown.
type Type string

const (
	typeString  Type = "string"
	typeNumber  Type = "number"
	typeBoolean Type = "boolean"
	typeJSON    Type = "json"
)

// TypeOf returns the type in which values of a kind are printed.
func TypeOf(kind cdc.Kind) Type {
	switch kind {
	case cdc.KindAbsent, cdc.KindNull:
		return ""
	case cdc.KindInt, cdc.KindFloat, cdc.KindDecimal:
		return typeNumber
	case cdc.KindBool:
		return typeBoolean
	case cdc.KindJSON, cdc.KindSet:
		return typeJSON
	default:
		return typeString
	}
}

// Or returns the type of a column that has values of both.
func (t Type) Or(other Type) Type {
	switch {
	case t == "" || other == typeJSON:
		return other
	case other == "" || other == t || t == typeJSON:
		return t
	default:
		return typeString
	}
}

// Restore gives a stored value its kind back. Text that does not have the type's
// form stays text, as a step or an older rule may have written it.
func (t Type) Restore(v cdc.Value) cdc.Value {
	text, kind := v.String(), v.Kind()
	switch {
	case kind != cdc.KindText:
	case t == typeNumber && jsontext.IsNumber([]byte(text)):
		if kind = cdc.KindInt; strings.ContainsAny(text, "eE") {
			kind = cdc.KindFloat
		} else if strings.Contains(text, ".") {
			kind = cdc.KindDecimal
		}
	case t == typeBoolean && (text == "true" || text == "false"):
		kind = cdc.KindBool
	case t == typeJSON && json.Valid([]byte(text)) && !strings.ContainsAny(text, "\r\n") && text[0] != '"' && text != "null":
		kind = cdc.KindJSON
	}
	return cdc.NewValue(kind, text)
}
