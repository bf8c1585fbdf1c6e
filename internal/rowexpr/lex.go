package rowexpr

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken    tokenKind = iota
	wordToken             // its text is in upper case
	nameToken             // in backquotes
	stringToken           // in single or double quotes
	numberToken
	symbolToken
	unclosedToken
)

type token struct {
	kind    tokenKind
	text    string // without its quotes
	at, end int
}

func (t token) is(text string) bool {
	return (t.kind == wordToken || t.kind == symbolToken) && t.text == text
}

var longSymbols = []string{"<=>", "->>", "->", "<=", ">=", "<>", "!=", "&&", "||", "-- ", "/*"}

func isWordRune(r rune) bool {
	return r == '_' || r == '$' || unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
}

// lex returns the first token from a byte on.
func lex(s string, at int) token {
	rest := strings.TrimLeftFunc(s[at:], unicode.IsSpace)
	if at = len(s) - len(rest); rest == "" {
		return token{at: at, end: at}
	}
	if strings.IndexByte("'\"`", rest[0]) >= 0 {
		return lexQuoted(s, at)
	}
	word := len(rest) - len(strings.TrimLeftFunc(rest, isWordRune))
	if number := numberEnd(rest, 0); number > 0 && number >= word { // A name may start with digits.
		return token{numberToken, rest[:number], at, at + number}
	} else if word > 0 {
		return token{wordToken, strings.ToUpper(rest[:word]), at, at + word}
	}
	_, size := utf8.DecodeRuneInString(rest)
	for _, symbol := range longSymbols {
		if strings.HasPrefix(rest, symbol) {
			size = len(symbol)
			break
		}
	}
	return token{symbolToken, rest[:size], at, at + size}
}

func lexQuoted(s string, at int) token {
	quote, kind := s[at], stringToken
	if quote == '`' {
		kind = nameToken
	}
	var text []byte
	for i := at + 1; i < len(s); i++ {
		c := s[i]
		switch hasNext := i+1 < len(s); {
		case c == quote && hasNext && s[i+1] == quote:
			i++
		case c == quote:
			return token{kind, string(text), at, i + 1}
		case c == '\\' && hasNext && kind == stringToken:
			i++
			if c = s[i]; c == '%' || c == '_' {
				text = append(text, '\\') // These are LIKE's to read.
			} else if j := strings.IndexByte("0bnrtZ", c); j >= 0 {
				c = "\x00\b\n\r\t\x1a"[j]
			}
		}
		text = append(text, c)
	}
	return token{kind: unclosedToken, at: at, end: len(s)}
}
