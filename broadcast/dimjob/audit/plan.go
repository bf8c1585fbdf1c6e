package audit

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Plan is what the job would do at its start, and what may go wrong.
type Plan struct {
	// Statements are the DDL that it would run, in order.
	Statements []string

	// BadRules are those that it would refuse, or could route no row by.
	BadRules []*tableprocess.RuleError

	// Warnings are about rules that it would run.
	Warnings []Warning

	// Samples has one for each rule that takes a table of the Upstream.
	Samples []Sample

	// Facts has one for each good fact rule.
	Facts []FactSample
}

// Warning is a doubt about the rules of one dimension table, or of one topic.
type Warning struct {
	Table   string
	Message string // with the remedy
}

// Plan checks the rules against the store and, if there is an Upstream, against
// MySQL. It changes nothing. For a rule with a filter, with shards, or with a key
// that is not MySQL's, it reads up to 200,000 rows, to count those that pass and
// to find two that share a key.
func (a *Auditor) Plan(ctx context.Context) (Plan, error) {
	sources, err := a.sides.SourceTables(ctx)
	if err == nil && len(sources) > 0 && len(a.good) > 0 {
		err = a.sides.Do(ctx, "read the ledger", func() error { return a.ledger.Load(ctx) })
	}
	if err != nil {
		return Plan{}, err
	}
	p := &planner{Auditor: a, reach: ledger.Foresee(a.ledger.View(), len(a.config.Routing.Databases) > 0, sources), plan: Plan{BadRules: slices.Clone(a.bad)}}
	p.likely = p.reach.Sources(a.config.Routing, a.good)
	p.router = a.compile(nil, p.likely)
	for _, table := range p.router.Tables() {
		if err := p.planTable(ctx, table); err != nil {
			return Plan{}, err
		}
	}
	if a.config.Upstream != nil {
		if err := p.checkSources(ctx, sources); err != nil {
			return Plan{}, err
		}
	}
	for _, rule := range a.config.Facts {
		if err := p.planFact(ctx, rule, sources); err != nil {
			return Plan{}, err
		}
	}
	return p.plan, nil
}

type planner struct {
	*Auditor
	reach  *ledger.Reach
	likely []*cdc.Table         // the tables that the job would judge the rules by
	router *tableprocess.Router // knows their columns
	plan   Plan
}

func (p *planner) warn(table, format string, args ...any) {
	p.plan.Warnings = append(p.plan.Warnings, Warning{Table: table, Message: fmt.Sprintf(format, args...)})
}

func (p *planner) refuse(rule tableprocess.Rule, cause error) {
	p.plan.BadRules = append(p.plan.BadRules, &tableprocess.RuleError{Rule: rule, Err: cause})
}

var secretName = regexp.MustCompile(`PASSW(OR)?D|PASS_?PHRASE|(PRIVATE|API|ACCESS)_?KEY|(^|_)(PWD|SECRET|TOKEN|SALT|CVV|SSN|ID_?CARD)($|_)`)

func (p *planner) planTable(ctx context.Context, table dim.Table) error {
	var statements []string
	err := p.sides.Do(ctx, "plan "+table.Name, func() (err error) {
		statements, err = p.config.Store.Plan(ctx, table)
		return err
	})
	if errors.Is(err, dim.ErrBadDefinition) {
		for _, rule := range p.router.Dimension(table.Name).Rules {
			p.refuse(rule, err)
		}
		return nil
	} else if err != nil {
		return err
	}
	// Each table of a new schema would first create that.
	p.plan.Statements = append(p.plan.Statements, without(statements, p.plan.Statements)...)
	for _, name := range p.secrets(p.router.Dimension(table.Name)) {
		p.warn(table.Name, "%s looks like a secret, and would be copied to the store and the cache: "+
			"take it out of sink_columns unless a reader needs it", name)
	}
	return p.checkColumns(ctx, table)
}

func (p *planner) checkColumns(ctx context.Context, table dim.Table) error {
	stored, err := p.sides.Describe(ctx, table.Name)
	if err != nil || stored.Name == "" {
		return err
	}
	if added := without(table.Columns, stored.Columns); len(added) > 0 {
		p.warn(table.Name, "the rows already stored will lack %s: the job fills them from its upstream, and with none they need a bootstrap",
			strings.Join(added, ","))
	}
	if unnamed := without(stored.Columns, table.Columns); len(unnamed) > 0 && !p.config.Routing.KeepUnnamedColumns &&
		(p.config.Upstream != nil || !slices.ContainsFunc(p.router.Dimension(table.Name).Rules, tableprocess.Rule.HasStar)) {
		p.warn(table.Name, "no rule names %s, which the job will clear: name it, or keep unnamed columns",
			strings.Join(unnamed, ","))
	}
	return nil
}
