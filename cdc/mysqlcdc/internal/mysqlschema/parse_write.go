package mysqlschema

import (
	"slices"
	"strings"
)

// Written reports whether a statement changes rows, and in which of the tables
// that it names. The binlog holds such a statement in place of the rows if its
// session had a binlog_format other than ROW. In doubt, a table counts as written.
func (c *Catalog) Written(st Statement) (tables []Name, isWrite bool) {
	ses := c.server.session(st)
	p := newParser(ses.text(st.SQL), ses)
	p.skipSetStatement()
	if !p.is("INSERT", "UPDATE", "DELETE", "REPLACE", "LOAD", "WITH", "SELECT", "DO") {
		return nil, false
	}
	start := *p
	if tables = p.written(c); p.err != nil || len(tables) == 0 {
		return start.allNames(), true
	}
	return tables, true
}

func (p *parser) written(c *Catalog) []Name {
	if p.accept("WITH") {
		p.skipTo("UPDATE", "DELETE")
	}
	verb := strings.ToUpper(p.next().text)
	for p.is("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE") {
		p.next()
	}
	switch verb {
	case "INSERT", "REPLACE":
		p.accept("INTO")
		return []Name{p.tableName()}
	case "LOAD":
		p.skipTo("INTO")
		p.expect("INTO TABLE")
		return []Name{p.tableName()}
	case "UPDATE":
		return p.updated(c)
	case "DELETE":
		return p.deleted()
	default:
		return nil
	}
}

func (p *parser) updated(c *Catalog) (tables []Name) {
	sources := p.sources("SET")
	p.expect("SET")
	for more := true; more; more = p.accept(",") {
		qualifier, column := "", p.name()
		for p.accept(".") {
			qualifier, column = column, p.name()
		}
		tables = append(tables, pick(sources, func(s source) bool {
			if qualifier != "" {
				return s.isCalled(qualifier)
			}
			t := c.Table(s.Database, s.Table)
			return t == nil || t.Index(column) >= 0
		})...)
		p.skipTo(",", "WHERE", "ORDER", "LIMIT")
	}
	return tables
}

// deleted reads "FROM table", "targets FROM tables" or "FROM targets USING tables".
func (p *parser) deleted() (tables []Name) {
	p.accept("HISTORY")
	p.accept("FROM")
	targets := p.sources("FROM", "USING", "WHERE", "ORDER", "LIMIT", "RETURNING")
	if !p.accept("FROM", "USING") {
		return pick(targets, func(source) bool { return true })
	}
	sources := p.sources("WHERE")
	for _, target := range targets {
		tables = append(tables, pick(sources, func(s source) bool { return s.isCalled(target.Table) })...)
	}
	return tables
}

// source is a table in a list of joins.
type source struct {
	Name
	alias string // or a keyword that follows the name
}

func (s source) isCalled(name string) bool {
	return strings.EqualFold(s.alias, name) || strings.EqualFold(s.Table, name)
}

// pick returns the tables that meet a condition, or all if none does.
func pick(sources []source, meets func(source) bool) (tables []Name) {
	none := !slices.ContainsFunc(sources, meets)
	for _, s := range sources {
		if none || meets(s) {
			tables = append(tables, s.Name)
		}
	}
	return tables
}

// sources reads a list of joins up to one of some keywords. It leaves out subqueries, which cannot be written.
func (p *parser) sources(end ...string) (sources []source) {
	for more := true; more; more = p.accept(",", "JOIN", "STRAIGHT_JOIN") {
		for !p.sees("( SELECT", "( WITH") && p.accept("(") {
			continue
		}
		if !p.is("(") {
			s := source{Name: Name{Database: p.server.stored(p.database), Table: p.server.stored(p.name())}}
			if p.accept(".") && !p.accept("*") {
				s.Name = Name{s.Table, p.server.stored(p.name())}
			}
			if p.accept("PARTITION") {
				p.skipParentheses()
			}
			p.accept("AS")
			s.alias = p.token.text
			sources = append(sources, s)
		}
		p.skipTo(append([]string{",", "JOIN", "STRAIGHT_JOIN"}, end...)...)
	}
	return sources
}

// skipTo steps up to one of some keywords or symbols, outside of parentheses.
func (p *parser) skipTo(words ...string) {
	for !p.atEnd() && !p.is(words...) {
		if p.accept(".") { // After a dot, a keyword is a name.
			p.next()
		} else {
			p.skip()
		}
	}
}

// allNames returns whatever in the statement could be a table's name.
func (p *parser) allNames() (names []Name) {
	for !p.atEnd() {
		if t := p.next(); t.kind == wordToken || t.kind == nameToken {
			names = append(names, Name{p.server.stored(p.database), p.server.stored(t.text)})
			if p.accept(".") {
				names = append(names, Name{p.server.stored(t.text), p.server.stored(p.token.text)})
			}
		}
	}
	return names
}
