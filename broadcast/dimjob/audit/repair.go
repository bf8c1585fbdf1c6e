package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc/dim"
)

// repairTime is how long the job leaves a repair's debt to the repair.
const repairTime = 5 * time.Second

// otherPipeline returns why a repair would overwrite what the job meant a dimension to hold, or nil.
func (a *Auditor) otherPipeline(router *tableprocess.Router, name string) error {
	rules := router.Dimension(name).Rules
	for _, entry := range a.ledger.View().Rules(name) {
		i := slices.IndexFunc(rules, func(rule tableprocess.Rule) bool { return rule.Source() == entry.Source() })
		switch {
		case entry.Retired:
		case entry.Step && a.config.Step == nil:
			return errors.New("a job with a Step of its own wrote it, and a repair would undo that: repair it from a program that has the same Step")
		case !entry.Step && a.config.Step != nil:
			return errors.New("a job with no Step wrote it: repair it with none")
		case entry.KeepsDeleted && !a.config.KeepDeleted:
			return errors.New("the job keeps its deleted rows, and a repair would remove them: give -keep-deleted, or set Config.KeepDeleted")
		case entry.KeepsUnnamed && !a.config.Routing.KeepUnnamedColumns:
			return errors.New("the job keeps the columns that no rule names, and a repair would clear them: " +
				"give -keep-unnamed-columns, or set Routing.KeepUnnamedColumns")
		case i < 0 || router.RuleFingerprint(rules[i]) != entry.Fingerprint:
			return fmt.Errorf("the job wrote it by another rule (%s): give the job's rules, or start the job on the new ones first", entry.Rule)
		}
	}
	return nil
}

// repair corrects keys. They are owed in the ledger meanwhile, so that the job
// finishes a repair that is killed after it has written an older row.
func (a *Auditor) repair(ctx context.Context, d *dimension, fixes []*reconcile.Fix) error {
	var owed []ledger.Entry
	d.Prepare = func(ctx context.Context, keys [][]string) (*dim.Fence, error) {
		if a.ledger.View().Identity == "" {
			if err := a.ledger.Create(ctx); err != nil {
				return nil, err
			}
		}
		debt := ledger.Recheck(d.Name, "a repair was cut short")
		debt.By, debt.Values, debt.Wait = d.Key, keys, repairTime
		owed = append(owed, debt)
		return &dim.Fence{Shares: []string{"repair"}, Pinned: true}, a.ledger.Write(ctx, ledger.Edit{Put: []ledger.Entry{debt}})
	}
	if err := d.Repair(ctx, fixes); err != nil {
		return err
	}
	return a.settle(ctx, owed)
}

// settle takes debts out of the ledger.
func (a *Auditor) settle(ctx context.Context, debts []ledger.Entry) error {
	return a.sides.Do(ctx, "write the ledger", func() error { return a.ledger.Write(ctx, ledger.Edit{Remove: debts}) })
}

// outOfReach returns the error that names the feeders whose rows could not be judged, or nil.
func (d *dimension) outOfReach() error {
	if len(d.Lacks) == 0 {
		return nil
	}
	return fmt.Errorf("no row of %s was taken for extra or deleted, as it is also fed by %s, which the source and the databases given do not reach: "+
		"give a source that reaches them all", d.Name, strings.Join(d.Lacks, ", "))
}
