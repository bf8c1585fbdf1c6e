package dimjob

import (
	"errors"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
)

// report logs the bad rules, or returns them if they must stop the job.
func (f *ruleFollower) report(bad []*tableprocess.RuleError) error {
	if f.starting() && f.DeadLetters == nil && len(bad) > 0 {
		errs := make([]error, len(bad))
		for i, b := range bad {
			errs[i] = b
		}
		return errors.Join(errs...)
	}
	wasRefused := bySource(rulesOf(f.refused))
	f.refused = nil
	for _, b := range bad {
		outcome := "its table is not copied"
		switch source := b.Rule.SourceTable; {
		case f.starting() || wasRefused[source] != nil:
			f.refused = append(f.refused, b)
			outcome = "its table's records go to the dead letters"
		case f.inForce.bySource[source] != nil:
			outcome = "its last good version stays in force"
		}
		f.Logger.Error("bad rule: "+outcome, "source_table", b.Rule.SourceTable, "error", b.Err)
	}
	f.stats.setBadRules(bad)
	return nil
}

func (f *ruleFollower) logChanges(next *ruleSet) {
	if f.starting() {
		f.Logger.Info("rules loaded", "rules", len(next.rules), "tables", len(next.tables))
	}
	for _, rule := range next.rules {
		switch {
		case f.starting():
			f.Logger.Debug("rule loaded", "rule", rule.String())
		case f.inForce.has(rule):
		case f.inForce.bySource[rule.SourceTable] != nil:
			f.Logger.Info("rule changed", "rule", rule.String())
		default:
			f.Logger.Info("rule added", "rule", rule.String())
		}
	}
	for _, rule := range f.inForce.rules {
		if next.bySource[rule.SourceTable] == nil {
			f.Logger.Info("rule deleted; its dimension table stays as it is", "rule", rule.String())
		}
	}
	if tables := f.needBootstrap(next); len(tables) > 0 {
		f.stats.addNeedBootstrap(tables)
		f.Logger.Warn("rows that do not change will lack what the rules now ask for: bootstrap these tables, as dimctl bootstrap does",
			"tables", strings.Join(tables, " "))
	}
}

// needBootstrap returns the source tables whose rules now ask for more.
func (f *ruleFollower) needBootstrap(next *ruleSet) (sources []string) {
	firstRunEver := f.starting()
	for _, t := range next.tables {
		firstRunEver = firstRunEver && !t.existed
	}
	if f.Upstream != nil || firstRunEver {
		return nil
	}
	for source, rules := range next.bySource {
		if f.starting() && next.fillsGaps(rules) || !f.starting() && asksMore(rules, f.inForce.bySource[source]) {
			sources = append(sources, source)
		}
	}
	slices.Sort(sources)
	return sources
}

func asksMore(rules, old []tableprocess.Rule) bool {
	for _, rule := range rules {
		i := slices.IndexFunc(old, func(o tableprocess.Rule) bool { return o.SinkTable == rule.SinkTable })
		if i < 0 || !containsAll(old[i].Columns, rule.Columns) {
			return true
		}
	}
	return false
}

func containsAll(names, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(name string) bool { return !slices.Contains(names, name) })
}
