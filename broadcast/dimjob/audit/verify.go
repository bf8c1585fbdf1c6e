package audit

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
)

// Verify compares MySQL with the store, and the store with the cache, and calls
// report with each finding until that returns an error. It changes nothing.
// Tables are named by source_table or sink_table, and none means all.
//
// A difference is reported only if it stays just as it is through five more
// looks over [Config.Grace], so the job's lag and a row that keeps changing are
// no faults. After an outage a finding may be reported twice.
//
// Findings are not errors. A table that cannot be judged, for a bad rule or a
// source table that MySQL lacks, is one, returned after the others are done.
func (a *Auditor) Verify(ctx context.Context, tables []string, report func(Finding) error) error {
	return (&verification{Auditor: a, report: report}).run(ctx, tables)
}

// Repair is [Auditor.Verify], but corrects each finding before it reports it.
// It creates the tables and columns that this needs, and pays the work that the
// ledger held for them. It refuses a table that the job wrote by other rules or another Step.
func (a *Auditor) Repair(ctx context.Context, tables []string, report func(Finding) error) error {
	return (&verification{Auditor: a, report: report, repairs: true}).run(ctx, tables)
}

// verification is one call of Verify or Repair.
type verification struct {
	*Auditor
	report  func(Finding) error
	repairs bool

	seed     maphash.Seed
	rounds   []round // by their due times
	suspects int     // in those rounds
}

func (v *verification) run(ctx context.Context, tables []string) error {
	all, err := v.dimensions(ctx, tables, v.repairs)
	if err != nil {
		return err
	}
	var before ledger.Reports
	if v.repairs && len(tables) == 0 {
		if before, err = v.reports(ctx); err != nil {
			return err
		}
	}
	var fit []*dimension
	var skipped []error
	verb := map[bool]string{false: "verify", true: "repair"}[v.repairs]
	for _, d := range all {
		if d.unfit != nil {
			skipped = append(skipped, fmt.Errorf("cannot %s %s: %w", verb, d.name, d.unfit))
		} else {
			fit = append(fit, d)
		}
	}
	v.seed = maphash.MakeSeed()
	defer func() {
		v.countSuspects(-v.suspects)
		v.reading("")
	}()
	err = v.check(ctx, fit)
	for i := 0; i < len(fit) && err == nil; i++ {
		var faults []error
		faults, err = v.conclude(ctx, fit[i])
		skipped = append(skipped, faults...)
	}
	if err == nil && len(skipped) == 0 && !slices.ContainsFunc(fit, func(d *dimension) bool { return d.inDoubt }) {
		err = v.mended(ctx, before)
	}
	return errors.Join(append(skipped, err)...)
}

// conclude returns what could not be judged of a dimension. If that is nothing, a repair has paid its debts.
func (v *verification) conclude(ctx context.Context, d *dimension) (faults []error, err error) {
	bad, err := d.GoneColumns(ctx, v.page, func(rows int) error { return v.pace(ctx, rows) })
	for _, b := range bad {
		faults = append(faults, b)
	}
	if lacking := d.outOfReach(); lacking != nil {
		faults = append(faults, lacking)
	}
	if err != nil || len(faults) > 0 || !v.repairs || d.inDoubt {
		return faults, err
	}
	return nil, v.settle(ctx, d.owed)
}

func (v *verification) check(ctx context.Context, dimensions []*dimension) error {
	if err := v.pass(ctx, dimensions, v.checkStore, v.checkSources); err != nil {
		return err
	}
	// A repaired row can leave entries stale that no invalidation knows of.
	if v.repairs {
		if err := v.recheck(ctx, 0); err != nil {
			return err
		}
	}
	if v.config.Cache != nil {
		if err := v.pass(ctx, dimensions, v.checkCache); err != nil {
			return err
		}
	}
	return v.recheck(ctx, 0)
}

func (v *verification) pass(ctx context.Context, dimensions []*dimension, checks ...func(context.Context, *dimension) error) error {
	defer v.reading("")
	for _, d := range dimensions {
		v.reading(d.Name)
		for _, check := range checks {
			if err := check(ctx, d); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v *verification) reading(table string) { v.stats.update(func(s *Stats) { s.Table = table }) }

func (v *verification) found(f Finding) error {
	v.stats.update(func(s *Stats) { s.count(f) })
	return v.report(f)
}
