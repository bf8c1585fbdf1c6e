package rowexpr

import (
	"errors"
	"regexp"
	"strings"

	"github.com/dimflow/dimflow/cdc"
)

// These only sort a list's items into names and expressions. They take a faulty
// expression for one too, so that it is reported, not made a column of that name.
var (
	endsWithAlias = regexp.MustCompile("(?is).[\\s)'\"`]AS(\\s+[\\pL\\pN\\pM_$]+|\\s*[`'\"].*)$|^\\S\\s+AS\\s+\\S+$")
	hasAlias      = regexp.MustCompile(`(?is)[('"].*[\s)'"]AS\b|\sAS\s.*[()]`)
	quotedName    = regexp.MustCompile("^\\s*(`([^`]|``)*`|\"[^\"]*\"|'[^']*')\\s*$")
)

// IsItem reports whether an item of a select list is "expression AS name", and not a column's name.
func IsItem(item string) bool {
	item = strings.Join(strings.Fields(item), " ") // The patterns know only ASCII's spaces.
	return strings.Contains(strings.ToUpper(item), "AS") && !quotedName.MatchString(item) &&
		(endsWithAlias.MatchString(item) || hasAlias.MatchString(item))
}

// Split cuts a select list at the commas that are outside quotes and parentheses.
func Split(list string) (items []string) {
	start, depth := 0, 0
	for t := lex(list, 0); t.kind != endToken; t = lex(list, t.end) {
		switch {
		case t.is("("):
			depth++
		case t.is(")"):
			depth--
		case t.is(",") && depth <= 0:
			items, start, depth = append(items, list[start:t.at]), t.end, 0
		}
	}
	return append(items, list[start:])
}

// ParseItem reads "expression AS name". The name is in upper case.
func ParseItem(item string) (e *Expr, name string, err error) {
	e, err = parse(item, func(p *parser) {
		p.expect("AS")
		if k := p.token.kind; k != wordToken && k != nameToken && k != stringToken || strings.TrimSpace(p.token.text) == "" {
			p.fail("expected the column's name")
		}
		t := p.next()
		if name = strings.TrimSpace(t.text); t.kind == wordToken {
			name = item[t.at:t.end] // A word's text is in upper case.
		}
	})
	if err == nil {
		e.Alias = name
	}
	return e, strings.ToUpper(name), err
}

// Parse reads an expression. Its error gives the place in the text.
func Parse(text string) (*Expr, error) { return parse(text, func(*parser) {}) }

// SQL returns the expression as MySQL would run it on a table, or "" if it calls
// mask or hmac. It is made of the tokens that were parsed, so no comment or quote
// can mean more to the server than it did here.
func (e *Expr) SQL(table *cdc.Table) string {
	var sql strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `'`, `''`, "\x00", `\0`)
	for t := lex(e.Text, 0); t.kind != endToken; t = lex(e.Text, t.end) {
		next := lex(e.Text, t.end)
		text, calls := e.Text[t.at:t.end], t.kind == wordToken && next.is("(")
		switch {
		case calls && (t.is("MASK") || t.is("HMAC")):
			return ""
		case calls && t.is("SOURCE_DATABASE"):
			t, text = lex(e.Text, next.end), "'"+escape.Replace(table.Database)+"'"
		case calls && t.is("SOURCE_TABLE"):
			t, text = lex(e.Text, next.end), "'"+escape.Replace(table.Name)+"'"
		case t.kind == stringToken:
			text = "'" + escape.Replace(t.text) + "'"
		}
		if sql.WriteString(text); !calls || t.is(")") {
			sql.WriteByte(' ')
		}
	}
	return sql.String()
}

var errTooLong = errors.New("an expression may have up to 64 KiB: shorten it")
