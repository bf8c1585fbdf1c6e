package jsontext

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf16"
)

// The functions in this file check one piece of JSON that starts at data[i].
// They return the index after it, or -1 once they have recorded an error.

const (
	ones = 0x0101010101010101
	tops = 0x8080808080808080
)

// plainEnd returns the index of the first quote, backslash or control
// character from i on, or len(data). It reads eight bytes at a time.
func plainEnd(data []byte, i int) int {
	for ; i+8 <= len(data); i += 8 {
		if found := special(binary.LittleEndian.Uint64(data[i:])); found != 0 {
			return i + bits.TrailingZeros64(found)>>3
		}
	}
	for i < len(data) && escapes[data[i]] == 0 {
		i++
	}
	return i
}

// special sets the top bit of the lowest byte of word that a JSON string must
// escape. The higher bits mean nothing, unless all are zero.
func special(word uint64) uint64 {
	// Flipping bit 1 turns a quote into 0x20, next to the control characters.
	return ((word ^ ones*0x02 - ones*0x21) | (word ^ ones*'\\' - ones)) &^ word & tops
}

// space returns the index of the first byte from i on that is not white space,
// and that byte, which is 0 at the end.
func space(data []byte, i int) (int, byte) {
	for ; i < len(data); i++ {
		if c := data[i]; c > ' ' || c != ' ' && c != '\t' && c != '\r' && c != '\n' {
			return i, c
		}
	}
	return i, 0
}

func (p *Parser) string(data []byte, i int) (end int, escaped bool) {
	for i++; i >= 0; i, escaped = p.escape(data, i), true {
		i = plainEnd(data, i)
		if i < len(data) && data[i] == '"' {
			return i + 1, escaped
		}
		if i == len(data) || data[i] != '\\' {
			return p.syntax(i, "a string has a control character that is not escaped"), false
		}
	}
	return -1, false
}

func (p *Parser) escape(data []byte, i int) int {
	if i+1 < len(data) && unescapes[data[i+1]] != 0 {
		return i + 2
	}
	r, size := unicodeEscape(data[i:])
	switch {
	case size == 0 && len(data)-i < len(`\u0000`):
		return p.syntax(len(data), "")
	case size == 0:
		return p.syntax(i, "a string has an unknown escape")
	case utf16.IsSurrogate(r):
		return p.syntax(i, "a string has half of a UTF-16 surrogate pair")
	}
	return i + size
}

func (p *Parser) number(data []byte, i int) (int, Kind) {
	kind := Integer
	if data[i] == '-' {
		i++
	}
	start := i
	if i = digits(data, i); i == start || data[start] == '0' && i > start+1 {
		return p.syntax(start, "a number is malformed"), 0
	}
	if i < len(data) && data[i] == '.' {
		kind, start = Decimal, i+1
		i = digits(data, start)
	}
	if i > start && i < len(data) && data[i]|0x20 == 'e' {
		kind, start = Exponent, i+1
		if start < len(data) && (data[start] == '-' || data[start] == '+') {
			start++
		}
		i = digits(data, start)
	}
	if i == start {
		return p.syntax(i, "a number is malformed"), 0
	}
	return i, kind
}

func digits(data []byte, i int) int {
	for i < len(data) && data[i]-'0' <= 9 {
		i++
	}
	return i
}

func (p *Parser) word(data []byte, i int, word string) int {
	rest := data[i:min(i+len(word), len(data))]
	switch {
	case string(rest) == word:
		return i + len(word)
	case string(rest) == word[:len(rest)]:
		i = len(data)
	}
	return p.syntax(i, "a value is expected")
}

// value takes the first byte, as space gives it, and the depth of its parent.
func (p *Parser) value(data []byte, i int, first byte, depth int) (end int, kind Kind, escaped bool) {
	switch {
	case first == '"':
		end, escaped = p.string(data, i)
		return end, String, escaped
	case first-'0' <= 9 || first == '-':
		end, kind = p.number(data, i)
		return end, kind, false
	case first == 'n':
		return p.word(data, i, "null"), Null, false
	case first == 't':
		return p.word(data, i, "true"), Bool, false
	case first == 'f':
		return p.word(data, i, "false"), Bool, false
	case first != '{' && first != '[':
		return p.syntax(i, "a value is expected"), 0, false
	case depth == maxDepth:
		return p.tooDeep(i), 0, false
	case first == '{':
		return p.object(data, i, depth+1), Object, false
	default:
		return p.array(data, i, depth+1), Array, false
	}
}

func (p *Parser) object(data []byte, i, depth int) int {
	i, c := space(data, i+1)
	if c == '}' {
		return i + 1
	}
	for {
		if c != '"' {
			return p.syntax(i, wantName)
		}
		if i, _ = p.string(data, plainMembers(data, i)); i < 0 {
			return -1
		}
		if i, c = space(data, i); c != ':' {
			return p.syntax(i, wantColon)
		}
		i, c = space(data, i+1)
		if i, _, _ = p.value(data, i, c, depth); i < 0 {
			return -1
		}
		if i, c = space(data, i); c == '}' {
			return i + 1
		} else if c != ',' {
			return p.syntax(i, wantComma)
		}
		i, c = space(data, i+1)
	}
}

// plainMembers skips the commonest members, which are most of a stream: a plain
// name, a plain string or a natural number, and a comma, with no white space. It
// goes from one name's opening quote to that of the first member that is not so.
func plainMembers(data []byte, i int) int {
	for {
		at := plainEnd(data, i+1)
		if at+2 >= len(data) || data[at] != '"' || data[at+1] != ':' {
			return i
		}
		switch first := data[at+2]; {
		case first-'1' <= 8:
			at = digits(data, at+3)
		case first == '"':
			if at = plainEnd(data, at+3); at == len(data) || data[at] != '"' {
				return i
			}
			at++
		default:
			return i
		}
		if at+1 >= len(data) || data[at] != ',' || data[at+1] != '"' {
			return i
		}
		i = at + 1
	}
}

func (p *Parser) array(data []byte, i, depth int) int {
	i, c := space(data, i+1)
	if c == ']' {
		return i + 1
	}
	for {
		if i, _, _ = p.value(data, i, c, depth); i < 0 {
			return -1
		}
		if i, c = space(data, i); c == ']' {
			return i + 1
		} else if c != ',' {
			return p.syntax(i, wantComma)
		}
		i, c = space(data, i+1)
	}
}
