package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/broadcast/dimjob/open"
)

func plan(p *program) func(context.Context) error {
	p.auditFlags()
	p.app.FactFlags()
	p.takesFacts = true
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
		leftOut, err := p.readFactRules(ctx)
		if err != nil {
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
		result.Warnings = append(result.Warnings, leftOut...)
		return printPlan(result)
	}
}

// readFactRules adds those of -fact-rules to those of -rules. Without -facts, it returns a warning for each instead.
func (p *program) readFactRules(ctx context.Context) (leftOut []audit.Warning, _ error) {
	if p.app.At.FactRules != "" {
		feed, err := p.app.Open.FactRules(ctx, p.app.At.FactRules)
		if err != nil {
			return nil, err
		}
		update, err := feed.Next(ctx)
		if err != nil {
			return nil, err
		} else if len(update.Facts) == 0 {
			return nil, errors.New("-fact-rules holds no rules")
		}
		p.audit.Facts = slices.Concat(p.audit.Facts, update.Facts)
	}
	if p.app.At.Facts == "" {
		for _, rule := range p.audit.Facts {
			leftOut = append(leftOut, audit.Warning{Table: rule.Rule.SinkTable, Message: "without -facts, this fact rule is left out: " + rule.String()})
		}
		p.audit.Facts = nil
	}
	return leftOut, nil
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
	for _, s := range plan.Facts {
		script.WriteString("-- fact rule: " + s.Rule.String() + "\n")
		for _, message := range s.Messages {
			script.WriteString("--   " + message + "\n")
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
