package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/examples/internal/cli"
)

func status(p *program) func(context.Context) error {
	p.app.StoreFlags()
	// A store that is down is the answer here, so it is not waited for as long.
	p.app.SetDefault("retry-limit", 3*time.Second)
	p.app.SetDefault("store-timeout", 10*time.Second)
	asJSON := p.app.Flags.Bool("json", false, "print one JSON object")
	return func(ctx context.Context) error {
		store, err := p.app.Open.Store(p.app.At.Store)
		if err != nil {
			return err
		}
		status, err := p.status(ctx, store)
		if err != nil && len(status.Problems) == 0 {
			return err
		} else if err != nil {
			p.app.Logger.Error("cannot read the store", "error", err)
		}
		if *asJSON {
			err = p.out.Encode(status)
		} else {
			_, err = fmt.Print(status)
		}
		if err == nil && len(status.Problems) > 0 {
			return cli.ErrNo
		}
		return err
	}
}

func (p *program) status(ctx context.Context, store dim.Store) (audit.Status, error) {
	auditor, err := audit.New(audit.Config{Store: store, Retry: p.app.Open.Retry})
	if err != nil {
		return audit.Status{}, err
	}
	return auditor.Status(ctx)
}
