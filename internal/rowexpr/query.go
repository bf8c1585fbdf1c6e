package rowexpr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Query is a parsed SELECT that joins one table with others. Its names are as
// they were written, and none has been looked up. Each At is a byte of its text.
type Query struct {
	Items  []Item
	Tables []Table // that of FROM, and then the joined ones
	Where  []Condition

	// Hashes says that an expression calls hmac.
	Hashes bool

	text string
}

// Item is an item of the select list. With no Expr it is a star.
type Item struct {
	*Expr
	Name string // of the result's column or, for a star, of its table, if any
	At   int
}

// Table is a table of FROM or of a JOIN.
type Table struct {
	Database, Name, Alias string
	Left                  bool
	On                    []Condition
	At                    int
}

// Condition is one of those that AND connects. Sides are set if it is an equation.
type Condition struct {
	*Expr
	Sides [2]*Expr
}

// Reference is a column as a query names it. Table may be empty.
type Reference struct {
	Table, Column string
	At, end       int
}

// ParseQuery reads one statement. Its error gives the line and the column.
func ParseQuery(text string) (*Query, error) {
	if len(text) > maxSize {
		return nil, errors.New("a query may have up to 64 KiB: shorten it")
	}
	q := &Query{text: text}
	for at, r := range q.text {
		if r == 0 || r == utf8.RuneError && !strings.HasPrefix(q.text[at:], "\uFFFD") {
			return nil, q.ErrorAt(at, "this is not UTF-8: save the query as UTF-8")
		}
	}
	p := &parser{text: withoutComments(q.text), query: q}
	p.next()
	p.statement()
	if fault, ok := errors.AsType[*syntaxError](p.err); ok {
		return nil, q.ErrorAt(fault.at, "%s", fault.problem)
	}
	return q, nil
}

// ErrorAt returns an error about a byte of the query's text.
func (q *Query) ErrorAt(at int, format string, args ...any) error {
	before, near := q.text[:at], "the end"
	if rest, _, _ := strings.Cut(q.text[at:], "\n"); rest != "" {
		near = fmt.Sprintf("near %.24q", strings.TrimSpace(rest))
	}
	column := utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]) + 1
	return fmt.Errorf("line %d, column %d, %s: %w", strings.Count(before, "\n")+1, column, near, fmt.Errorf(format, args...))
}

// withoutComments puts spaces in their place, so that each token stays where it is.
func withoutComments(text string) string {
	blanked := []byte(text)
	for t := lex(text, 0); t.kind != endToken; t = lex(text, t.end) {
		switch rest := text[t.at:]; {
		case t.is("#"), strings.HasPrefix(rest, "--") && (len(rest) == 2 || rest[2] <= ' '):
			line, _, _ := strings.Cut(rest, "\n")
			t.end = t.at + len(line)
		case t.is("/*"):
			inside, _, closed := strings.Cut(rest[len("/*"):], "*/")
			if !closed {
				return string(blanked) // The parser refuses it.
			}
			t.end = t.at + len(inside) + len("/**/")
		default:
			continue
		}
		copy(blanked[t.at:], strings.Repeat(" ", t.end-t.at))
	}
	return string(blanked)
}

// refused says why a word of SQL has no place in a query.
var refused = func() map[string]string {
	reasons := map[string]string{}
	for words, reason := range map[string]string{
		"DISTINCT GROUP HAVING ORDER LIMIT UNION WINDOW": "each fact is joined by itself, so there is no %s",
		"RIGHT FULL CROSS NATURAL STRAIGHT_JOIN":         "there is no %s join: write JOIN or LEFT JOIN, with the facts in FROM",
		"USING":                                          "write ON with the dimension's key in place of %s",
		"FOR":                                            "leave out %s and its time: the join itself decides which version of a row a fact gets",
	} {
		for word := range strings.FieldsSeq(words) {
			reasons[word] = fmt.Sprintf(reason, word)
		}
	}
	return reasons
}()

var clauses = strings.Fields("INNER JOIN LEFT ON OUTER")

func (p *parser) refuse() {
	if reason := refused[p.token.text]; reason != "" && p.token.kind == wordToken {
		p.fail("%s", reason)
	}
}

func (p *parser) statement() {
	q := p.query
	p.expect("SELECT")
	if p.token.is("DISTINCT") {
		p.refuse()
	}
	for more := true; more; more = p.accept(",") {
		q.Items = append(q.Items, p.item())
	}
	p.expect("FROM")
	q.Tables = []Table{p.table()}
	for p.token.is("JOIN") || p.token.is("INNER") || p.token.is("LEFT") {
		left := p.token.is("LEFT")
		if p.accept("INNER", "LEFT") && left {
			p.accept("OUTER")
		}
		p.expect("JOIN")
		joined := p.table()
		p.expect("ON")
		joined.Left, joined.On = left, p.conditions()
		q.Tables = append(q.Tables, joined)
	}
	if p.accept("WHERE") {
		q.Where = p.conditions()
	}
	if p.refuse(); len(q.Tables) == 1 {
		p.fail("expected JOIN or LEFT JOIN, with a dimension and ON")
	}
	if p.accept(";"); p.token.kind != endToken {
		p.fail("expected the end of the one statement")
	}
}

func (p *parser) item() Item {
	item, dot := Item{At: p.token.at}, lex(p.text, p.token.end)
	if dot.is(".") && lex(p.text, dot.end).is("*") {
		item.Name = p.name("a table's name")
		p.next()
	}
	if p.accept("*") {
		return item
	}
	item.Expr = p.part(p.expression)
	switch {
	case p.accept("AS") || p.atName() || item.IsColumn && p.token.kind == stringToken:
		if p.token.kind == stringToken {
			p.token.kind = nameToken
		}
		item.Name = p.name("the column's name")
	case item.IsColumn:
		item.Name = item.References[0].Column
	default:
		p.fail("expected AS and a name for the expression")
	}
	return item
}

func (p *parser) table() Table {
	t := Table{At: p.token.at}
	if t.Name = p.name("a table's name"); p.accept(".") {
		t.Database, t.Name = t.Name, p.name("a table's name")
	}
	if t.Alias = t.Name; p.accept("AS") || p.atName() {
		t.Alias = p.name("the table's alias")
	}
	p.refuse()
	return t
}

// atName reports whether the token is a name, and not the start of the next clause.
func (p *parser) atName() bool {
	word := p.token.text
	return p.token.kind == nameToken && word != "" ||
		p.token.kind == wordToken && !slices.Contains(reserved, word) && !slices.Contains(clauses, word) && refused[word] == ""
}

func (p *parser) name(what string) string {
	if !p.atName() {
		p.fail("expected %s", what)
	}
	return p.spelling(p.next())
}

func (p *parser) spelling(t token) string {
	if t.kind == wordToken {
		return p.text[t.at:t.end]
	}
	return t.text
}

// reference reads the rest of a column's name, and returns its entry of Expr.Columns.
func (p *parser) reference(t token) string {
	r := Reference{Column: p.spelling(t), At: t.at, end: t.end}
	if p.accept(".") {
		if p.token.kind != wordToken && p.token.kind != nameToken {
			p.fail("expected a column's name")
		}
		r.Table, r.Column, r.end = r.Column, p.spelling(p.token), p.token.end
		if p.next(); p.token.is(".") {
			p.failAt(t, "name a column by its table alone, with no database")
		}
	}
	name := strings.ToUpper(r.Table + "\x00" + r.Column)
	if !slices.Contains(p.expr.Columns, name) {
		p.expr.References = append(p.expr.References, r)
	}
	return name
}

// part reads an expression of its own, at some level of precedence.
func (p *parser) part(level func() node) *Expr {
	from := p.token.at
	p.expr = Expr{}
	root := level()
	e := p.expr
	e.root, e.Text = root, strings.TrimSpace(p.text[from:p.token.at])
	e.IsColumn = len(e.References) == 1 && e.References[0].At == from && e.References[0].end == from+len(e.Text)
	p.query.Hashes = p.query.Hashes || e.Hashes
	return &e
}

// conditions reads an expression, and cuts it at each AND that all of it depends on.
func (p *parser) conditions() (list []Condition) {
	start := *p
	for more := true; more; more = p.accept("AND", "&&") {
		list = append(list, p.condition()...)
	}
	if p.token.is("OR") || p.token.is("||") {
		*p = start
		return []Condition{{Expr: p.part(p.expression)}}
	}
	return list
}

// condition reads what stands between two ANDs, and then reads it again to see what form it has.
func (p *parser) condition() []Condition {
	group, equation := *p, *p
	c := Condition{Expr: p.part(p.denial)}
	if p.err != nil {
		return nil
	}
	if group.accept("(") {
		if group.expression(); group.accept(")") && group.token.at == p.token.at {
			equation.next()
			return equation.conditions()
		}
	}
	if left := equation.part(equation.sum); equation.accept("=") {
		if right := equation.part(equation.sum); equation.err == nil && equation.token.at == p.token.at {
			c.Sides = [2]*Expr{left, right}
		}
	}
	return []Condition{c}
}
