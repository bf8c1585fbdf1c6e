package rowexpr

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

type kind uint8

const (
	null   kind = iota
	exact       // an integer or a decimal
	double      // what MySQL makes of text in arithmetic
	text
	stored // a column's text, which may be a number that its format has quoted
)

// value is the result of a node. The zero value is NULL.
type value struct {
	decimal        // for a double, small holds its bits
	text    string // of a number, it is empty until the number is printed
	kind    kind

	// shown is the digits after the point that an exact number is printed with.
	// MySQL computes with more: 1/3 is 0.3333, and 1/3*1000000 is 333333.3330.
	shown int32
}

func textOf(s string) value { return value{kind: text, text: s} }
func integer(n int64) value { return value{kind: exact, decimal: decimal{small: n}} }

func truth(b bool) value {
	if b {
		return integer(1)
	}
	return integer(0)
}

func doubleOf(f float64) value {
	if math.IsInf(f, 0) || math.IsNaN(f) {
		return value{}
	}
	return value{kind: double, decimal: decimal{small: int64(math.Float64bits(f))}}
}

// valueOf reads a column by no more than Maxwell's JSON would tell of it.
func valueOf(v cdc.Value) value {
	s := v.String()
	switch v.Kind() {
	case cdc.KindAbsent, cdc.KindNull:
		return value{}
	case cdc.KindText:
		return value{kind: stored, text: s}
	case cdc.KindInt, cdc.KindDecimal, cdc.KindFloat, cdc.KindBool, cdc.KindJSON:
		if d, plain, ok := parseDecimal(s); ok && plain {
			return value{kind: exact, decimal: d, shown: d.scale, text: s}
		} else if ok {
			return value{kind: exact, decimal: d, shown: d.scale}
		} else if s == "true" || s == "false" {
			return truth(s == "true")
		}
	}
	if v = dim.Text(v); v.IsNull() {
		return value{}
	}
	return value{kind: stored, text: v.String()}
}

func (v value) isText() bool { return v.kind >= text }

func (v value) isTrue() bool {
	if v.kind == exact {
		return v.sign() != 0
	}
	return v.kind != null && v.float() != 0
}

// number returns a value that is not text.
func (v value) number() value {
	if !v.isText() {
		return v
	}
	if v.kind == stored {
		if d, plain, ok := parseDecimal(v.text); ok && plain {
			return value{kind: exact, decimal: d, shown: d.scale}
		} else if t, ok := canonicalMoment(v.text); ok {
			return t.number()
		}
	}
	return doubleOf(leadingFloat(v.text))
}

func (v value) float() float64 {
	if v = v.number(); v.kind == double {
		return math.Float64frombits(uint64(v.small))
	}
	return v.decimal.float()
}

// count returns a position or a length: a number is rounded, and text is cut at its point.
func (v value) count() int {
	f := v.float()
	switch {
	case v.isText():
	case v.kind == double:
		f = math.RoundToEven(f)
	default:
		f = math.Round(f)
	}
	return int(max(min(f, math.MaxInt32), -math.MaxInt32))
}

// leadingFloat returns the number that s starts with, or 0.
func leadingFloat(s string) float64 {
	s = strings.TrimLeft(s, " \t")
	end := numberEnd(s, signEnd(s, 0))
	if end == signEnd(s, 0) {
		return 0
	}
	f, _ := strconv.ParseFloat(s[:end], 64)
	return max(min(f, math.MaxFloat64), -math.MaxFloat64)
}

// text returns a value as MySQL prints it.
func (ev *Evaluator) text(v value) string {
	switch {
	case v.text != "":
		return v.text
	case v.kind == exact:
		return ev.keep(v.round(v.shown).append(ev.scratch[:0]))
	case v.kind == double:
		return ev.keep(appendDouble(ev.scratch[:0], v.float()))
	}
	return ""
}

func appendDouble(dst []byte, f float64) []byte {
	if size := math.Abs(f); size == 0 || size >= 1e-15 && size < 1e15 || size >= 1e15 && f != math.Trunc(f) {
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, 64)
	if plus := bytes.LastIndexByte(dst, '+'); plus >= 0 {
		return append(dst[:plus], dst[plus+1:]...)
	}
	return dst
}

// compare orders two values that are not NULL.
func compare(a, b value) int {
	if a.kind == exact && b.kind == exact {
		return a.cmp(b.decimal)
	}
	if order, ok := compareTimes(a, b); ok {
		return order
	}
	if a.isText() && b.isText() {
		return strings.Compare(a.text, b.text)
	}
	// A quoted id, as in id = '9007199254740993', must not lose digits.
	if a.isText() {
		a.kind = stored
	} else if b.isText() {
		b.kind = stored
	}
	if a, b = a.number(), b.number(); a.kind == exact && b.kind == exact {
		return a.cmp(b.decimal)
	}
	return cmp.Compare(a.float(), b.float())
}

// widen gives a number the type that it has in common with another branch of
// its CASE, IF or COALESCE. A NULL tells nothing of its type.
func (ev *Evaluator) widen(v, other value) value {
	switch {
	case v.kind == null || v.isText():
	case other.isText():
		return textOf(ev.text(v))
	case other.kind == double && v.kind == exact:
		printed := v.text
		v = doubleOf(v.float())
		v.text = printed
	default:
		v.shown = max(v.shown, other.shown)
	}
	return v
}
