// Dimsink is the DIM job: it routes MySQL's changes by the rules of a
// table_process table, writes them to the dimension tables, and clears the cache.
//
// With no flags it loads the bundled sample into ./dim.db. Each flag swaps one
// real server in; -help lists them.
package main

import (
	"context"
	"os"
	"strings"

	"github.com/dimflow/dimflow/broadcast/dimjob/open"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/examples/internal/cli"
	"github.com/dimflow/dimflow/internal/sample"
)

func main() {
	p := newProgram()
	p.app.Main(os.Args[1:], func(ctx context.Context) error { return cli.Stopped(ctx, p.run(ctx)) })
}

func (p *program) run(ctx context.Context) error {
	if err := p.useSample(); err != nil {
		return err
	}
	if err := p.dropUnusedStore(ctx); err != nil {
		return err
	}
	p.job.OnCommit = p.app.OnCommit
	job, err := p.app.Open.Job(ctx, p.app.At, p.job)
	if err != nil {
		return err
	}

	p.app.Monitor(job.Job, job.Source, job.Store, job.Invalidator)
	stopWatching := p.app.Watch(func() cli.Progress { return progress(job) })
	err = job.Run(ctx)
	stopWatching()
	if err != nil {
		return err
	}
	return p.summarize(context.WithoutCancel(ctx), job)
}

// dropUnusedStore keeps a job that has only fact rules from making the default store.
func (p *program) dropUnusedStore(ctx context.Context) error {
	at := &p.app.At
	if at.Facts == "" || at.Store != cli.DefaultStore || at.Source == "" {
		return nil
	}
	if at.Rules != "" {
		opener := open.Opener{Patient: true, Retry: p.app.Open.Retry, Logger: p.app.Logger}
		defer opener.Close()
		feed, err := opener.Rules(ctx, at.Rules)
		if err != nil {
			return err
		}
		if first, err := feed.Next(ctx); err != nil || len(first.Rules) > 0 || len(first.Facts) == 0 {
			return err
		}
	}
	at.Store = ""
	return nil
}

// useSample gives the job the bundled changes if there is no -source, and their rules if there is no -rules.
func (p *program) useSample() (err error) {
	if p.app.At.Source != "" {
		if at := p.app.At; at.Rules == "" && (at.FactRules == "" || at.Facts == "") {
			return cli.Usagef("-source needs -rules: a CSV file, or mysql://user@host:3306/edu_config; for facts alone, give -facts and -fact-rules")
		}
		return nil
	}
	p.app.Quiet() // The DDL of 14 tables would bury the result.
	if p.job.Source, err = p.app.Source(); err != nil {
		return err
	}
	rules, err := tableprocess.ReadCSV(strings.NewReader(sample.Rules))
	p.job.Rules = tableprocess.Fixed(rules)
	return err
}
