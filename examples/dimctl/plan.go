package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/broadcast/dimjob/open"
)

func plan(p *program) func(context.Context) error {
	p.auditFlags()
	return func(ctx context.Context) error {
		if open.Scheme(p.app.At.Store) == "sqlite" {
			// The job would make the file, and a plan must not.
			if _, err := p.app.Open.Store(p.app.At.Store); errors.Is(err, fs.ErrNotExist) {
				p.app.At.Store, p.app.Open.ReadOnly = "sqlite::memory:", false
			}
		}
		if err := p.openAudit(ctx); err != nil {
			return err
		}
		auditor, err := p.newAuditor()
		if err != nil {
			return err
		}
		result, err := auditor.Plan(ctx)
		if err != nil {
			return err
		}
		return printPlan(result)
	}
}

// printPlan prints a script, with all else as comments.
func printPlan(plan audit.Plan) error {
	var script strings.Builder
	oneLine := strings.NewReplacer("\n", " ", "\r", " ")
	for _, statement := range plan.Statements {
		script.WriteString(statement + ";\n")
	}
	for _, s := range plan.Samples {
		script.WriteString("-- rule: " + s.Rule.String() + "\n")
		for _, row := range s.Rows {
			script.WriteString("--   " + string(row.AppendJSON(nil)) + "\n")
		}
		if s.Rule.Where != "" && s.Whole {
			fmt.Fprintf(&script, "--   %d of %d rows pass sink_where\n", s.Passed, s.Read)
		} else if s.Rule.Where != "" {
			fmt.Fprintf(&script, "--   %d of the first %d rows pass sink_where\n", s.Passed, s.Read)
		}
	}
	for _, w := range plan.Warnings {
		script.WriteString("-- warning: " + oneLine.Replace(w.Table+": "+w.Message) + "\n")
	}
	for _, bad := range plan.BadRules {
		script.WriteString("-- error: " + oneLine.Replace(bad.Error()) + "\n")
	}
	if _, err := os.Stdout.WriteString(script.String()); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Statements: %d. Warnings: %d. Bad rules: %d. Nothing was changed.\n",
		len(plan.Statements), len(plan.Warnings), len(plan.BadRules))
	if len(plan.BadRules) > 0 {
		return fmt.Errorf("correct the bad rules before the job gets them; the first is a %w", plan.BadRules[0])
	}
	return nil
}
