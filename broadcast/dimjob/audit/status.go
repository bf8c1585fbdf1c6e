package audit

import (
	"context"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/status"
	"github.com/dimflow/dimflow/cdc"
)

// Status is what the jobs that write a store are doing. Its Problems are the things
// that need a person. String gives it as text, and it marshals as dimctl status -json prints it.
type Status = status.Status

// Status reads the store's ledger, and needs nothing but Config.Store. If the store
// is down, it returns a status that says so together with the error.
func (a *Auditor) Status(ctx context.Context) (Status, error) {
	var reports ledger.Reports
	var last error
	err := a.sides.Do(ctx, "read the ledger", func() error {
		if last = a.ledger.Load(ctx); last == nil {
			reports, last = a.ledger.Reports(ctx)
		}
		return last
	})
	switch {
	case err == nil:
		return status.Of(a.ledger.View(), reports, time.Now()), nil
	case cdc.IsRetryable(last) && ctx.Err() == nil:
		return status.Empty(time.Now(), status.StoreDown()), err
	default:
		return Status{}, err
	}
}

func (a *Auditor) reports(ctx context.Context) (reports ledger.Reports, err error) {
	err = a.sides.Do(ctx, "read the ledger", func() (err error) {
		reports, err = a.ledger.Reports(ctx)
		return err
	})
	return reports, err
}

// mended takes out of the status the dead letters that were counted before a repair began.
func (a *Auditor) mended(ctx context.Context, before ledger.Reports) error {
	return a.sides.Do(ctx, "write the ledger", func() error { return a.ledger.PutMended(ctx, before) })
}
