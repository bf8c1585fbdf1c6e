package mysqlcharset

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
)

// nearest holds the encoding that comes closest to each of MySQL's.
var nearest = map[string]encoding.Encoding{
	"armscii8": charmap.ISO8859_1, "ascii": encoding.Nop, "big5": traditionalchinese.Big5,
	"cp1250": charmap.Windows1250, "cp1251": charmap.Windows1251, "cp1256": charmap.Windows1256, "cp1257": charmap.Windows1257,
	"cp850": charmap.CodePage850, "cp852": charmap.CodePage852, "cp866": charmap.CodePage866, "cp932": japanese.ShiftJIS,
	"dec8": charmap.ISO8859_1, "eucjpms": japanese.EUCJP, "euckr": korean.EUCKR,
	"gb18030": simplifiedchinese.GB18030, "gb2312": simplifiedchinese.GBK, "gbk": simplifiedchinese.GBK,
	"geostd8": charmap.Windows1252, "greek": charmap.ISO8859_7, "hebrew": charmap.ISO8859_8, "hp8": charmap.ISO8859_1,
	"keybcs2": charmap.CodePage437, "koi8r": charmap.KOI8R, "koi8u": charmap.KOI8U,
	"latin1": charmap.Windows1252, "latin2": charmap.ISO8859_2, "latin5": charmap.ISO8859_9, "latin7": charmap.ISO8859_13,
	"macce": charmap.Macintosh, "macroman": charmap.Macintosh, "sjis": japanese.ShiftJIS, "swe7": encoding.Nop,
	"tis620": charmap.Windows874, "ujis": japanese.EUCJP,
}

// differences lists where MySQL departs from the nearest encoding, in lines of
// "charset code rune count", for runs of codes. A test checks it against a server.
//
//go:embed differences.txt
var differences string

// tables builds each table at its first use.
var tables = func() map[string]func() *table {
	builders := map[string]func() *table{}
	for charset := range nearest {
		builders[charset] = sync.OnceValue(func() *table { return newTable(charset, differences) })
	}
	return builders
}()

// table decodes by look-up. A character's code is its bytes, big-endian.
type table struct {
	base  encoding.Encoding
	width [256]uint8      // by the first byte; gb18030 also has four, by the second
	short []rune          // by code, for one byte or two
	long  map[uint32]rune // the differences among longer codes
}

func newTable(charset, differences string) *table {
	t := &table{base: nearest[charset], short: make([]rune, 1<<(8*min(2, MaxLen(charset)))), long: map[uint32]rune{}}
	decoder := t.base.NewDecoder()
	for first := range 256 {
		t.width[first] = width(charset, byte(first))
		t.short[first] = decodeOne(decoder, []byte{byte(first)})
		for second := 0; second < 256 && t.width[first] == 2; second++ {
			t.short[first<<8|second] = decodeOne(decoder, []byte{byte(first), byte(second)})
		}
	}
	for line := range strings.Lines(differences) {
		if fields := strings.Fields(line); fields[0] == charset {
			code, _ := strconv.ParseUint(fields[1], 16, 32)
			r, _ := strconv.ParseUint(fields[2], 16, 21)
			count, _ := strconv.ParseUint(fields[3], 10, 16)
			for i := range count {
				if code < uint64(len(t.short)) {
					t.short[code+i] = rune(r + i)
				} else {
					t.long[uint32(code+i)] = rune(r + i)
				}
			}
		}
	}
	return t
}

func width(charset string, first byte) uint8 {
	switch {
	case MaxLen(charset) == 1, first <= 0x80, first == 0xFF:
		return 1
	case (charset == "sjis" || charset == "cp932") && first >= 0xA0 && first <= 0xDF:
		return 1
	case MaxLen(charset) == 3 && first == 0x8F:
		return 3
	default:
		return 2
	}
}

func decodeOne(decoder *encoding.Decoder, code []byte) rune {
	var text [16]byte
	n, _, _ := decoder.Transform(text[:], code, true)
	if r, size := utf8.DecodeRune(text[:n]); size == n {
		return r
	}
	return utf8.RuneError
}

func (t *table) decode(dst, src []byte) []byte {
	for len(src) > 0 {
		n, r := int(t.width[src[0]]), t.short[src[0]]
		if n == 2 && len(src) >= 4 && src[1] >= '0' && src[1] <= '9' && t.base == simplifiedchinese.GB18030 {
			n = 4
		}
		switch {
		case n == 1:
		case n > len(src):
			n, r = len(src), utf8.RuneError
		case n == 2:
			r = t.short[int(src[0])<<8|int(src[1])]
		default:
			r = t.decodeLong(src[:n])
		}
		dst, src = utf8.AppendRune(dst, r), src[n:]
	}
	return dst
}

func codeOf(char []byte) (code uint32) {
	for _, b := range char {
		code = code<<8 | uint32(b)
	}
	return code
}

func (t *table) decodeLong(char []byte) rune {
	if r, ok := t.long[codeOf(char)]; ok {
		return r
	}
	return decodeOne(t.base.NewDecoder(), char)
}
