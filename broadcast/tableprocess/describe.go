package tableprocess

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Dimension returns a table that the rules feed, by its name in upper case, or nil.
func (r *Router) Dimension(name string) *Dimension { return r.dimensions[name] }

// Dimensions returns the tables that the rules feed, sorted by name.
func (r *Router) Dimensions() []*Dimension {
	return slices.SortedFunc(maps.Values(r.dimensions), func(a, b *Dimension) int { return strings.Compare(a.Name, b.Name) })
}

// Formula sums up the filters and expressions of a dimension's rules. It is empty if they have none.
func (d *Dimension) Formula() string { return d.formula }

// Tables is [Tables], with the columns that a * stands for.
func (r *Router) Tables() []dim.Table { return r.tables }

// Source returns text that is equal for rules that take the same source tables.
func (r Rule) Source() string {
	table := strings.ToLower(bareName(r.SourceTable))
	if database := strings.ToLower(bareName(r.SourceDatabase)); database != "" {
		return database + "." + table
	}
	return table
}

// HasStar reports whether a good rule keeps every column of its source.
func (r Rule) HasStar() bool { return slices.Contains(r.Columns, star) }

// Computes reports whether a good rule has a filter or an expression.
func (r Rule) Computes() bool { return len(r.parsed().exprs) > 0 }

// Reads reports whether a good rule's rows depend on a column of its source.
func (r Rule) Reads(column string) bool {
	return r.HasStar() || slices.Contains(r.parsed().inputs(), strings.ToUpper(column))
}

// Writes reports whether a good rule gives a column of its dimension its value.
func (r Rule) Writes(column string) bool {
	_, takes := r.parsed().takes(column)
	return takes
}

// Reveals returns the source columns whose values a good rule puts, unmasked, into a column of its dimension.
func (r Rule) Reveals(column string) []string {
	switch item, takes := r.parsed().takes(column); {
	case !takes:
		return nil
	case item.expr == nil:
		return item.inputs()
	default:
		return slices.DeleteFunc(slices.Clone(item.inputs()), func(name string) bool { return slices.Contains(item.expr.Masked, name) })
	}
}

// Lacking returns the dimension's columns that a good rule names, and a source table cannot give.
func (r Rule) Lacking(table *cdc.Table) (columns []string) {
	for _, item := range r.parsed().items {
		if missing(table, item.inputs()) != "" {
			columns = append(columns, item.name)
		}
	}
	return columns
}

// missing returns the first of some columns that a table does not have, or "".
func missing(table *cdc.Table, columns []string) string {
	if i := slices.IndexFunc(columns, func(name string) bool { return table.Index(name) < 0 }); i >= 0 {
		return columns[i]
	}
	return ""
}

// Condition returns a good rule's filter as MySQL would run it on a table. It is
// empty if there is none, or it calls a function that MySQL does not have.
func (r Rule) Condition(table *cdc.Table) string {
	if where := r.parsed().where; where != nil {
		return where.SQL(table)
	}
	return ""
}

// RuleFingerprint sums up what one of the rules stores of a row, but for the Step.
func (r *Router) RuleFingerprint(rule Rule) string {
	return fingerprint([]Rule{rule}, r.routing.HashKey)
}

// KeepsVerbatim reports whether a rule stores these source columns as they are,
// so that their values find the same rows in the store and in MySQL.
func (r *Router) KeepsVerbatim(rule Rule, columns []string) bool {
	s, d := rule.parsed(), r.dimensions[rule.SinkTable]
	return len(columns) > 0 && !slices.ContainsFunc(columns, func(name string) bool {
		name = strings.ToUpper(name)
		item, _ := s.takes(name)
		return item.source != name || d.RowLayout.Index(name) < 0 || r.step != nil && !slices.Contains(rule.Key, name)
	})
}

// HasPrimaryKey reports whether a rule's key is made of all of a source table's
// primary key, so that a stored row should come from only one of its rows.
func (r Rule) HasPrimaryKey(table *cdc.Table) bool {
	return holdsPrimaryKey(r.parsed().inputsOf(r.Key), table)
}

func holdsPrimaryKey(columns []string, table *cdc.Table) bool {
	return len(table.Key) > 0 &&
		!slices.ContainsFunc(table.Key, func(i int) bool { return !slices.Contains(columns, strings.ToUpper(table.Columns[i].Name)) })
}

// TellsApart reports whether a rule's key keeps the rows of shards apart, whose
// databases or whose tables' names differ.
func (r Rule) TellsApart(databases, tables bool) bool {
	s := r.parsed()
	for _, name := range r.Key {
		if item, _ := s.item(name); item.expr != nil {
			databases, tables = databases && !item.expr.NamesDatabase, tables && !item.expr.NamesTable
		}
	}
	return !databases && !tables
}

// Rules returns the rules that apply to a source table. They must not be modified.
func (r *Router) Rules(database, table string) []Rule {
	if s := r.match(database, table); s != nil {
		return s.rules
	}
	return nil
}

// Feeders returns those of tables that a rule takes.
func (r *Router) Feeders(rule Rule, tables []*cdc.Table) (feeders []*cdc.Table) {
	source := rule.Source()
	isRule := func(other Rule) bool { return other.SinkTable == rule.SinkTable && other.Source() == source }
	for _, t := range tables {
		if s := r.match(t.Database, t.Name); s != nil && slices.ContainsFunc(s.rules, isRule) {
			feeders = append(feeders, t)
		}
	}
	return feeders
}

// Check returns the rules by which no row of a source table could be stored.
func (r *Router) Check(table *cdc.Table) (bad []*RuleError) {
	for _, rule := range r.Rules(table.Database, table.Name) {
		if err := rule.checkAgainst(table); err != nil {
			bad = append(bad, &RuleError{Rule: rule, Err: err})
		}
	}
	return bad
}

func (r Rule) checkAgainst(table *cdc.Table) error {
	s := r.parsed()
	if name := missing(table, s.inputsOf(r.Key)); name != "" {
		return fmt.Errorf("%s has no column %s, which is in the key: correct sink_pk", table, name)
	}
	for _, e := range s.exprs {
		if name := missing(table, e.Columns); name != "" {
			return fmt.Errorf("%s has no column %s: correct %.60q", table, name, e.Text)
		}
	}
	return nil
}

// Fingerprint sums up what the rules keep of a source table, and is "" if that
// is nothing. It is a [cdc.Selection.Snapshot].
func (r *Router) Fingerprint(database, table string) string {
	if s := r.match(database, table); s != nil {
		return s.fingerprint
	}
	return ""
}

// fingerprint is kept in checkpoints, so a change to its form would backfill
// every table again. What rules gain must count only where a rule uses it.
func fingerprint(rules []Rule, hashKey string) string {
	var parts []string
	for _, rule := range rules {
		part := fmt.Sprintf("%q %q %q", rule.SinkTable, rule.Key, slices.Sorted(slices.Values(rule.Columns)))
		if s := rule.parsed(); s.star || len(s.exprs) > 0 {
			part += fmt.Sprintf(" where %q", rule.Where)
			if s.hashes() {
				// This tells no more of the key than any stored hash does.
				mac := hmac.New(sha256.New, []byte(hashKey))
				mac.Write([]byte(part))
				part = string(mac.Sum(nil))
			}
		}
		parts = append(parts, part)
	}
	slices.Sort(parts)
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(sum[:8])
}
