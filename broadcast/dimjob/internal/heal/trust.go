package heal

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/internal/util/pause"
)

// patience is how long an upstream may be behind before that is said, and before a job that is ending gives up.
const patience = 5 * time.Second

const relistInterval = patience / 2

var errDistrusted = errors.New("the upstream does not have the stream's newest row")

// trust tells the stream's own database from a stale copy or a lagging replica.
// MySQL applies changes in order, so one that has the newest has all the others.
type trust struct {
	*term
	confirmed bool
	tables    map[string]*reconcile.Table
}

func (t *trust) once(ctx context.Context) error {
	if t.confirmed {
		return nil
	}
	return t.confirm(ctx)
}

// confirm waits until the upstream has all that the stream had written when it was called.
func (t *trust) confirm(ctx context.Context) error {
	warned, listedAt := false, time.Now()
	for began := time.Now(); !t.claim.Direct; {
		missing, err := t.missing(ctx)
		if err != nil {
			return err
		} else if missing == "" {
			break
		}
		if time.Since(began) > patience && !warned {
			warned = true
			t.update(func(s *Status) { s.Distrusted = true })
			t.Logger.Warn("healing waits, as the upstream does not have the newest row that the stream brought: "+
				"it is behind, a stale copy or another database, or the stream has stopped", "table", missing)
		}
		if warned && t.finishing() {
			return errDistrusted
		}
		if err := pause.For(ctx, tick); err != nil {
			return err
		}
		// The row may be of a table that is newer than those that it was sought in.
		if time.Since(listedAt) > relistInterval {
			if _, err := t.reach(ctx, true); err != nil {
				return err
			}
			t.tables, listedAt = nil, time.Now()
		}
	}
	t.confirmed = true
	t.update(func(s *Status) { s.Distrusted = false })
	return nil
}

// missing returns the dimension of the newest witness, if the upstream lacks it.
// Times count in seconds, so each part that wrote in the newest second has a say.
func (t *trust) missing(ctx context.Context) (string, error) {
	v := t.Ledger.View()
	var newest *ledger.Witness
	heard := map[int32]bool{}
	for _, w := range t.Tracker.Witnesses(v) {
		if newest != nil && !w.Time.Equal(newest.Time) {
			break
		}
		if heard[w.Part] || isOvertaken(v, w) {
			continue
		}
		found, counts, err := t.seek(ctx, w)
		if err != nil || counts && !found {
			return w.Dimension, err
		} else if counts {
			newest, heard[w.Part] = &w, true
		}
	}
	return "", nil
}

// isOvertaken reports whether a witness is known to differ for a cause that is no fault of the upstream's.
func isOvertaken(v *ledger.View, w ledger.Witness) bool {
	if last, marked := ledger.Get(v, ledger.Unlogged{Dimension: w.Dimension}); marked && !w.Time.After(last.At) {
		return true
	}
	return slices.ContainsFunc(v.Debts(w.Dimension), func(d ledger.Debt) bool {
		return !d.Through.IsZero() && !w.Time.After(d.Through) ||
			slices.ContainsFunc(d.Values, func(key []string) bool { return slices.Equal(key, w.Key) })
	})
}

// seek compares a witness's row on both sides. It does not count if the store no longer has it.
func (t *trust) seek(ctx context.Context, w ledger.Witness) (found, counts bool, err error) {
	table, err := t.tableOf(ctx, w.Dimension)
	if err != nil || table == nil || len(table.Feeders()) == 0 || len(w.Key) != len(table.Key) || w.Formula != table.Formula() {
		return false, false, err
	}
	states, err := table.Read(ctx, [][]string{w.Key})
	if err != nil || states[0].Stored.IsZero() {
		return false, false, err
	}
	s := &states[0]
	if !s.InSource() {
		return false, !table.Agrees(s), nil // The job may keep deleted rows, or its feeder be out of reach.
	}
	differs := len(s.Sources) > 0 && w.Version == t.Version && slices.ContainsFunc(table.Differences(s), func(column int) bool {
		name := table.RowLayout.Columns[column].Name
		return slices.Contains(w.Columns, name) && !s.Stored.Get(name).IsNull() &&
			slices.ContainsFunc(table.Rules, func(rule tableprocess.Rule) bool { return rule.Writes(name) })
	})
	return !differs, true, nil
}

func (t *trust) tableOf(ctx context.Context, name string) (*reconcile.Table, error) {
	if table := t.tables[name]; table != nil {
		return table, nil
	}
	reach, _ := t.reach(ctx, false)
	table, err := t.open(ctx, t.Router(), name, reach)
	if _, bad := errors.AsType[*tableprocess.RuleError](err); bad {
		return nil, nil
	}
	if t.tables == nil {
		t.tables = map[string]*reconcile.Table{}
	}
	t.tables[name] = table
	return table, err
}
