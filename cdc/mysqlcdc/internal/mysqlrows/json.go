package mysqlrows

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/dimflow/dimflow/internal/codec/jsontext"
)

// The types of value in MySQL's binary JSON.
const (
	jsonSmallObject = iota
	jsonLargeObject
	jsonSmallArray
	jsonLargeArray
	jsonLiteral
	jsonInt16
	jsonUint16
	jsonInt32
	jsonUint32
	jsonInt64
	jsonUint64
	jsonDouble
	jsonString
	jsonOpaque = 15
)

// maxJSONDepth is above the server's limit of 100.
const maxJSONDepth = 128

// jsonPrinter prints binary JSON as the server does, but without spaces.
type jsonPrinter struct {
	bareIntegers bool // MySQL 5.7 prints the double 1.0 as 1

	out    []byte
	limit  int // on out: only offsets that overlap, which is damage, can pass it
	broken bool
}

// document appends the text of raw, and fails r if that is damaged.
func (p *jsonPrinter) document(dst, raw []byte, r *reader) []byte {
	if len(raw) == 0 {
		return append(dst, "null"...) // as in a NOT NULL column that was never set
	}
	p.out, p.limit, p.broken = dst, len(dst)+8*len(raw)+64, false
	if p.value(raw[0], raw[1:], 0); p.broken {
		r.fail()
	}
	dst, p.out = p.out, nil
	return dst
}

func (p *jsonPrinter) value(kind byte, data []byte, depth int) {
	r := reader{data: data}
	switch kind {
	case jsonSmallObject, jsonLargeObject, jsonSmallArray, jsonLargeArray:
		p.container(kind, data, depth)
	case jsonLiteral:
		p.out = append(p.out, [...]string{"null", "true", "false"}[r.little(1)%3]...)
	case jsonInt16:
		p.out = strconv.AppendInt(p.out, int64(int16(r.little(2))), 10)
	case jsonInt32:
		p.out = strconv.AppendInt(p.out, int64(int32(r.little(4))), 10)
	case jsonInt64:
		p.out = strconv.AppendInt(p.out, int64(r.little(8)), 10)
	case jsonUint16, jsonUint32, jsonUint64:
		p.out = strconv.AppendUint(p.out, r.little(2<<((kind-jsonUint16)/2)), 10)
	case jsonDouble:
		p.double(math.Float64frombits(r.little(8)), &r)
	case jsonString:
		p.out = appendQuoted(p.out, varBytes(&r))
	case jsonOpaque:
		p.opaque(byte(r.little(1)), varBytes(&r), &r)
	default:
		r.fail()
	}
	p.broken = p.broken || r.broken || len(p.out) > p.limit
}

func varBytes(r *reader) []byte {
	size, n := binary.Uvarint(r.data)
	if n <= 0 || size > math.MaxInt32 {
		r.fail()
		return nil
	}
	r.take(n)
	return r.take(int(size))
}

func appendQuoted(dst, text []byte) []byte {
	if !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	}
	return jsontext.AppendString(dst, unsafe.String(unsafe.SliceData(text), len(text)))
}

// container prints an object or an array: a count, a size, the offsets of the
// keys, and then each value's type with its offset or, if it fits there, the value.
func (p *jsonPrinter) container(kind byte, data []byte, depth int) {
	isObject, width, brackets := kind <= jsonLargeObject, 2<<(kind&1), "[]"
	values := reader{data: data}
	count := int(values.little(width))
	values.take(width)
	var keys reader
	if isObject {
		keys.data, brackets = values.take(count*(width+2)), "{}"
	}
	from := func(offset uint64) []byte { return data[min(offset, uint64(len(data))):] }
	p.out = append(p.out, brackets[0])
	for i := 0; i < count && !p.broken; i++ {
		if i > 0 {
			p.out = append(p.out, ',')
		}
		var key reader
		if isObject {
			key.data = from(keys.little(width))
			p.out = append(appendQuoted(p.out, key.take(int(keys.little(2)))), ':')
		}
		kind, value := byte(values.little(1)), values.take(width)
		if isInline := kind >= jsonLiteral && (kind <= jsonUint16 || kind <= jsonUint32 && width == 4); !isInline {
			value = from(little(value))
		}
		if p.broken = key.broken || values.broken || depth == maxJSONDepth || len(p.out) > p.limit; !p.broken {
			p.value(kind, value, depth+1)
		}
	}
	p.out, p.broken = append(p.out, brackets[1]), p.broken || values.broken
}

func (p *jsonPrinter) double(f float64, r *reader) {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		r.fail()
		return
	}
	start, isWhole := len(p.out), f == math.Trunc(f)
	if size := math.Abs(f); size == 0 || size >= 1e-15 && (size < 1e15 || !isWhole) {
		if p.out = strconv.AppendFloat(p.out, f, 'f', -1, 64); isWhole && !p.bareIntegers {
			p.out = append(p.out, ".0"...)
		}
		return
	}
	p.out = strconv.AppendFloat(p.out, f, 'e', -1, 64)
	if plus := bytes.IndexByte(p.out[start:], '+'); plus >= 0 {
		p.out = slices.Delete(p.out, start+plus, start+plus+1)
	}
}

// opaque prints a value of an SQL type that JSON lacks.
func (p *jsonPrinter) opaque(kind byte, data []byte, r *reader) {
	var m moment
	switch kind {
	case wireDecimal:
		if len(data) < 3 || !validDecimal(int(data[0]), int(data[1])) || len(data)-2 < decimalSize(int(data[0]), int(data[1])) {
			r.fail()
		} else {
			p.out = appendDecimal(p.out, data[2:], int(data[0]), int(data[1]), r)
		}
		return
	case wireDate:
		m.unpackDateTime(little(data))
		p.out = m.appendDate(append(p.out, '"'))
	case wireDateTime, wireTimestamp:
		m.unpackDateTime(little(data))
		p.out = m.appendTime(append(m.appendDate(append(p.out, '"')), ' '), 6)
	case wireTime:
		n := int64(little(data))
		m.unpackTime(uint64(max(n, -n)))
		m.negative = n < 0
		p.out = m.appendTime(append(p.out, '"'), 6)
	default:
		const lineSize = 57 // which makes 76 characters
		p.out = append(strconv.AppendUint(append(p.out, `"base64:type`...), uint64(kind), 10), ':')
		for ; len(data) > lineSize; data = data[lineSize:] {
			p.out = append(base64.StdEncoding.AppendEncode(p.out, data[:lineSize]), `\n`...)
		}
		p.out = base64.StdEncoding.AppendEncode(p.out, data)
	}
	p.out = append(p.out, '"')
}

// appendCompact brings the server's text of a document to the form that jsonPrinter gives.
func appendCompact(dst, text []byte) []byte {
	if !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	}
	inString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+5 < len(text) && text[i+1] == 'u':
			dst = append(dst, text[i:i+6]...)
			if i += 5; strings.IndexByte("abcdef", text[i]) >= 0 {
				dst[len(dst)-1] -= 'a' - 'A'
			}
		case c == '\\' && i+1 < len(text):
			dst, i = append(dst, c, text[i+1]), i+1
		case c == '\n':
			dst = append(dst, `\n`...) // The server breaks the lines of base64 without an escape.
		case c != ' ' || inString:
			dst, inString = append(dst, c), inString != (c == '"')
		}
	}
	return dst
}
