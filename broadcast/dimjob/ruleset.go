package dimjob

import (
	"slices"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc/dim"
)

// ruleSet is one version of the broadcast state: good rules, compiled, whose tables exist.
type ruleSet struct {
	*tableprocess.Router
	rules    []tableprocess.Rule
	bySource map[string][]tableprocess.Rule
	tables   map[string]table
}

// table is a dimension table that the job has defined.
type table struct {
	wanted, stored dim.Table
	born           bool // the store had none of its rows when this instance first met it
}

func newRuleSet(tables map[string]table, config tableprocess.RouterConfig) (*ruleSet, error) {
	for _, t := range tables {
		config.Stored = append(config.Stored, t.stored)
	}
	router, err := tableprocess.NewRouter(config)
	return &ruleSet{Router: router, rules: config.Rules, bySource: bySource(config.Rules), tables: tables}, err
}

func bySource(rules []tableprocess.Rule) map[string][]tableprocess.Rule {
	groups := map[string][]tableprocess.Rule{}
	for _, rule := range rules {
		groups[rule.SourceTable] = append(groups[rule.SourceTable], rule)
	}
	return groups
}

func (s *ruleSet) has(rule tableprocess.Rule) bool {
	return slices.ContainsFunc(s.bySource[rule.SourceTable], rule.Equal)
}
