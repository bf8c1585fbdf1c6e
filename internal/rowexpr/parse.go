package rowexpr

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// parser has a method for each level of MySQL's precedence. After its first
// error every token is the end, so that each method returns at once.
type parser struct {
	text  string
	token token
	depth int
	masks int // calls of mask and hmac around the token
	expr  Expr
	query *Query // nil for an expression by itself
	err   error
}

// parse lets tail read what follows the expression.
func parse(text string, tail func(*parser)) (*Expr, error) {
	if len(text) > maxSize {
		return nil, errTooLong
	}
	p := &parser{text: text}
	p.next()
	first := p.token
	p.expr.root = p.expression()
	p.expr.Text = strings.TrimSpace(text[:p.token.at])
	p.expr.IsColumn = len(p.expr.Columns) == 1 && lex(text, first.end).at == p.token.at
	if tail(p); p.token.kind != endToken {
		p.fail("expected an operator, or the end")
	}
	if p.err != nil {
		return nil, p.err
	}
	return &p.expr, nil
}

func (p *parser) fail(format string, args ...any) { p.failAt(p.token, format, args...) }

func (p *parser) failAt(t token, format string, args ...any) {
	if p.err == nil {
		p.err = &syntaxError{text: p.text, at: t.at, problem: fmt.Sprintf(format, args...)}
	}
	p.token = token{at: len(p.text), end: len(p.text)}
}

func (p *parser) next() token {
	t := p.token
	if p.token = lex(p.text, t.end); p.token.kind == unclosedToken {
		p.fail("this quote is never closed")
	}
	return t
}

func (p *parser) accept(texts ...string) bool {
	found := slices.ContainsFunc(texts, p.token.is)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.fail("expected %s", text)
	}
}

// nested guards every recursion.
func (p *parser) nested(level func() node) node {
	if p.depth++; p.depth > maxDepth {
		p.fail("an expression may be nested %d deep: simplify it", maxDepth)
		return nil
	}
	defer func() { p.depth-- }()
	return level()
}

func (p *parser) expression() node { return p.nested(p.disjunction) }

func (p *parser) disjunction() node {
	n := p.conjunction()
	for p.accept("OR", "||") {
		n = connective(true, n, p.conjunction())
	}
	return n
}

func (p *parser) conjunction() node {
	n := p.denial()
	for p.accept("AND", "&&") {
		n = connective(false, n, p.denial())
	}
	return n
}

func (p *parser) denial() node {
	if p.accept("NOT") {
		return not(p.nested(p.denial))
	}
	n := p.predicate()
	for {
		if _, compares := comparisons[p.token.text]; compares && p.token.kind == symbolToken {
			n = comparison(p.next().text, n, p.predicate())
		} else if p.accept("IS") {
			n = p.is(n)
		} else {
			return n
		}
	}
}

func (p *parser) is(subject node) node {
	wanted, test := !p.accept("NOT"), value.isTrue
	switch {
	case p.accept("NULL"):
		test = func(v value) bool { return v.kind == null }
	case p.accept("FALSE"):
		subject = not(subject)
	case !p.accept("TRUE"):
		p.fail("expected NULL, TRUE or FALSE")
	}
	return func(ev *Evaluator) value { return truth(test(subject(ev)) == wanted) }
}

func (p *parser) predicate() node {
	n := p.sum()
	negated := p.accept("NOT")
	switch {
	case p.accept("IN"):
		p.expect("(")
		n = in(n, p.list())
		p.expect(")")
	case p.accept("BETWEEN"):
		low := p.sum()
		p.expect("AND")
		n = between(n, low, p.nested(p.predicate))
	case p.accept("LIKE"):
		n = p.like(n)
	case negated:
		p.fail("expected IN, BETWEEN or LIKE")
	}
	if negated {
		return not(n)
	}
	return n
}

func (p *parser) like(subject node) node {
	pattern, escape := p.operand(), '\\'
	if p.accept("ESCAPE") {
		if p.token.kind != stringToken || utf8.RuneCountInString(p.token.text) != 1 {
			p.fail("expected one character in quotes")
		}
		escape, _ = utf8.DecodeRuneInString(p.next().text)
	}
	return function{apply: func(ev *Evaluator, args []value) value {
		return truth(like(ev.text(args[0]), ev.text(args[1]), escape))
	}}.of(subject, pattern)
}

func (p *parser) list() []node {
	list := []node{p.expression()}
	for p.accept(",") {
		list = append(list, p.expression())
	}
	return list
}

func (p *parser) sum() node {
	n := p.product()
	for p.token.is("+") || p.token.is("-") {
		n = arithmetic(p.next().text[0], n, p.product())
	}
	return n
}

var products = map[string]byte{"*": '*', "/": '/', "%": '%', "MOD": '%', "DIV": 'd'}

func (p *parser) product() node {
	n := p.operand()
	for products[p.token.text] != 0 && p.token.is(p.token.text) {
		n = arithmetic(products[p.next().text], n, p.operand())
	}
	return n
}

func constant(v value) node { return func(*Evaluator) value { return v } }

var (
	// reserved are words that MySQL would not take for a column where a value should be.
	reserved = strings.Fields("AND AS BETWEEN BINARY DIV ELSE FROM IN INTERVAL IS LIKE MOD NOT OR SELECT THEN WHEN WHERE")

	// changing are the functions that give another value at each call. The first need no parentheses.
	changingWords = strings.Fields("CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER LOCALTIME LOCALTIMESTAMP UTC_DATE UTC_TIME UTC_TIMESTAMP")
	changingCalls = strings.Fields("CURDATE CURTIME NOW RAND RANDOM_BYTES SYSDATE UUID UUID_SHORT")
)

func (p *parser) operand() node {
	switch t := p.next(); {
	case t.is("-"):
		return negation(p.nested(p.operand))
	case t.is("+"):
		return p.nested(p.operand)
	case t.is("!"):
		return not(p.nested(p.operand))
	case t.is("("):
		defer p.expect(")")
		return p.expression()
	case t.is("NULL"):
		return constant(value{})
	case t.is("TRUE"), t.is("FALSE"):
		return constant(truth(t.is("TRUE")))
	case t.is("CASE"):
		return p.choice()
	case t.kind == stringToken:
		return constant(textOf(t.text))
	case t.kind == numberToken:
		return constant(p.number(t))
	case t.kind == nameToken && t.text != "":
		return p.column(t)
	case t.kind != wordToken, slices.Contains(reserved, t.text):
		p.failAt(t, "expected a value; a column with such a name needs `backquotes`")
	case slices.Contains(changingWords, t.text), slices.Contains(changingCalls, t.text) && p.token.is("("):
		p.failAt(t, "%s changes from call to call, and a row must always get the same value", t.text)
	case strings.HasPrefix(t.text, "0X"), strings.HasPrefix(t.text, "0B"):
		p.failAt(t, "write a number in decimal digits, and a column with such a name in `backquotes`")
	case p.accept("("):
		return p.call(t)
	default:
		return p.column(t)
	}
	return nil
}

func (p *parser) number(t token) value {
	d, plain, ok := parseDecimal(t.text)
	if !ok {
		p.failAt(t, "this number is too large")
	} else if !plain {
		return doubleOf(d.float())
	}
	return value{kind: exact, decimal: d, shown: d.scale, text: string(d.append(nil))}
}

func (p *parser) column(t token) node {
	name := strings.ToUpper(t.text)
	if p.query != nil {
		name = p.reference(t)
	}
	slot := slices.Index(p.expr.Columns, name)
	if slot < 0 {
		slot, p.expr.Columns = len(p.expr.Columns), append(p.expr.Columns, name)
	}
	if p.masks > 0 && !slices.Contains(p.expr.Masked, name) {
		p.expr.Masked = append(p.expr.Masked, name)
	}
	read := func(ev *Evaluator) value { return valueOf(ev.column(slot)) }
	switch {
	case p.token.is("."):
		p.failAt(t, "name a column without its table")
	case p.token.is("->"):
		p.fail("use ->>, which gives the text without its quotes")
	case p.accept("->>"):
		path, ok := parsePath(p.token.text)
		if !ok || p.token.kind != stringToken {
			p.fail(`expected a path such as '$.name', '$."a b"' or '$.list[0]', with no wildcard`)
		}
		p.next()
		return extraction(read, path)
	}
	return read
}

func (p *parser) choice() node {
	var subject node
	if !p.token.is("WHEN") {
		subject = p.expression()
	}
	var conditions, results []node
	for p.expect("WHEN"); len(conditions) == 0 || p.accept("WHEN"); {
		conditions = append(conditions, p.expression())
		p.expect("THEN")
		results = append(results, p.expression())
	}
	otherwise := constant(value{})
	if p.accept("ELSE") {
		otherwise = p.expression()
	}
	p.expect("END")
	return choice(subject, conditions, append(results, otherwise))
}

func (p *parser) call(name token) node {
	f, known := functions[name.text]
	if !known {
		p.failAt(name, "there is no function %s; there are %s", name.text, strings.Join(slices.Sorted(maps.Keys(functions)), ", "))
	}
	switch name.text {
	case "TRIM":
		return p.trim()
	case "SOURCE_DATABASE":
		p.expr.NamesDatabase = true
	case "SOURCE_TABLE":
		p.expr.NamesTable = true
	case "MASK", "HMAC":
		p.expr.Hashes = p.expr.Hashes || name.text == "HMAC"
		p.masks++
		defer func() { p.masks-- }()
	}
	var args []node
	if !p.token.is(")") {
		args = p.list()
	}
	if strings.HasPrefix(name.text, "SUBSTR") && len(args) == 1 && p.accept("FROM") {
		if args = append(args, p.expression()); p.accept("FOR") {
			args = append(args, p.expression())
		}
	}
	if p.expect(")"); len(args) < f.least || len(args) > f.most {
		p.failAt(name, "%s cannot take %d arguments", name.text, len(args))
		return nil
	} else if name.text == "IF" {
		return choice(nil, args[:1], args[1:])
	}
	return f.of(args...)
}

// trim reads the rest of TRIM([[BOTH | LEADING | TRAILING] [cut] FROM] text).
func (p *parser) trim() node {
	defer p.expect(")")
	f := trimming(!p.token.is("TRAILING"), !p.token.is("LEADING"))
	space := constant(textOf(" "))
	if p.accept("BOTH", "LEADING", "TRAILING") && p.accept("FROM") {
		return f.of(p.expression(), space)
	}
	first := p.expression()
	if p.accept("FROM") {
		return f.of(p.expression(), first)
	}
	return f.of(first, space)
}
