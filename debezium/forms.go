package debezium

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"math/big"
	"regexp"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// formsOf returns a reader for each form that a producer's settings can give to
// a column's values, the likeliest first. Text has none.
func formsOf(c *cdc.Column) []jsonrow.Converter {
	switch kind := c.Type.Kind(); {
	case c.Type == cdc.TypeBit:
		return []jsonrow.Converter{readBoolean, readBits}
	case c.Type == cdc.TypeBigInt && c.Unsigned:
		return []jsonrow.Converter{readUnsigned, readPrecise(&cdc.Column{Length: 20, Unsigned: true}, kind)}
	case c.Type == cdc.TypeVector:
		return []jsonrow.Converter{readVector, readBytes}
	case kind == cdc.KindInt:
		return []jsonrow.Converter{readBoolean}
	case kind == cdc.KindDecimal:
		return []jsonrow.Converter{readPlainDecimal(c.Scale), readPrecise(c, kind)}
	case c.Type == cdc.TypeFloat:
		return []jsonrow.Converter{readFloat(32)}
	case c.Type == cdc.TypeDouble:
		return []jsonrow.Converter{readFloat(64)}
	case kind == cdc.KindDate:
		return []jsonrow.Converter{readTime(kind, 24*time.Hour, 0)}
	case kind == cdc.KindDateTime && c.Scale <= 3:
		return timeForms(c, time.Millisecond, time.Microsecond, time.Nanosecond)
	case kind == cdc.KindDateTime, kind == cdc.KindTime:
		return timeForms(c, time.Microsecond, time.Millisecond, time.Nanosecond)
	case kind == cdc.KindTimestamp:
		return []jsonrow.Converter{readInstant(c.Scale)}
	case kind == cdc.KindBytes:
		return []jsonrow.Converter{readEitherBase64, readHex}
	case kind == cdc.KindJSON:
		return []jsonrow.Converter{jsonrow.ReadJSON}
	case kind == cdc.KindSet:
		return []jsonrow.Converter{jsonrow.StringAs(kind)}
	case kind == cdc.KindGeometry:
		return []jsonrow.Converter{readGeometry}
	default:
		return nil
	}
}

// timeForms has a form for each unit. One does not fit if it gives more digits than the column has.
func timeForms(c *cdc.Column, units ...time.Duration) (forms []jsonrow.Converter) {
	for _, unit := range units {
		read := readTime(c.Type.Kind(), unit, c.Scale)
		forms = append(forms, func(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
			text, kind := read(p, dst, v)
			return text, jsonrow.KindIf(fractionDigits(text[len(dst):]) == c.Scale, kind)
		})
	}
	return forms
}

func fractionDigits(text []byte) int {
	_, fraction, _ := bytes.Cut(text, []byte("."))
	return len(fraction)
}

// readPlainDecimal reads a number, or a string of digits, and gives it the column's scale.
func readPlainDecimal(scale int) jsonrow.Converter {
	return func(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
		text := p.Text(v)
		exponent := bytes.IndexAny(text, "eE")
		switch digits := fractionDigits(text); {
		case !jsontext.IsNumber(text), v.Kind == jsontext.String && (exponent >= 0 || digits == 0 && scale > 0):
			return dst, cdc.KindAbsent
		case exponent < 0 && digits == scale:
			return append(dst, text...), cdc.KindDecimal
		case len(text) > 2*maxDigits || exponent >= 0 && len(text)-exponent > len("E+99"): // Too large for MySQL, and to spell out.
			return dst, cdc.KindAbsent
		}
		n, _ := new(big.Rat).SetString(string(text))
		return append(dst, n.FloatString(scale)...), cdc.KindDecimal
	}
}

// readPrecise reads a decimal's bytes. They do not fit if the column cannot hold their number.
func readPrecise(c *cdc.Column, kind cdc.Kind) jsonrow.Converter {
	read := readDecimal(c.Scale)
	return func(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
		text, k := read(p, dst, v)
		digits, negative := bytes.CutPrefix(text[len(dst):], []byte("-"))
		whole, _, _ := bytes.Cut(bytes.TrimPrefix(digits, []byte("0")), []byte("."))
		fits := v.Kind == jsontext.String && k != cdc.KindAbsent && len(whole) <= c.Length-c.Scale && (!negative || !c.Unsigned)
		return text, jsonrow.KindIf(fits, kind)
	}
}

func readEitherBase64(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
	if text, kind := readBytes(p, dst, v); kind != cdc.KindAbsent || v.Kind != jsontext.String {
		return text, kind
	}
	dst, err := base64.URLEncoding.AppendDecode(dst, p.Text(v))
	return dst, jsonrow.KindIf(err == nil, cdc.KindBytes)
}

func readHex(p *jsontext.Parser, dst []byte, v jsontext.Value) ([]byte, cdc.Kind) {
	dst, err := hex.AppendDecode(dst, p.Text(v))
	return dst, jsonrow.KindIf(err == nil && v.Kind == jsontext.String, cdc.KindBytes)
}

var (
	// encodedText matches base64 of the size of a decimal, and a date or a time that ends in Z.
	encodedText = regexp.MustCompile(`^(?:(?:[A-Za-z0-9+/]{4}){1,3}|(?:[A-Za-z0-9+/]{4}){0,9}[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=|\d[\d:.T -]{7,}Z)$`)

	// plainText matches words and numbers. Few decimals have such a base64, so a stream of them stops all the same.
	plainText = regexp.MustCompile(`^(?:[A-Z]?[a-z]+\d*|\d+)$`)

	identifier = regexp.MustCompile(`(?:^|_)(?i:id)$|[a-z]Id$`)
)

// earliestDay is 1980-01-01 in days since 1970. Any integer could be a date, but a
// smaller one is nearly always a count, and every time but midnight is larger.
const earliestDay = 3652

// looksEncoded reports whether a value of unknown type is likely to stand for another.
func looksEncoded(column string, p *jsontext.Parser, v jsontext.Value) bool {
	switch v.Kind {
	case jsontext.Integer:
		n, _ := p.Int(v)
		return (n >= earliestDay || n <= -365) && !identifier.MatchString(column)
	case jsontext.String:
		text := p.Text(v)
		return len(text) <= 40 && encodedText.Match(text) && !plainText.Match(text)
	default:
		return v.Kind == jsontext.Object // A geometry.
	}
}
