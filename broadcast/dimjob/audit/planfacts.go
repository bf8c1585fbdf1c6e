package audit

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
)

// maxFactSample is the most rows that a plan reads in search of some that pass a fact rule's filter.
const maxFactSample = 10_000

// FactSample is a few messages that a fact rule would make of MySQL's rows, were
// they changed now. It has none if the rule sends a column that looks like a secret.
type FactSample struct {
	Rule     tableprocess.FactRule
	Messages []string
}

func (p *planner) planFact(ctx context.Context, rule tableprocess.FactRule, sources []*cdc.Table) error {
	if bad := p.config.Routing.CheckFact(rule, p.reach.FactSources(p.config.Routing, rule)); bad != nil {
		p.plan.BadRules = append(p.plan.BadRules, bad)
		return nil
	}
	anyOperation := rule
	anyOperation.Operation = ""
	router, _ := tableprocess.NewRouter(tableprocess.RouterConfig{Routing: p.config.Routing, Facts: []tableprocess.FactRule{anyOperation}}) // It is good.
	sample := FactSample{Rule: rule}
	fits := func(t *cdc.Table) bool {
		return router.WantsFacts(t.Database, t.Name) && p.config.Routing.CheckFact(rule, []*cdc.Table{t}) == nil
	}
	var err error
	if i := slices.IndexFunc(sources, fits); i >= 0 {
		if p.checkFactColumns(rule, sources[i]) {
			sample.Messages, err = p.sampleFacts(ctx, router, sources[i])
		}
	} else if p.config.Upstream != nil {
		p.warn(rule.Rule.SinkTable, "the source has no table %s: check source_table and the source's database", rule.Rule.Source())
	}
	p.plan.Facts = append(p.plan.Facts, sample)
	return err
}

// checkFactColumns reports whether the rule's messages may be shown.
func (p *planner) checkFactColumns(rule tableprocess.FactRule, table *cdc.Table) (harmless bool) {
	if lacking := rule.Rule.Lacking(table); len(lacking) > 0 {
		p.warn(rule.Rule.SinkTable, "%s lacks %s, which would never be sent: correct sink_columns", table, strings.Join(lacking, ","))
	}
	secrets := slices.DeleteFunc(rule.Sends(table), func(name string) bool { return !secretName.MatchString(name) })
	for _, name := range secrets {
		p.warn(rule.Rule.SinkTable, "%s looks like a secret, and would be sent to the topic: take it out of sink_columns unless a reader needs it", name)
	}
	return len(secrets) == 0
}

func (p *planner) sampleFacts(ctx context.Context, router *tableprocess.Router, table *cdc.Table) (messages []string, err error) {
	err = p.sides.Do(ctx, "read "+table.String(), func() error {
		read := 0
		messages = nil
		return p.config.Upstream.Scan(ctx, table, func(rows []cdc.Row) error {
			for _, row := range rows {
				insert := []cdc.Change{{Op: cdc.OpInsert, Table: row.Table(), After: row, Time: time.Now()}}
				_ = router.RouteFacts(insert, func(_ string, _, message []byte) error { // A row that is rejected is not shown.
					messages = append(messages, string(message))
					return nil
				})
				if read++; len(messages) == shownRows || read == maxFactSample {
					return errSampled
				}
			}
			return nil
		})
	})
	if errors.Is(err, errSampled) {
		err = nil
	}
	return messages, err
}
