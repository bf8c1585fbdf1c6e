// Package mysqlcharset turns text in MySQL's character sets into UTF-8.
package mysqlcharset

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	simdutf8 "github.com/segmentio/asm/utf8"
)

// Binary is the character set, and the collation, of bytes that are not text.
const Binary = "binary"

// Canonical returns the name of a character set or a collation in lower case,
// and with utf8mb3 for what older servers call utf8.
func Canonical(name string) string {
	name = strings.ToLower(name)
	if name == "utf8" || strings.HasPrefix(name, "utf8_") {
		return "utf8mb3" + name[len("utf8"):]
	}
	return name
}

// Of returns a collation's character set.
func Of(collation string) string {
	charset, _, _ := strings.Cut(collation, "_")
	return charset
}

// MaxLen returns the most bytes that a character takes.
func MaxLen(charset string) int {
	switch charset {
	case "utf8mb4", "utf16", "utf16le", "utf32", "gb18030":
		return 4
	case "utf8mb3", "ujis", "eucjpms":
		return 3
	case "ucs2", "big5", "cp932", "euckr", "gb2312", "gbk", "sjis":
		return 2
	default:
		return 1
	}
}

// Decode appends src to dst as UTF-8, with U+FFFD for what is no character.
type Decode func(dst, src []byte) []byte

// Decoder returns the decoder of a character set by its canonical name, or nil
// if it is unknown. The decoder is safe for concurrent use.
func Decoder(charset string) Decode {
	if IsUTF8(charset) {
		return decodeUTF8
	}
	switch charset {
	case "ucs2", "utf16":
		return func(dst, src []byte) []byte { return decodeUTF16(dst, src, binary.BigEndian) }
	case "utf16le":
		return func(dst, src []byte) []byte { return decodeUTF16(dst, src, binary.LittleEndian) }
	case "utf32":
		return decodeUTF32
	}
	if build, ok := tables[charset]; ok {
		return build().decode
	}
	return nil
}

// IsUTF8 reports whether well-formed text in a character set needs no decoding.
func IsUTF8(charset string) bool {
	return charset == "utf8mb4" || charset == "utf8mb3" || charset == Binary
}

func decodeUTF8(dst, src []byte) []byte {
	if !simdutf8.Valid(src) {
		src = bytes.ToValidUTF8(src, []byte("\uFFFD")) // MySQL lets surrogates in.
	}
	return append(dst, src...)
}

func decodeUTF16(dst, src []byte, order binary.ByteOrder) []byte {
	for ; len(src) >= 2; src = src[2:] {
		r := rune(order.Uint16(src))
		if utf16.IsSurrogate(r) && len(src) >= 4 {
			if pair := utf16.DecodeRune(r, rune(order.Uint16(src[2:]))); pair != utf8.RuneError {
				r, src = pair, src[2:]
			}
		}
		dst = utf8.AppendRune(dst, r)
	}
	return dst
}

func decodeUTF32(dst, src []byte) []byte {
	for ; len(src) >= 4; src = src[4:] {
		dst = utf8.AppendRune(dst, rune(binary.BigEndian.Uint32(src)))
	}
	return dst
}
