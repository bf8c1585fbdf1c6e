package tableprocess

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
)

// Dimension returns a table that the rules feed, by its name in upper case, or nil.
func (r *Router) Dimension(name string) *Dimension { return r.dimensions[name] }

// Dimensions returns the tables that the rules feed, sorted by name.
func (r *Router) Dimensions() []*Dimension {
	return slices.SortedFunc(maps.Values(r.dimensions), func(a, b *Dimension) int { return strings.Compare(a.Name, b.Name) })
}

// Source returns text that is equal for rules that take the same source tables.
func (r Rule) Source() string { return r.SourceTable }

// Reads reports whether a good rule's rows depend on a column of its source.
func (r Rule) Reads(column string) bool { return slices.Contains(r.Columns, strings.ToUpper(column)) }

// Lacking returns the columns that a good rule reads, and a source table does not have.
func (r Rule) Lacking(table *cdc.Table) []string {
	return slices.DeleteFunc(slices.Clone(r.Columns), func(name string) bool { return table.Index(name) >= 0 })
}

// RuleFingerprint sums up what one of the rules stores of a row, but for the Step.
func (r *Router) RuleFingerprint(rule Rule) string { return fingerprint([]Rule{rule}) }

// KeepsVerbatim reports whether a rule stores these source columns as they are,
// so that their values find the same rows in the store and in MySQL.
func (r *Router) KeepsVerbatim(rule Rule, columns []string) bool {
	return len(columns) > 0 && !slices.ContainsFunc(columns, func(name string) bool {
		return !rule.Reads(name) || r.step != nil && !slices.Contains(rule.Key, strings.ToUpper(name))
	})
}

// HasPrimaryKey reports whether a rule's key holds a source table's primary key,
// so that a stored row can come from only one of its rows.
func (r Rule) HasPrimaryKey(table *cdc.Table) bool {
	return len(table.Key) > 0 &&
		!slices.ContainsFunc(table.Key, func(i int) bool { return !slices.Contains(r.Key, strings.ToUpper(table.Columns[i].Name)) })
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
	for _, t := range tables {
		if s := r.match(t.Database, t.Name); s != nil && s == r.sources[rule.SourceTable] {
			feeders = append(feeders, t)
		}
	}
	return feeders
}

// Check returns the rules by which no row of a source table could be stored.
func (r *Router) Check(table *cdc.Table) (bad []*RuleError) {
	for _, rule := range r.Rules(table.Database, table.Name) {
		if i := slices.IndexFunc(rule.Key, func(name string) bool { return table.Index(name) < 0 }); i >= 0 {
			bad = append(bad, &RuleError{Rule: rule, Err: fmt.Errorf("%s has no column %s, which is in the key: correct sink_pk", table, rule.Key[i])})
		}
	}
	return bad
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
func fingerprint(rules []Rule) string {
	var parts []string
	for _, rule := range rules {
		parts = append(parts, fmt.Sprintf("%q %q %q", rule.SinkTable, rule.Key, slices.Sorted(slices.Values(rule.Columns))))
	}
	slices.Sort(parts)
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(sum[:8])
}
