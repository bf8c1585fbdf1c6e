package main

import (
	"context"
	"fmt"

	"github.com/dimflow/dimflow/examples/internal/cli"
)

func why(p *program) func(context.Context) error {
	p.app.TakesArgs = true
	p.auditFlags()
	p.app.LookupFlags()
	p.keepDeletedFlag()
	return func(ctx context.Context) error {
		if len(p.app.Args) < 2 {
			return cli.Usagef("give a table and then its row's key, such as: user_info 7")
		}
		auditor, err := p.openComparison(ctx, p.openAudit)
		if err != nil {
			return err
		}
		story, agree, err := auditor.Why(ctx, p.app.Args[0], p.app.Args[1:])
		if err == nil {
			_, err = fmt.Print(story)
		}
		if err == nil && !agree {
			return cli.ErrNo
		}
		return err
	}
}
