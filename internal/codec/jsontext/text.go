package jsontext

import (
	"bytes"
	"encoding/hex"
	"unicode/utf16"
	"unicode/utf8"
)

// unescapes holds the byte that a backslash and one letter stand for.
var unescapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

const pairSize = len(`\uD83D\uDE80`)

// unicodeEscape reads \uXXXX, or a surrogate pair of them. The size is 0 if
// text starts with neither.
func unicodeEscape(text []byte) (r rune, size int) {
	r, size = codeUnit(text)
	if utf16.IsSurrogate(r) {
		low, _ := codeUnit(text[size:])
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			return pair, pairSize
		}
	}
	return r, size
}

func codeUnit(text []byte) (r rune, size int) {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, 0
	}
	var unit [2]byte
	if _, err := hex.Decode(unit[:], text[2:6]); err != nil {
		return 0, 0
	}
	return rune(unit[0])<<8 | rune(unit[1]), 6
}

// appendUnescaped takes the content of a well-formed string.
func appendUnescaped(dst, text []byte) []byte {
	for {
		i := bytes.IndexByte(text, '\\')
		if i < 0 {
			return append(dst, text...)
		}
		r, size := rune(unescapes[text[i+1]]), 2
		if r == 0 {
			r, size = unicodeEscape(text[i:])
		}
		dst, text = utf8.AppendRune(append(dst, text[:i]...), r), text[i+size:]
	}
}

// appendCompact takes well-formed JSON, and drops its white space. It also
// undoes Jackson's surrogate pairs, which MySQL's own text does not have.
func appendCompact(dst, text []byte) []byte {
	inString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			if r, size := unicodeEscape(text[i:]); size == pairSize {
				dst, i = utf8.AppendRune(dst, r), i+size-1
			} else {
				dst, i = append(dst, c, text[i+1]), i+1
			}
		case c > ' ' || inString:
			dst, inString = append(dst, c), inString != (c == '"')
		}
	}
	return dst
}

// Compact appends a JSON document as [Parser.Text] gives an object. It reports
// false, and appends nothing, if text is not one well-formed value.
func Compact(dst, text []byte) ([]byte, bool) {
	p := Parser{data: text}
	i, first := space(text, 0)
	if i, _, _ = p.value(text, i, first, 0); i < 0 {
		return dst, false
	}
	if i, _ = space(text, i); i < len(text) {
		return dst, false
	}
	return appendCompact(dst, text), true
}

// IsNumber reports whether text is a number as JSON writes it.
func IsNumber(text []byte) bool {
	if len(text) == 0 {
		return false
	}
	p := Parser{data: text}
	end, _ := p.number(text, 0)
	return end == len(text)
}
