package mysqlcdc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/internal/util/wildcard"
)

// name is a table's name, or a pattern for some.
type name struct{ database, table string }

func nameOf(t *cdc.Table) name { return name{t.Database, t.Name} }

func (n name) String() string { return n.database + "." + n.table }

func (n name) quoted() string {
	return mysqlrows.QuoteName(n.database) + "." + mysqlrows.QuoteName(n.table)
}

func (n name) compare(other name) int {
	return cmp.Or(strings.Compare(n.database, other.database), strings.Compare(n.table, other.table))
}

// filter says which tables are captured.
type filter struct {
	include, exclude []name
	ignoreCase       bool // as the server does
}

func newFilter(tables, exclude []string, database string) (f filter, err error) {
	if len(tables) == 0 && database == "" {
		return f, errors.New("name the tables to read, as database.table, or put a database in the address")
	}
	if len(tables) == 0 {
		tables = []string{"*"}
	}
	if f.include, err = parsePatterns(tables, database); err != nil {
		return f, fmt.Errorf("Config.Tables: %w", err)
	}
	if f.exclude, err = parsePatterns(exclude, database); err != nil {
		return f, fmt.Errorf("Config.Exclude: %w", err)
	}
	return f, nil
}

func parsePatterns(texts []string, database string) ([]name, error) {
	patterns := make([]name, len(texts))
	for i, text := range texts {
		first, rest, dotted := strings.Cut(strings.TrimSpace(text), ".")
		if !dotted {
			first, rest = database, first
		}
		patterns[i] = name{strings.Trim(first, "`"), strings.Trim(rest, "`")}
		if patterns[i].database == "" || patterns[i].table == "" {
			return nil, fmt.Errorf("%q is not of the form database.table; database.* is all of a database", text)
		}
	}
	return patterns, nil
}

// captures reports whether a table is captured.
func (f *filter) captures(database, table string) bool {
	matches := func(pattern name) bool { return f.matches(pattern, name{database, table}) }
	return slices.ContainsFunc(f.include, matches) && !slices.ContainsFunc(f.exclude, matches)
}

// covers reports whether a database can hold captured tables.
func (f *filter) covers(database string) bool {
	matches := func(pattern name) bool { return f.matchesDatabase(pattern.database, database) }
	return slices.ContainsFunc(f.include, matches) &&
		!slices.ContainsFunc(f.exclude, func(pattern name) bool { return pattern.table == "*" && matches(pattern) })
}

func (f *filter) matches(pattern, n name) bool {
	return f.matchesDatabase(pattern.database, n.database) && f.matchesText(pattern.table, n.table)
}

func (f *filter) matchesDatabase(pattern, database string) bool {
	switch database {
	case "mysql", "sys", "information_schema", "performance_schema":
		return pattern == database
	default:
		return f.matchesText(pattern, database)
	}
}

func (f *filter) matchesText(pattern, text string) bool {
	if f.ignoreCase {
		return wildcard.MatchFold(pattern, text)
	}
	return wildcard.Match(pattern, text)
}

// fold returns a name as the server compares it.
func (f *filter) fold(n name) name {
	if f.ignoreCase {
		return name{strings.ToLower(n.database), strings.ToLower(n.table)}
	}
	return n
}
