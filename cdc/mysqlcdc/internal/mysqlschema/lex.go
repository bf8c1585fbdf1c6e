package mysqlschema

import (
	"strconv"
	"strings"
)

type tokenKind uint8

const (
	endToken    tokenKind = iota
	wordToken             // a keyword, a bare name, or a run of digits
	nameToken             // a quoted name
	stringToken           // a quoted string
	symbolToken           // any other byte
)

type token struct {
	kind  tokenKind
	text  string // without quotes and escapes
	start int
}

// lexer is a value, so that a copy of it is a place to go back to.
type lexer struct {
	*session
	sql       string
	at        int
	versioned bool // inside /*! … */
}

func (l *lexer) scan() token {
	l.skipBlanks()
	start := l.at
	if start == len(l.sql) {
		return token{endToken, "", start}
	}
	switch c := l.sql[start]; {
	case c == '`', c == '"' && l.mode&modeANSIQuotes != 0:
		return token{nameToken, l.quoted(false), start}
	case c == '\'', c == '"':
		return token{stringToken, l.quoted(l.mode&modeNoBackslashEscapes == 0), start}
	case isWordByte(c):
		for l.at < len(l.sql) && isWordByte(l.sql[l.at]) {
			l.at++
		}
		return token{wordToken, l.sql[start:l.at], start}
	default:
		l.at++
		return token{symbolToken, l.sql[start:l.at], start}
	}
}

func isWordByte(c byte) bool {
	return c|0x20 >= 'a' && c|0x20 <= 'z' || isDigit(c) || c == '_' || c == '$' || c >= 0x80
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func (l *lexer) skipBlanks() {
	for l.at < len(l.sql) {
		switch rest := l.sql[l.at:]; {
		case rest[0] <= ' ':
			l.at++
		case rest[0] == '#', strings.HasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' '):
			l.skipPast("\n")
		case strings.HasPrefix(rest, "/*"):
			l.at += 2
			if l.entersVersioned() {
				l.versioned = true
			} else {
				l.skipPast("*/")
			}
		case l.versioned && strings.HasPrefix(rest, "*/"):
			l.at, l.versioned = l.at+2, false
		default:
			return
		}
	}
}

func (l *lexer) skipPast(end string) {
	_, after, _ := strings.Cut(l.sql[l.at:], end)
	l.at = len(l.sql) - len(after)
}

// entersVersioned steps past the "!80023" of a comment whose content the server ran.
func (l *lexer) entersVersioned() bool {
	rest, forMariaDB := l.sql[l.at:], false
	if l.server.MariaDB {
		rest, forMariaDB = strings.CutPrefix(rest, "M")
	}
	rest, ok := strings.CutPrefix(rest, "!")
	if !ok {
		return false
	}
	digits := 0
	for digits < min(6, len(rest)) && isDigit(rest[digits]) {
		digits++
	}
	if digits >= 5 {
		version, _ := strconv.Atoi(rest[:digits])
		onlyMySQL := version >= 50700 && version <= 99999 && !forMariaDB
		if version > l.server.Version || l.server.MariaDB && onlyMySQL {
			return false
		}
		rest = rest[digits:]
	}
	l.at = len(l.sql) - len(rest)
	return true
}

func (l *lexer) quoted(backslashes bool) string {
	quote := l.sql[l.at]
	var text strings.Builder
	for l.at++; l.at < len(l.sql); l.at++ {
		c, hasNext := l.sql[l.at], l.at+1 < len(l.sql)
		switch {
		case c == quote && hasNext && l.sql[l.at+1] == quote:
			l.at++
		case c == quote:
			l.at++
			return text.String()
		case c == '\\' && backslashes && hasNext:
			l.at++
			c = l.sql[l.at]
			if i := strings.IndexByte("0bnrtZ", c); i >= 0 {
				c = "\x00\b\n\r\t\x1a"[i]
			} else if c == '%' || c == '_' {
				text.WriteByte('\\')
			}
		}
		text.WriteByte(c)
	}
	return text.String()
}
