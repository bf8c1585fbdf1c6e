package tableprocess

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/dimflow/dimflow/internal/util/wildcard"
)

// source is what the rules say of one source table.
type source struct {
	rules       []Rule
	refusals    []*RuleError
	fingerprint string
}

// matcher finds a table's rules. It is safe for concurrent use.
type matcher struct {
	routing Routing
	rules   []Rule
	refused []*RuleError

	// byName has every source, by its table's name in lower case, unless a rule
	// has a pattern or a database. Then they are worked out as tables are met.
	byName map[string]*source

	mu  sync.RWMutex
	met map[[2]string]*source
}

func newMatcher(routing Routing, good []Rule, refused []*RuleError) *matcher {
	m := &matcher{routing: routing, rules: good, met: map[[2]string]*source{}}
	all := slices.Clone(good)
	for _, bad := range refused {
		m.refused = append(m.refused, &RuleError{Rule: bad.Rule.normal(), Err: bad.Err})
		all = append(all, bad.Rule.normal())
	}
	if !slices.ContainsFunc(all, func(r Rule) bool { return r.SourceDatabase != "" || r.IsPattern() }) {
		m.byName = map[string]*source{}
		for _, rule := range all {
			m.byName[rule.SourceTable] = m.gather("", rule.SourceTable)
		}
	}
	return m
}

// match is the pipeline's first stage. It returns nil for a table that no rule takes.
func (m *matcher) match(database, table string) *source {
	if s := m.named(database, table); s != nil && m.routing.takes(database) {
		return s
	}
	return nil
}

func (r Routing) takes(database string) bool {
	return len(r.Databases) == 0 || database == "" ||
		slices.ContainsFunc(r.Databases, func(pattern string) bool { return wildcard.MatchFold(pattern, database) })
}

// named is match, whatever databases the routing takes.
func (m *matcher) named(database, table string) *source {
	if m.byName != nil {
		return m.byName[strings.ToLower(table)]
	}
	m.mu.RLock()
	s, known := m.met[[2]string{database, table}]
	m.mu.RUnlock()
	if known {
		return s
	}
	s = m.gather(database, table)
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.met) >= 8*maxPlans {
		clear(m.met)
	}
	m.met[[2]string{strings.Clone(database), strings.Clone(table)}] = s
	return s
}

// gather takes for each dimension the one rule that names the table most closely.
func (m *matcher) gather(database, table string) *source {
	s := &source{}
	for _, rule := range m.rules {
		if !rule.Takes(database, table) {
			continue
		}
		if i := slices.IndexFunc(s.rules, func(other Rule) bool { return other.SinkTable == rule.SinkTable }); i < 0 {
			s.rules = append(s.rules, rule)
		} else if compareCloseness(rule, s.rules[i]) > 0 {
			s.rules[i] = rule
		}
	}
	for _, bad := range m.refused {
		if bad.Rule.Takes(database, table) {
			s.refusals = append(s.refusals, bad)
		}
	}
	if len(s.rules) > 0 {
		s.fingerprint = fingerprint(s.rules, m.routing.HashKey)
	} else if s.refusals == nil {
		return nil
	}
	return s
}

// compareCloseness does not depend on the rules' order, which a rule table does not have.
func compareCloseness(a, b Rule) int {
	closeness := func(pattern string) int {
		return 2*len(strings.ReplaceAll(pattern, "*", "")) - min(strings.Count(pattern, "*"), 1)
	}
	return cmp.Or(
		closeness(a.SourceTable)-closeness(b.SourceTable),
		closeness(cmp.Or(a.SourceDatabase, "*"))-closeness(cmp.Or(b.SourceDatabase, "*")),
		strings.Compare(a.Source(), b.Source()),
	)
}

// Takes reports whether a good rule names a source table. A message that names
// no database is taken, as to skip it might lose its row.
func (r Rule) Takes(database, table string) bool {
	return wildcard.MatchFold(r.SourceTable, table) && (r.SourceDatabase == "" || database == "" || wildcard.MatchFold(r.SourceDatabase, database))
}

// IsPattern reports whether the rule's source has a wildcard, and so stands for shards.
func (r Rule) IsPattern() bool { return strings.Contains(r.SourceTable+r.SourceDatabase, "*") }
