package tableprocess

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
)

// Dimension returns a table that the rules feed, by its name in upper case, or nil.
func (r *Router) Dimension(name string) *Dimension { return r.dimensions[name] }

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
