package tableprocess

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/dimflow/dimflow/cdc/dim"
)

// RuleError is a rule that cannot be applied, with the cause and the remedy.
type RuleError struct {
	Rule Rule
	Err  error
}

// Error names the rule by its source_table.
func (e *RuleError) Error() string {
	return fmt.Sprintf("bad rule for source_table %q: %v", e.Rule.SourceTable, e.Err)
}

// Unwrap returns the cause.
func (e *RuleError) Unwrap() error { return e.Err }

// Validate parts the good rules from the bad. It returns the good ones once
// each, trimmed, with SourceTable in lower case and the other names in upper
// case. Of two rules that contradict each other, the earlier is the good one.
func Validate(rules []Rule) (good []Rule, bad []*RuleError) { return validate(rules, true) }

// Validate is [Validate], but a rule that calls hmac is bad if there is no HashKey.
func (r Routing) Validate(rules []Rule) (good []Rule, bad []*RuleError) {
	return validate(rules, r.HashKey != "")
}

func validate(rules []Rule, hasHashKey bool) (good []Rule, bad []*RuleError) {
	feeders := map[string][]Rule{}
	for _, rule := range rules {
		rule = rule.normal()
		others := feeders[rule.SinkTable]
		if slices.ContainsFunc(others, rule.Equal) {
			continue // Tables that are keyed by operation too repeat each rule.
		}
		if err := rule.check(others, hasHashKey); err != nil {
			if !slices.ContainsFunc(bad, func(known *RuleError) bool { return known.Rule.Equal(rule) }) {
				bad = append(bad, &RuleError{Rule: rule, Err: err})
			}
			continue
		}
		feeders[rule.SinkTable] = append(others, rule)
		good = append(good, rule)
	}
	return good, bad
}

// check takes the good rules that have the same sink table.
func (r Rule) check(others []Rule, hasHashKey bool) error {
	switch {
	case r.SourceTable == "":
		return fmt.Errorf("source_table is empty: name the MySQL table to copy to %q", r.SinkTable)
	case r.SinkTable == "":
		return errors.New("sink_table is empty: name the dimension table")
	case dim.IsOwnTable(r.SinkTable):
		return fmt.Errorf("%s holds the job's own records: choose another sink_table", r.SinkTable)
	}
	if err := r.checkColumns(hasHashKey); err != nil {
		return err
	}
	for _, other := range others {
		if other.Source() == r.Source() {
			return fmt.Errorf("another rule copies it to %s with other settings (%s): keep one, or make them agree", r.SinkTable, r.difference(other))
		}
		if !slices.Equal(other.Key, r.Key) {
			return fmt.Errorf("its key is (%s), but the rule for %q keys %s by (%s): give them one sink_pk, or another sink_table",
				strings.Join(r.Key, ","), other.SourceTable, r.SinkTable, strings.Join(other.Key, ","))
		}
	}
	return nil
}

func (r Rule) checkColumns(hasHashKey bool) error {
	if len(r.Columns) == 0 {
		return errors.New("sink_columns is empty: list the columns to keep, with commas between them")
	}
	s, err := r.selection()
	if err != nil {
		return err
	} else if s.hashes() && !hasHashKey {
		return errors.New("hmac() needs a secret key, and there is none: give -hash-key, or set Routing.HashKey")
	}
	names := s.names()
	if strings.ContainsFunc(r.Source()+r.SinkTable+strings.Join(names, ""), unicode.IsControl) {
		return errors.New("a name holds a line break, a tab or another control character: remove it, and part columns with commas")
	}
	if name := repeated(names); name != "" {
		return fmt.Errorf("sink_columns has %s twice, in some letter case: remove one", name)
	}
	if name := repeated(r.Key); name != "" {
		return fmt.Errorf("sink_pk has %s twice, in some letter case: remove one", name)
	}
	for _, name := range r.Key {
		if !slices.Contains(names, name) {
			return fmt.Errorf("the key column %s is not in sink_columns (%s): add it there, or correct sink_pk",
				name, strings.Join(names, ","))
		}
	}
	return nil
}

func (r Rule) difference(other Rule) string {
	switch {
	case !slices.Equal(r.Key, other.Key):
		return fmt.Sprintf("sink_pk %s against %s", strings.Join(other.Key, ","), strings.Join(r.Key, ","))
	case r.Where != other.Where:
		return fmt.Sprintf("sink_where %q against %q", other.Where, r.Where)
	case r.Family != other.Family:
		return fmt.Sprintf("sink_family %q against %q", other.Family, r.Family)
	case r.Options != other.Options:
		return fmt.Sprintf("sink_extend %q against %q", other.Options, r.Options)
	}
	return fmt.Sprintf("sink_columns %s against %s", strings.Join(other.Columns, ","), strings.Join(r.Columns, ","))
}

func repeated(names []string) string {
	seen := make(map[string]bool, len(names))
	for _, name := range names {
		if seen[name] {
			return name
		}
		seen[name] = true
	}
	return ""
}

// Tables returns the dimension tables that good rules call for, in the order
// of their first rules. A table that several rules feed has all their columns.
// Of those that a * stands for it has only the key: see [Router.Tables].
func Tables(good []Rule) []dim.Table {
	var tables []dim.Table
	places := map[string]int{}
	for _, rule := range good {
		rule = rule.normal()
		i, known := places[rule.SinkTable]
		if !known {
			i, places[rule.SinkTable] = len(tables), len(tables)
			tables = append(tables, dim.Table{Name: rule.SinkTable, Key: rule.Key, SpeltName: rule.spelling.table})
		}
		t := &tables[i]
		t.Columns, t.SpeltColumns = union(t.Columns, rule.parsed().names()), union(t.SpeltColumns, rule.spelling.columns)
		t.Options, t.Family = cmp.Or(t.Options, rule.Options), cmp.Or(t.Family, rule.Family)
	}
	return tables
}

func union(names, more []string) []string {
	names = slices.Clone(names)
	for _, name := range more {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
