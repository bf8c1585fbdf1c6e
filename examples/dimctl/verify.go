package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/examples/internal/cli"
)

func verify(p *program) func(context.Context) error {
	p.app.TakesArgs = true
	p.repairFlags()
	p.app.Flags.DurationVar(&p.audit.Grace, "grace", 10*time.Second, "how long a difference must last to be reported; set it above the job's lag")
	repair := p.app.Flags.Bool("repair", false, "also correct each fault")
	return func(ctx context.Context) error {
		auditor, err := p.openVerify(ctx, *repair)
		if err != nil {
			return err
		}
		run := auditor.Verify
		if *repair {
			run = auditor.Repair
		}
		stopWatching := p.app.Watch(func() cli.Progress { return verifyProgress(auditor.Stats()) })
		err = run(ctx, p.app.Args, func(f audit.Finding) error { return p.out.Encode(f) })
		stopWatching()
		stats := auditor.Stats()
		if err == nil || stats != (audit.Stats{}) {
			summarize(stats, *repair)
		}
		if err == nil && stats.Findings() > stats.Repaired {
			return cli.ErrNo
		}
		return err
	}
}

func (p *program) openVerify(ctx context.Context, repair bool) (*audit.Auditor, error) {
	if p.audit.Grace <= 0 {
		return nil, cli.Usagef("-grace must be above 0; with the job stopped, 1ms will do")
	}
	if repair {
		return p.openComparison(ctx, p.openRepair)
	}
	return p.openComparison(ctx, p.openAudit)
}

// openComparison returns an auditor that has MySQL, the store and any cache.
func (p *program) openComparison(ctx context.Context, openParts func(context.Context) error) (_ *audit.Auditor, err error) {
	if err := p.requireSource(); err != nil {
		return nil, err
	}
	if err := openParts(ctx); err != nil {
		return nil, err
	}
	if p.app.At.Cache != "" {
		if p.audit.Cache, err = p.app.Open.Cache(ctx, p.audit.Store, p.app.At.Cache); err != nil {
			return nil, err
		}
	}
	return p.newAuditor()
}

func verifyProgress(s audit.Stats) cli.Progress {
	what := "verifying " + s.Table
	if s.Table == "" {
		what = fmt.Sprintf("looking again at %d differences", s.Suspects)
	}
	return cli.Progress{What: what, Done: s.Rows + s.SourceRows + s.Entries}
}

func summarize(s audit.Stats, repair bool) {
	fmt.Fprintf(os.Stderr, "Read %d rows of MySQL, %d of the store and %d cache entries: %d missing, %d extra, %d different, %d stale.\n",
		s.SourceRows, s.Rows, s.Entries, s.Missing, s.Extra, s.Different, s.Stale)
	if s.Duplicate > 0 {
		fmt.Fprintf(os.Stderr, "%d keys are those of several rows of MySQL, which only a change of the rule can mend.\n", s.Duplicate)
	}
	if s.Changing > 0 {
		fmt.Fprintf(os.Stderr, "%d kept changing, and could not be judged.\n", s.Changing)
	}
	switch {
	case s.Findings() == s.Duplicate:
	case repair:
		fmt.Fprintf(os.Stderr, "Repaired %d of %d.\n", s.Repaired, s.Findings())
	default:
		fmt.Fprintln(os.Stderr, "Run it with -repair to correct them.")
	}
}
