// Package jsontext reads JSON without allocating, and prints strings and
// numbers as Java's Jackson does, so that our messages equal Maxwell's and
// Flink CDC's.
package jsontext

import (
	"encoding/binary"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const hexDigits = "0123456789ABCDEF"

// escapes holds the letter that follows the backslash, or 0 for a plain byte.
var escapes = func() (table [256]byte) {
	for c := range 0x20 {
		table[c] = 'u'
	}
	table['"'], table['\\'] = '"', '\\'
	table['\b'], table['\f'], table['\n'], table['\r'], table['\t'] = 'b', 'f', 'n', 'r', 't'
	return table
}()

// AppendString appends s, which is UTF-8, as a JSON string.
func AppendString(dst []byte, s string) []byte { return appendString(dst, s, 0) }

// AppendJavaString is AppendString as Jackson writes to a stream of bytes: a
// character beyond U+FFFF, such as an emoji, becomes an escaped surrogate pair.
func AppendJavaString(dst []byte, s string) []byte { return appendString(dst, s, tops) }

// AppendJavaStrings appends an array of strings, as AppendJavaString prints them.
func AppendJavaStrings(dst []byte, list []string) []byte {
	dst = append(dst, '[')
	for i, s := range list {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = AppendJavaString(dst, s)
	}
	return append(dst, ']')
}

// AppendSet appends the comma-separated labels of a SET as an array.
func AppendSet(dst []byte, labels string, appendLabel func([]byte, string) []byte) []byte {
	dst = append(dst, '[')
	for label, more := "", labels != ""; more; {
		label, labels, more = strings.Cut(labels, ",")
		if dst = appendLabel(dst, label); more {
			dst = append(dst, ',')
		}
	}
	return append(dst, ']')
}

// appendString takes pairs as a mask, tops or 0, to test eight bytes at once.
func appendString(dst []byte, s string, pairs uint64) []byte {
	if len(s) <= longestQuick && len(s)+len(`""`) <= cap(dst)-len(dst) && quote(dst[len(dst):len(dst)+len(s)+2], s, pairs) {
		return dst[:len(dst)+len(s)+2]
	}
	dst = append(dst, '"')
	plain := 0
	for i := 0; i < len(s); {
		// The last word overlaps the one before it.
		if len(s) >= 8 && isPlain(load(s[min(i, len(s)-8):]), pairs) {
			i += 8
			continue
		}
		for end := min(i+8, len(s)); i < end; i++ {
			if c := s[i]; escapes[c] != 0 || c >= 0xF0 && pairs != 0 {
				dst, plain = appendEscape(append(dst, s[plain:i]...), s, i)
			}
		}
	}
	return append(append(dst, s[plain:]...), '"')
}

// JavaPlainPrefix returns the length of a start of s in which [AppendJavaString] escapes nothing.
// It may be short by up to eight bytes.
func JavaPlainPrefix(s string) int {
	rest := s
	for len(rest) > 8 && isPlain(load(rest), tops) {
		rest = rest[8:]
	}
	if len(rest) <= 8 && len(s) >= 8 && isPlain(load(s[len(s)-8:]), tops) {
		return len(s)
	}
	return len(s) - len(rest)
}

// longestQuick bounds the work that quote does in vain.
const longestQuick = 128

// quote fills out with s in quotes, and reports whether s needed no escapes. It
// checks the words that it copies, and covers an odd length with two that overlap.
func quote(out []byte, s string, pairs uint64) (plain bool) {
	n := len(s)
	out[0], out[n+1] = '"', '"'
	var word uint64
	switch out = out[1:]; {
	case n >= 8:
		for i := 0; i < n-8; i += 8 {
			if word = load(s[i:]); !isPlain(word, pairs) {
				return false
			}
			binary.LittleEndian.PutUint64(out[i:], word)
		}
		word = load(s[n-8:])
		binary.LittleEndian.PutUint64(out[n-8:], word)
	case n >= 4:
		first, last := loadHalf(s), loadHalf(s[n-4:])
		binary.LittleEndian.PutUint32(out, first)
		binary.LittleEndian.PutUint32(out[n-4:], last)
		word = uint64(first) | uint64(last)<<32
	case n > 0:
		out[0], out[n/2], out[n-1] = s[0], s[n/2], s[n-1]
		word = uint64(s[0]) | uint64(s[n/2])<<8 | uint64(s[n-1])<<16 | ones*'a'>>24<<24
	default:
		return true
	}
	return isPlain(word, pairs)
}

func loadHalf(s string) uint32 {
	_ = s[3]
	return uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24
}

// isPlain knows the first of a character's four bytes by its four top bits.
func isPlain(word, pairs uint64) bool {
	return special(word)|word&(word<<1)&(word<<2)&(word<<3)&pairs == 0
}

func load(s string) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

// appendEscape escapes the character at s[i], and returns the index after it.
func appendEscape(dst []byte, s string, i int) ([]byte, int) {
	r, size := utf8.DecodeRuneInString(s[i:])
	switch letter := escapes[s[i]]; {
	case size == utf8.UTFMax:
		high, low := utf16.EncodeRune(r)
		dst = appendCodeUnit(appendCodeUnit(dst, high), low)
	case letter == 0 || letter == 'u':
		dst = appendCodeUnit(dst, r)
	default:
		dst = append(dst, '\\', letter)
	}
	return dst, i + size
}

func appendCodeUnit(dst []byte, r rune) []byte {
	return append(dst, '\\', 'u', hexDigits[r>>12&15], hexDigits[r>>8&15], hexDigits[r>>4&15], hexDigits[r&15])
}
