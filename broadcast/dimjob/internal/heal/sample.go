package heal

import (
	"context"
	"errors"
	"slices"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/cdc"
)

// withoutNeedless removes the debts that are only for a feeder whose rows are missing, if a sample finds them stored.
func (t *term) withoutNeedless(ctx context.Context, table *reconcile.Table, debts []ledger.Debt) (needed []ledger.Debt, err error) {
	var needless ledger.Edit
	for _, d := range debts {
		missing := true
		if i := slices.IndexFunc(table.Feeders(), func(f *cdc.Table) bool { return f.String() == d.Feeder }); d.IfMissing && i >= 0 {
			if missing, err = t.lacksFirstRows(ctx, table, table.Feeders()[i]); err != nil {
				return nil, err
			}
		}
		if missing {
			needed = append(needed, d)
		} else {
			needless.Remove = append(needless.Remove, d)
		}
	}
	return needed, t.write(ctx, needless)
}

var errSampled = errors.New("the sample is complete")

// lacksFirstRows samples a feeder's lowest keys, which are the least likely to have come by the stream.
func (t *term) lacksFirstRows(ctx context.Context, table *reconcile.Table, feeder *cdc.Table) (missing bool, err error) {
	sought := 0
	err = table.WalkSource(ctx, feeder, t.page, func(page reconcile.SourcePage) error {
		if missing, sought = len(page.Absent) > 0, sought+page.Sought; missing || sought >= t.page {
			return errSampled
		}
		return t.pace(ctx, page.Rows)
	})
	if errors.Is(err, errSampled) {
		err = nil
	}
	return missing, err
}
