package mysqlrows

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dimflow/dimflow/cdc"
)

const (
	datePart  = `\d{4}-(0\d|1[0-2])-([0-2]\d|3[01])`
	clockPart = `:[0-5]\d:[0-5]\d(\.\d{1,6})?`
)

var (
	integerPattern  = regexp.MustCompile(`^-?\d{1,20}$`)
	decimalPattern  = regexp.MustCompile(`^-?\d{1,65}(\.\d{1,38})?$`)
	dateTimePattern = regexp.MustCompile(`^` + datePart + `( ([01]\d|2[0-3])` + clockPart + `)?$`)
	timePattern     = regexp.MustCompile(`^-?[0-8]?\d\d` + clockPart + `$`)
	addressPattern  = regexp.MustCompile(`^[[:xdigit:].:-]{2,45}$`)
)

// Literal returns v as SQL to compare with column c. It reports false if c can
// hold no such value. Text is in hexadecimal, so it is safe under any sql_mode.
func Literal(c *cdc.Column, v cdc.Value) (string, bool) {
	text := v.String()
	switch kind := c.Type.Kind(); {
	case v.Kind() <= cdc.KindNull:
		return "NULL", v.IsNull()
	case kind == cdc.KindInt:
		return text, integerPattern.MatchString(text)
	case kind == cdc.KindDecimal:
		return text, decimalPattern.MatchString(text)
	case kind == cdc.KindFloat:
		return floatLiteral(text, floatBits(c.Type))
	case kind == cdc.KindDate, kind == cdc.KindDateTime, kind == cdc.KindTimestamp:
		return "'" + text + "'", dateTimePattern.MatchString(text)
	case kind == cdc.KindTime:
		return "'" + text + "'", timePattern.MatchString(text)
	case kind == cdc.KindBytes, kind == cdc.KindGeometry:
		return hexLiteral(text), true
	case kind == cdc.KindJSON:
		return "CAST(_utf8mb4 " + hexLiteral(text) + " AS JSON)", json.Valid([]byte(text))
	case c.Type == cdc.TypeEnum:
		i := slices.Index(c.Labels, text)
		return strconv.Itoa(i + 1), i >= 0 || text == ""
	case c.Type == cdc.TypeSet:
		return setLiteral(c, text)
	case c.Type == cdc.TypeUUID, c.Type == cdc.TypeInet4, c.Type == cdc.TypeInet6:
		return "'" + text + "'", addressPattern.MatchString(text)
	case c.Charset == "utf8mb4", c.Charset == "":
		return "_utf8mb4 " + hexLiteral(text), utf8.ValidString(text)
	default:
		return inCharset(c, "_utf8mb4 "+hexLiteral(text)), utf8.ValidString(text)
	}
}

func hexLiteral(text string) string { return "x'" + hex.EncodeToString([]byte(text)) + "'" }

// inCharset gives a string the column's collation, without which no index is used.
func inCharset(c *cdc.Column, literal string) string {
	return "CONVERT(" + literal + " USING " + QuoteName(c.Charset) + ") COLLATE " + QuoteName(c.Collation)
}

// floatLiteral gives all the digits that a FLOAT has once the server widens it to compare.
func floatLiteral(text string, bits int) (string, bool) {
	f, err := strconv.ParseFloat(text, bits)
	return strconv.FormatFloat(f, 'e', -1, 64), err == nil && !math.IsNaN(f) && !math.IsInf(f, 0)
}

func setLiteral(c *cdc.Column, labels string) (string, bool) {
	var members uint64
	for label := range strings.SplitSeq(labels, ",") {
		if i := slices.Index(c.Labels, label); i >= 0 && labels != "" {
			members |= 1 << i
		} else if labels != "" {
			return "", false
		}
	}
	return strconv.FormatUint(members, 10), true
}

// operand returns the column as it must stand in a comparison with a literal.
func operand(c *cdc.Column) string {
	if c.Type == cdc.TypeSet && len(c.Labels) == 64 {
		return selected(c) // Bare, its last member makes it negative.
	}
	return QuoteName(c.Name)
}

// Equal returns the condition that column c holds v, which may be NULL. Text is
// compared by the column's collation, so more rows may match than have that very value.
func Equal(c *cdc.Column, v cdc.Value) string {
	switch literal, ok := Literal(c, v); {
	case !ok:
		return "FALSE"
	case v.IsNull():
		return QuoteName(c.Name) + " <=> NULL" // IS NULL would match a zero date too.
	default:
		return operand(c) + " = " + literal
	}
}

// FromText returns the value of column c that a dimension holds as the given
// text. It reports false if there is none, and for a geometry.
func FromText(c *cdc.Column, text string) (cdc.Value, bool) {
	var err error
	switch c.Type.Kind() {
	case cdc.KindGeometry:
		return cdc.Value{}, false
	case cdc.KindBytes:
		var raw []byte
		raw, err = base64.StdEncoding.DecodeString(text)
		text = string(raw)
	case cdc.KindSet:
		var labels []string
		err = json.Unmarshal([]byte(text), &labels)
		text = strings.Join(labels, ",")
	}
	v := cdc.NewValue(c.Type.Kind(), text)
	_, ok := Literal(c, v)
	return v, ok && err == nil
}
