package dimjob

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// maxDoubted is the most keys in one debt. Past it, the whole table is owed.
const maxDoubted = 10_000

const (
	causeSharedKey  = "a row was deleted, and another may have its key"
	causeNewKey     = "a row was given a new key, which the stream does not order with its other changes"
	causeUnreadable = "a record could not be read"
	causeLate       = "a change came that is older than DDL, a TRUNCATE or a cascade"
	causeCompleted  = "an update lacked columns, and the upstream that gave them may have been behind"
)

// newDebts collects the work that the changes since the last flush call for. It
// goes into the ledger before they are committed, and a replay finds it again.
type newDebts struct {
	open    map[string]ledger.Debt // new or changed, by ID
	paid    map[string]ledger.Debt
	marks   []ledger.Entry
	doubted map[doubt]*ledger.Debt
}

type doubt struct {
	feed  *feed
	cause string
}

func (n *newDebts) reset() {
	if n.open == nil || len(n.open)+len(n.paid)+len(n.marks)+len(n.doubted) > 0 {
		*n = newDebts{open: map[string]ledger.Debt{}, paid: map[string]ledger.Debt{}, doubted: map[doubt]*ledger.Debt{}}
	}
}

func (n *newDebts) owe(d ledger.Debt) { n.open[d.ID] = d }

// of returns a dimension's debts, as they will be after the flush.
func (n *newDebts) of(v *ledger.View, dimension string) []ledger.Debt {
	debts := slices.DeleteFunc(v.Debts(dimension), func(d ledger.Debt) bool { return n.open[d.ID].ID != "" || n.paid[d.ID].ID != "" })
	for _, d := range n.open {
		if d.Dimension == dimension {
			debts = append(debts, d)
		}
	}
	return debts
}

// inspect doubts the keys for which a routed change may not be the last word.
func (n *newDebts) inspect(v *ledger.View, claim *cdc.Claim, keepDeleted bool, f *feed, c *cdc.Change) {
	if !claim.Direct && f.isLate(v, c.Time) {
		n.doubt(f, causeLate, c.Time, c.Before, c.After)
	}
	if f.completed {
		n.doubt(f, causeCompleted, c.Time, c.Before, c.After)
	}
	if c.Before.IsZero() {
		return
	}
	unordered, moved := claim.Total > 1, c.Op != cdc.OpDelete
	switch {
	case moved && !claim.Direct && (unordered && !keepDeleted || f.healable && c.After.IsPartial()):
		n.doubt(f, causeNewKey, c.Time, c.Before, c.After)
	case keepDeleted:
	case f.sharesKey && (f.healable || unordered), !f.apart && (f.healable || !f.tracked):
		n.doubt(f, causeSharedKey, c.Time, c.Before)
	}
}

func (n *newDebts) doubt(f *feed, cause string, at time.Time, rows ...cdc.Row) {
	d := n.doubted[doubt{f, cause}]
	if d == nil {
		debt := ledger.Recheck(f.Dimension, cause)
		debt.Feeder, d = f.name, &debt
		n.doubted[doubt{f, cause}] = d
	}
	if at.After(d.Through) {
		d.Through = at
	}
	for _, row := range rows {
		if !row.IsZero() && f.healable && len(d.Values) <= maxDoubted {
			key := dim.Key(row)
			for i := range key {
				key[i] = strings.Clone(key[i])
			}
			d.Values = append(d.Values, key)
		}
	}
}

// unreadable owes every dimension a check, as a record that cannot be read may have been any row's.
func (n *newDebts) unreadable(v *ledger.View, set *ruleSet, hasPassed func(ledger.Debt) bool) {
	covered := map[string]bool{}
	for _, d := range slices.AppendSeq(v.Debts(""), maps.Values(n.open)) {
		covered[d.Dimension] = covered[d.Dimension] || d.Cause == causeUnreadable && !hasPassed(d)
	}
	for name := range set.tables {
		if !covered[name] {
			d := ledger.Recheck(name, causeUnreadable)
			d.Wait, d.Through = time.Minute, time.Now() // One check then serves a minute of such records.
			n.owe(d)
		}
	}
}

// edit returns what to write to the ledger, once the rows are durable.
func (n *newDebts) edit(v *ledger.View, hasPassed func(ledger.Debt) bool) ledger.Edit {
	for about, d := range n.doubted {
		f := about.feed
		// A check that cannot have begun will see these rows, and with no upstream one debt says it all.
		if slices.ContainsFunc(n.of(v, f.Dimension), func(open ledger.Debt) bool {
			return open.IsWhole() && open.Prune && open.Concerns(f.Feeder) && len(open.Checked) == 0 &&
				(about.cause == causeLate && !hasPassed(open) || !f.healable && !open.Initial)
		}) {
			continue
		}
		if len(d.Values) == 0 || len(d.Values) > maxDoubted {
			d.Values = nil
		} else {
			d.By, d.Through = f.dimension.Key, time.Time{}
		}
		n.owe(*d)
	}
	edit := ledger.Edit{Put: n.marks}
	for _, d := range n.open {
		edit.Put = append(edit.Put, d)
	}
	for _, d := range n.paid {
		edit.Remove = append(edit.Remove, d)
	}
	return edit
}

// snapshotStarted notes that a feeder's snapshot has begun, and reports whether
// it is the first since its dimension was born.
func (n *newDebts) snapshotStarted(v *ledger.View, f *feed) (first bool) {
	for _, d := range n.of(v, f.Dimension) {
		if d.Fill && d.IsWhole() && d.Concerns(f.Feeder) && !slices.Contains(d.Started, f.name) {
			d.Started, first = append(slices.Clip(d.Started), f.name), first || d.Born
			n.owe(d)
		}
	}
	return first
}

// snapshotEnded pays with a feeder's snapshot the debts that it began after or, with all, every one.
func (n *newDebts) snapshotEnded(v *ledger.View, f *feed, all bool) {
	for _, d := range n.of(v, f.Dimension) {
		if !d.Fill || !d.IsWhole() || !d.Concerns(f.Feeder) || !all && !slices.Contains(d.Started, f.name) || slices.Contains(d.Filled, f.name) {
			continue
		}
		d.Filled = append(slices.Clip(d.Filled), f.name)
		if n.owe(d); len(d.Awaits(f.feeders)) == 0 {
			delete(n.open, d.ID)
			n.paid[d.ID] = d
		}
	}
}
