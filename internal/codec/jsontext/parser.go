package jsontext

import (
	"fmt"
	"strconv"
	"unicode/utf8"
)

const (
	// maxDepth is the deepest nesting that a Parser takes: the 100 levels of
	// MySQL's JSON, and room for a message around them.
	maxDepth = 128

	// maxSize is the longest text that a Parser takes, in bytes.
	maxSize = 1<<28 - 1

	keptScratch = 1 << 20

	wantName  = "a quoted field name is expected"
	wantColon = "a colon is expected"
	wantComma = "a comma or a closing bracket is expected"
)

// Kind is the sort of a JSON value.
type Kind uint8

// The kinds. Numbers are told apart by their form: 1, 1.5 and 1E5.
const (
	Missing Kind = iota
	Null
	Bool
	Integer
	Decimal
	Exponent
	String
	Object
	Array
)

var kindNames = [...]string{"missing", "null", "true or false", "an integer", "a fraction", "a fraction", "a string", "an object", "an array"}

// Value is the place of a well-formed value in a Parser's text. The zero Value
// is Missing.
type Value struct {
	start, end int32
	Kind       Kind
	escaped    bool
}

// IsNil reports whether the value is missing or null.
func (v Value) IsNil() bool { return v.Kind <= Null }

// IsNumber reports whether the value is a number of any form.
func (v Value) IsNumber() bool { return v.Kind >= Integer && v.Kind <= Exponent }

// Parser reads one JSON object after another without allocating. It checks all
// of the text, also what its caller skips. The first error stops it, and says
// where and why without quoting the text. The zero value is ready to use.
type Parser struct {
	data    []byte
	scratch []byte
	err     error
}

// Parse starts on a text that must be one object. It is checked as the cursor
// moves, so call Err once that has reached the end.
func (p *Parser) Parse(data []byte) Cursor { return p.ParseKnown(data, utf8.Valid(data)) }

// ParseKnown is Parse for a caller that has checked whether the text is UTF-8.
func (p *Parser) ParseKnown(data []byte, isUTF8 bool) Cursor {
	p.data = data
	i, first := space(data, 0)
	switch {
	case len(data) > maxSize:
		p.fail(maxSize, "the message is larger than 256 MiB")
	case !isUTF8:
		p.badUTF8()
	case first != '{':
		p.fail(i, "the message is not a JSON object")
	}
	return Cursor{parser: p, at: i, closer: '}', outermost: true}
}

// Finish returns Err, and forgets the text and all that was read of it.
func (p *Parser) Finish() error {
	err := p.err
	if cap(p.scratch) > keptScratch {
		p.scratch = nil
	}
	p.data, p.scratch, p.err = nil, p.scratch[:0], nil
	return err
}

// Err returns the first error.
func (p *Parser) Err() error { return p.err }

// Failf records an error at v, unless there is one already.
func (p *Parser) Failf(v Value, format string, args ...any) {
	p.fail(int(v.start), fmt.Sprintf(format, args...))
}

// Require reports whether the named field's value is of the given kind, and
// records an error if it is not.
func (p *Parser) Require(v Value, kind Kind, name string) bool {
	if v.Kind != kind {
		p.Failf(v, "field %q is %s, and must be %s", name, kindNames[v.Kind], kindNames[kind])
	}
	return v.Kind == kind
}

func (p *Parser) fail(i int, cause string) {
	if p.err == nil {
		p.err = fmt.Errorf("byte %d: %s", i+1, cause)
	}
}

func (p *Parser) syntax(i int, cause string) int {
	if i >= len(p.data) {
		cause = "the message is cut short"
	}
	p.fail(i, "malformed JSON: "+cause)
	return -1
}

func (p *Parser) tooDeep(i int) int {
	p.fail(i, fmt.Sprintf("the JSON is nested more than %d levels deep", maxDepth))
	return -1
}

func (p *Parser) badUTF8() {
	for i := 0; p.err == nil; {
		r, size := utf8.DecodeRune(p.data[i:])
		switch {
		case !utf8.FullRune(p.data[i:]):
			p.syntax(len(p.data), "")
		case r == utf8.RuneError && size == 1:
			p.fail(i, "the text is not UTF-8")
		}
		i += size
	}
}

// Raw returns the value as it is written.
func (p *Parser) Raw(v Value) []byte { return p.data[v.start:v.end] }

// Between returns the text from one value to a later one, both included, or nil if they are not so.
func (p *Parser) Between(first, last Value) []byte {
	if first.Kind == Missing || last.start < first.end {
		return nil
	}
	return p.data[first.start:last.end]
}

// Text returns a string's content, the compact form of an object or an array,
// and any other value as it is written. It is valid until Finish.
func (p *Parser) Text(v Value) []byte {
	if v.escaped || v.Kind > String {
		return p.rewritten(v)
	}
	quote := int32(v.Kind / String)
	return p.data[v.start+quote : v.end-quote]
}

// Plain returns the rest of the message from where a value's Text starts, and the length of that
// text. Null has none here. The length is -1 if the text is not as the message has it.
func (p *Parser) Plain(v Value) (from []byte, n int) {
	switch {
	case v.escaped || v.Kind > String:
		return nil, -1
	case v.Kind == String:
		return p.data[v.start+1:], int(v.end - v.start - 2)
	case v.Kind == Null:
		return nil, 0
	default:
		return p.data[v.start:], int(v.end - v.start)
	}
}

func (p *Parser) rewritten(v Value) []byte {
	start := len(p.scratch)
	if v.Kind == String {
		p.scratch = appendUnescaped(p.scratch, p.data[v.start+1:v.end-1])
	} else {
		p.scratch = appendCompact(p.scratch, p.Raw(v))
	}
	return p.scratch[start:]
}

// String returns a copy of a string's content, or "" for any other value.
func (p *Parser) String(v Value) string {
	if v.Kind != String {
		return ""
	}
	return string(p.Text(v))
}

// IsTrue reports whether the value is true.
func (p *Parser) IsTrue(v Value) bool { return v.Kind == Bool && p.data[v.start] == 't' }

// Int returns an integer that fits 64 bits, or else 0 and false.
func (p *Parser) Int(v Value) (int64, bool) {
	if v.Kind != Integer || int(v.end-v.start) > len("-9223372036854775808") {
		return 0, false
	}
	text := p.Raw(v)
	if len(text) > 18 || text[0] == '-' {
		n, err := strconv.ParseInt(string(text), 10, 64)
		if err != nil {
			return 0, false
		}
		return n, true
	}
	var n int64
	for _, digit := range text {
		n = 10*n + int64(digit-'0')
	}
	return n, true
}
