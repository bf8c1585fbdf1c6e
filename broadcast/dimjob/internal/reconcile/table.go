package reconcile

import (
	"context"
	"fmt"
	"slices"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

// Table is one dimension with the source tables that feed it. One goroutine uses it.
type Table struct {
	*tableprocess.Dimension

	// Unmatched are the rules that take no table in reach.
	Unmatched []tableprocess.Rule

	// Lacks names the recorded feeders that are out of reach. Their rows would pass
	// for extra, so a row that may be theirs is spared: with SpareAll, any row.
	Lacks    []string
	SpareAll bool

	// Undecided says that a row was spared, and may yet be extra.
	Undecided bool

	// Prepare is called by Repair, which needs it, between each read of the store
	// and that of MySQL. It returns a new pinned fence.
	Prepare func(ctx context.Context, keys [][]string) (*dim.Fence, error)

	sides    *Sides
	router   *tableprocess.Router
	feeders  []*cdc.Table
	seeker   *seeker // in feeders
	others   *seeker // in the tables that may have fed it before there was a ledger
	recorded []ledger.Feeder
	owners   *ledger.Owners // nil unless they are kept
	gone     []string       // columns that a feeder lacks
	exists   bool
	defined  bool // the store has all the rules' columns
}

// Table returns a dimension of router, which the store has as stored. It fails
// if no row of a feeder could be found by its key.
func (s *Sides) Table(router *tableprocess.Router, name string, stored dim.Table, v *ledger.View, reach *ledger.Reach) (*Table, error) {
	t := &Table{Dimension: router.Dimension(name), sides: s, router: router, recorded: v.Feeders(name), exists: stored.Name != ""}
	t.defined = !slices.ContainsFunc(t.Columns, func(column string) bool { return !slices.Contains(stored.Columns, column) })
	t.Lacks = reach.Lacks(router, t.recorded)
	if ledger.IsTracked(t.recorded) {
		t.owners = ledger.NewOwners(s.Store)
	}
	adopted := v.IsAdopted(name)
	var others []*cdc.Table
	for _, rule := range t.Rules {
		feeders := router.Feeders(rule, reach.Tables)
		if len(feeders) == 0 {
			t.Unmatched, t.SpareAll = append(t.Unmatched, rule), t.SpareAll || adopted
		}
		for _, feeder := range feeders {
			for _, bad := range router.Check(feeder) {
				if bad.Rule.SinkTable == name {
					return nil, bad
				}
			}
			t.gone = append(t.gone, rule.Lacking(feeder)...)
		}
		if t.feeders = append(t.feeders, feeders...); adopted {
			others = append(others, router.Feeders(rule, reach.Others)...)
		}
	}
	others = slices.DeleteFunc(others, func(other *cdc.Table) bool { return len(router.Check(other)) > 0 })
	t.seeker = &seeker{sides: s, router: router, dimension: t.Dimension, tables: t.feeders}
	t.others = &seeker{sides: s, router: router, dimension: t.Dimension, tables: others}
	return t, nil
}

// Feeders returns the source tables in reach.
func (t *Table) Feeders() []*cdc.Table { return t.feeders }

// spare marks the stored rows that no feeder in reach has, and another may.
func (t *Table) spare(ctx context.Context, states []State) error {
	if !t.SpareAll && len(t.Lacks)+len(t.others.tables) == 0 {
		return nil
	}
	var extra []*State
	var keys [][]string
	var ids []string
	for i := range states {
		if s := &states[i]; len(s.Sources) == 0 && !s.Stored.IsZero() && !t.Retains(s) {
			extra, keys, ids = append(extra, s), append(keys, s.Key), append(ids, ledger.RowID(t.Name, s.Key))
		}
	}
	if len(extra) == 0 {
		return nil
	}
	var owners map[string]string
	err := t.sides.Do(ctx, "read the rows' owners", func() (err error) {
		if t.owners != nil {
			owners, err = t.owners.Find(ctx, ids)
		}
		return err
	})
	elsewhere := map[string]bool{}
	var found [][]sourceRow
	if err == nil {
		found, err = t.others.find(ctx, keys)
	}
	for _, row := range slices.Concat(found...) {
		_, passes := t.router.KeyOf(t.Dimension, row.Row, &t.others.rows)
		elsewhere[row.id] = elsewhere[row.id] || passes
	}
	isLacking := func(name string) bool { return slices.Contains(t.Lacks, name) }
	for i, s := range extra {
		suspects := ledger.Suspects(t.recorded, owners[ids[i]])
		s.spared = t.SpareAll || elsewhere[rowkey.Of(s.Key)] || slices.ContainsFunc(suspects, isLacking)
		theirs := len(suspects) > 0 && len(slices.DeleteFunc(suspects, isLacking)) == 0
		t.Undecided = t.Undecided || s.spared && !theirs
	}
	return err
}

// GoneColumns returns the rules that keep a column which still holds values, and
// which none of their tables has any more. It calls pace after each page.
func (t *Table) GoneColumns(ctx context.Context, limit int, pace func(rows int) error) (bad []*tableprocess.RuleError, err error) {
	for _, rule := range t.Rules {
		feeders := t.router.Feeders(rule, t.feeders)
		if len(feeders) == 0 {
			continue
		}
		lacking := rule.Lacking(feeders[0])
		for _, feeder := range feeders[1:] {
			lacking = slices.DeleteFunc(lacking, func(name string) bool { return !slices.Contains(rule.Lacking(feeder), name) })
		}
		held, err := t.firstHeld(ctx, lacking, limit, pace)
		if err != nil {
			return nil, err
		} else if held != "" {
			bad = append(bad, &tableprocess.RuleError{Rule: rule, Err: fmt.Errorf(
				"%s no longer has the column %s, so its stored values are left as they were: correct sink_columns", feeders[0], held)})
		}
	}
	return bad, nil
}

// firstHeld returns one of columns that has a stored value which nothing supplies, not even the Step.
func (t *Table) firstHeld(ctx context.Context, columns []string, limit int, pace func(int) error) (string, error) {
	for after := []string(nil); len(columns) > 0; {
		states, err := t.StoredPage(ctx, after, limit)
		if err == nil {
			err = pace(len(states))
		}
		for i := 0; i < len(states) && err == nil; i++ {
			for _, name := range columns {
				supplied := slices.ContainsFunc(states[i].Sources, func(row cdc.Row) bool { return !row.Get(name).IsAbsent() })
				if len(states[i].Sources) > 0 && !supplied && states[i].Stored.Get(name).Kind() > cdc.KindNull {
					return name, nil
				}
			}
		}
		if err != nil || len(states) < limit {
			return "", err
		}
		after = states[len(states)-1].Key
	}
	return "", nil
}
