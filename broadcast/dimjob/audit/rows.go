package audit

import (
	"context"
	"fmt"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// checkStore seeks each stored row in MySQL, for the extra and the different.
func (v *verification) checkStore(ctx context.Context, d *dimension) error {
	for after := []string(nil); ; {
		states, err := d.StoredPage(ctx, after, v.page)
		if err == nil {
			v.stats.update(func(s *Stats) { s.Rows += int64(len(states)) })
			err = v.suspectRows(ctx, d, states, len(states))
		}
		if err != nil || len(states) < v.page {
			return err
		}
		after = states[len(states)-1].Key
	}
}

// checkSources seeks each of MySQL's rows in the store, for the missing.
func (v *verification) checkSources(ctx context.Context, d *dimension) error {
	return d.WalkSources(ctx, v.page, func(page reconcile.SourcePage) error {
		for _, row := range page.Keyless {
			if err := v.foundKeyless(d, page.Feeder, row); err != nil {
				return err
			}
		}
		v.stats.update(func(s *Stats) { s.SourceRows += int64(page.Rows) })
		return v.suspectRows(ctx, d, page.Absent, page.Rows)
	})
}

// foundKeyless reports at once: no lag explains the row, and no key finds it again.
func (v *verification) foundKeyless(d *dimension, feeder *cdc.Table, row cdc.Row) error {
	f := d.finding(Missing, nil, fmt.Sprintf("a row of %s has NULL in a key column: give it a value, or correct sink_pk", feeder))
	for _, name := range d.Key {
		if value := dim.Text(row.Get(name)); value.Kind() == cdc.KindText {
			f.Key[name] = value.String()
		}
	}
	if v.repairs {
		f.RepairError = "a row with no key cannot be stored"
	}
	return v.found(f)
}

func (v *verification) suspectRows(ctx context.Context, d *dimension, states []reconcile.State, read int) error {
	var suspects []suspect
	for i := range states {
		if s := &states[i]; !d.Agrees(s) || s.Duplicate {
			suspects = append(suspects, suspect{key: cloneKey(s.Key), seen: v.fingerprint(s)})
		}
	}
	return v.endPage(ctx, round{dimension: d, suspects: suspects, reread: v.recheckRows}, read)
}

func (v *verification) fingerprint(s *reconcile.State) uint64 {
	return fingerprint(v.seed, append([]cdc.Row{s.Stored}, s.Sources...)...)
}

func (v *verification) recheckRows(ctx context.Context, d *dimension, suspects []suspect) (left []suspect, err error) {
	keys := make([][]string, len(suspects))
	for i := range suspects {
		keys[i] = suspects[i].key
	}
	states, err := d.Read(ctx, keys)
	if err != nil {
		return nil, err
	}
	var findings []Finding
	var fixes []*reconcile.Fix
	for i, suspect := range suspects {
		switch s := &states[i]; {
		case d.Agrees(s) && !s.Duplicate:
		case !suspect.confirmedBy(v.fingerprint(s)):
			left = append(left, suspect)
		case !d.Agrees(s):
			findings, fixes = append(findings, d.explain(s)), append(fixes, &reconcile.Fix{Key: suspect.key})
			if !s.Duplicate {
				break
			}
			fallthrough
		default:
			if err := v.found(d.finding(Duplicate, s.Key, reconcile.DuplicateKeys)); err != nil {
				return nil, err
			}
		}
	}
	return left, v.foundRows(ctx, d, findings, fixes)
}

func (v *verification) foundRows(ctx context.Context, d *dimension, findings []Finding, fixes []*reconcile.Fix) (repairErr error) {
	if v.repairs {
		repairErr = v.repair(ctx, d, fixes)
	}
	for i, f := range findings {
		if fixes[i].Err != nil {
			f.RepairError, d.inDoubt = fixes[i].Err.Error(), true
		} else {
			f.Repaired = v.repairs
		}
		if err := v.found(f); err != nil {
			return err
		}
	}
	return repairErr
}
