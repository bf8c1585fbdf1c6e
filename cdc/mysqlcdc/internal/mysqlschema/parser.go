package mysqlschema

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlcharset"
)

// parser reads statements that the server has accepted, so it checks no more
// than it needs. After an error it sees only the end, which stops every loop.
type parser struct {
	lexer
	token token
	end   int // of the token before
	err   error
}

func newParser(sql string, s *session) *parser {
	p := &parser{lexer: lexer{session: s, sql: sql}}
	p.next()
	return p
}

func (p *parser) next() token {
	t := p.token
	if p.err == nil {
		p.end = p.at
		p.token = p.scan()
	}
	return t
}

// fail quotes no string, which could be a password.
func (p *parser) fail(want string) {
	if p.err != nil {
		return
	}
	found := fmt.Sprintf("%.64q", p.token.text)
	switch p.token.kind {
	case endToken:
		found = "the end"
	case stringToken:
		found = "a string"
	}
	p.err, p.token = fmt.Errorf("found %s at byte %d in place of %s", found, p.token.start, want), token{start: len(p.sql)}
}

func (p *parser) atEnd() bool { return p.token.kind == endToken || p.is(";") }

// is reports whether the token is one of the keywords or symbols.
func (p *parser) is(words ...string) bool {
	if p.token.kind != wordToken && p.token.kind != symbolToken {
		return false
	}
	for _, word := range words {
		if len(word) == len(p.token.text) && strings.EqualFold(word, p.token.text) {
			return true
		}
	}
	return false
}

// accept steps past the first of the phrases, such as "IF NOT EXISTS", that is there in full.
func (p *parser) accept(phrases ...string) bool {
	for _, phrase := range phrases {
		if p.acceptPhrase(phrase) {
			return true
		}
	}
	return false
}

func (p *parser) acceptPhrase(phrase string) bool {
	start := *p
	for word := range strings.SplitSeq(phrase, " ") {
		if !p.is(word) {
			*p = start
			return false
		}
		p.next()
	}
	return true
}

// sees is accept without the step.
func (p *parser) sees(phrases ...string) bool {
	ahead := *p
	return ahead.accept(phrases...)
}

func (p *parser) expect(phrase string) {
	if !p.accept(phrase) {
		p.fail(phrase)
	}
}

func (p *parser) name() string {
	if p.token.kind != wordToken && p.token.kind != nameToken || p.token.text == "" {
		p.fail("a name")
	}
	// The copy keeps a layout from holding on to the whole statement.
	return strings.Clone(strings.ToValidUTF8(p.next().text, "?"))
}

func (p *parser) tableName() Name {
	p.accept(".")
	database, table := p.database, p.name()
	if p.accept(".") {
		database, table = table, p.name()
	}
	return Name{p.server.stored(database), p.server.stored(table)}
}

// charsetName reads the name of a character set or a collation.
func (p *parser) charsetName() string {
	p.accept("=")
	return mysqlcharset.Canonical(strings.ToValidUTF8(strings.Clone(p.next().text), "?"))
}

func (p *parser) number() int {
	n, err := strconv.ParseUint(p.token.text, 10, 32)
	if err != nil {
		p.fail("a number")
	}
	p.next()
	return int(min(n, 1<<31-1))
}

// skip steps past one token or, at an opening parenthesis, past its match.
func (p *parser) skip() {
	for depth := 0; ; {
		switch {
		case p.token.kind == endToken && depth > 0:
			p.fail(")")
			return
		case p.is("("):
			depth++
		case p.is(")"):
			depth--
		}
		if p.next(); depth <= 0 {
			return
		}
	}
}

func (p *parser) skipParentheses() {
	if p.is("(") {
		p.skip()
	}
}

func (p *parser) atClauseEnd() bool { return p.atEnd() || p.is(",", ")") }

func (p *parser) skipClause() {
	for !p.atClauseEnd() {
		p.skip()
	}
}

func (p *parser) skipRest() {
	for !p.atEnd() {
		p.next()
	}
}

// skipWait steps past MariaDB's lock timeout.
func (p *parser) skipWait() {
	if !p.accept("NOWAIT") && p.accept("WAIT") {
		p.next()
	}
}
