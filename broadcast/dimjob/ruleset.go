package dimjob

import (
	"slices"
	"sync/atomic"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// ruleSet is one version of the broadcast state: good rules, compiled, whose tables exist.
type ruleSet struct {
	*tableprocess.Router
	rules    []tableprocess.Rule
	bySource map[string][]tableprocess.Rule
	tables   map[string]table
	config   tableprocess.RouterConfig
	hasStar  bool

	// wider is the same rules, once a * has come to stand for more columns.
	wider atomic.Pointer[ruleSet]
}

// table is a dimension table that the job has defined.
type table struct {
	wanted, stored dim.Table
	born           bool // the store had none of its rows when this instance first met it
	unstarred      bool // it still lacks what its rule's * stands for
}

// isBare reports whether the table has had no row, as it lacks the columns for one.
func (t table) isBare() bool { return t.born && t.unstarred }

func newRuleSet(tables map[string]table, config tableprocess.RouterConfig) (*ruleSet, error) {
	config.Stored = nil
	for _, t := range tables {
		if !t.isBare() {
			config.Stored = append(config.Stored, t.stored)
		}
	}
	router, err := tableprocess.NewRouter(config)
	return &ruleSet{
		Router: router, rules: config.Rules, bySource: bySource(config.Rules), tables: tables,
		config: config, hasStar: slices.ContainsFunc(config.Rules, tableprocess.Rule.HasStar),
	}, err
}

func (s *ruleSet) widest() *ruleSet {
	for s != nil && s.wider.Load() != nil {
		s = s.wider.Load()
	}
	return s
}

// taken returns those of tables that a rule takes.
func (s *ruleSet) taken(tables []*cdc.Table) []*cdc.Table {
	return slices.DeleteFunc(slices.Clone(tables), func(t *cdc.Table) bool { return !s.Wants(t.Database, t.Name) })
}

func bySource(rules []tableprocess.Rule) map[string][]tableprocess.Rule {
	groups := map[string][]tableprocess.Rule{}
	for _, rule := range rules {
		groups[rule.Source()] = append(groups[rule.Source()], rule)
	}
	return groups
}

func (s *ruleSet) has(rule tableprocess.Rule) bool {
	return slices.ContainsFunc(s.bySource[rule.Source()], rule.Equal)
}
