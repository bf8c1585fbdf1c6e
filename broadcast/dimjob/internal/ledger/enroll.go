package ledger

import (
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Enroll returns the entries that must be written before rows of these source tables are.
func (r *Reach) Enroll(v *View, router *tableprocess.Router, sources []*cdc.Table) (entries []Entry) {
	added := map[string][]Feeder{}
	for _, source := range sources {
		for _, rule := range router.Rules(source.Database, source.Name) {
			f := FeederOf(rule, source)
			if f.Job = r.Job; !slices.Contains(added[f.Dimension], f) {
				added[f.Dimension] = append(added[f.Dimension], f)
			}
		}
	}
	for dimension, candidates := range added {
		entries = append(entries, r.enroll(v, router, dimension, candidates)...)
	}
	return entries
}

func (r *Reach) enroll(v *View, router *tableprocess.Router, dimension string, candidates []Feeder) (entries []Entry) {
	known := v.Feeders(dimension)
	fresh := slices.DeleteFunc(slices.Clone(candidates), func(f Feeder) bool {
		return slices.ContainsFunc(known, func(k Feeder) bool { return k.id() == f.id() && k.Rule == f.Rule })
	})
	feeders := slices.Concat(known, fresh)
	tracked := IsTracked(known) || len(feeders) > 1 && len(r.Lacks(router, feeders)) > 0
	if len(fresh) == 0 && tracked && !IsTracked(known) {
		known[0].Tracked = true
		return []Entry{known[0]}
	}
	for _, f := range fresh {
		adopted := v.IsAdopted(dimension)
		f.Tracked, f.Unlisted = tracked, !tracked || adopted
		entries = append(entries, f)
		// An open debt covers the feeder, unless a check of the others may be about to pay it.
		covered := (len(known) == 0 || r.Table(f.Database, f.Table) == nil) &&
			slices.ContainsFunc(v.Debts(dimension), func(d Debt) bool { return d.Fill && d.IsWhole() && d.Concerns(f) })
		// A topic brings only the rows that change. A source that is direct takes a snapshot.
		// Of a dimension from before the ledger, the first feeders are old, and a later one may only have been quiet.
		if !r.Direct && !covered && (!adopted || len(known) > 0 && r.Table(f.Database, f.Table) != nil) {
			cause := f.Name() + " feeds it now"
			entries = append(entries, Owe(Debt{Dimension: dimension, Feeder: f.Name(), Cause: cause, Fill: true, Prune: !adopted, IfMissing: adopted, Initial: true}))
		}
	}
	return entries
}

// ForUnlogged returns the entries that a [cdc.OpUnlogged] change calls for.
func ForUnlogged(v *View, router *tableprocess.Router, c *cdc.Change) (debts []Debt, marks []Entry) {
	for _, rule := range router.Rules(c.Table.Database, c.Table.Name) {
		if len(c.Unlogged.Columns) > 0 && !slices.ContainsFunc(c.Unlogged.Columns, rule.Reads) {
			continue
		}
		d := Recheck(rule.SinkTable, c.Unlogged.Cause)
		d.Feeder, d.Through = c.Table.String(), c.Time
		if values, exact := tuples(c.Unlogged.Values); exact && len(values) > 0 && router.KeepsVerbatim(rule, c.Unlogged.By) {
			d.By, d.Values = c.Unlogged.By, values
		}
		debts = append(debts, d)
		marks = append(marks, Mark(v, rule.SinkTable, c.Time)...)
	}
	return debts, marks
}

// Mark returns the entry, if one is needed, that says a dimension had an unlogged change at a time.
func Mark(v *View, dimension string, at time.Time) []Entry {
	if last, _ := Get(v, Unlogged{Dimension: dimension}); !at.After(last.At) {
		return nil
	}
	return []Entry{Unlogged{Dimension: dimension, At: at}}
}

// tuples is exact only for integers: MySQL matches a foreign key's text by its collation, and a store by bytes.
func tuples(values [][]cdc.Value) (texts [][]string, exact bool) {
	for _, tuple := range values {
		text := make([]string, len(tuple))
		for i, v := range tuple {
			if text[i] = strings.Clone(dim.Text(v).String()); v.Kind() != cdc.KindInt {
				return nil, false
			}
		}
		texts = append(texts, text)
	}
	return texts, true
}
