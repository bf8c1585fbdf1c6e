package dimjob

import (
	"errors"
	"strings"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
)

// report logs the bad rules, or returns them if they must stop the job.
func (f *ruleFollower) report(bad []*tableprocess.RuleError, inForce map[string][]tableprocess.Rule) error {
	var fatal []error
	for _, b := range bad {
		if f.starting() && f.DeadLetters == nil && inForce[b.Rule.Source()] == nil {
			fatal = append(fatal, b)
		}
	}
	if len(fatal) > 0 {
		return errors.Join(fatal...)
	}
	wasRefused := bySource(rulesOf(f.refused))
	f.refused = nil
	for _, b := range bad {
		outcome := "its table is not copied"
		switch source := b.Rule.Source(); {
		case inForce[source] != nil:
			outcome = "its last good version stays in force"
		case f.starting() || wasRefused[source] != nil:
			f.refused = append(f.refused, b)
			outcome = "its table's records go to the dead letters"
		}
		f.Logger.Error("bad rule: "+outcome, "source_table", b.Rule.SourceTable, "error", b.Err)
	}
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
		case f.inForce.bySource[rule.Source()] != nil:
			f.Logger.Info("rule changed", "rule", rule.String())
		default:
			f.Logger.Info("rule added", "rule", rule.String())
		}
	}
	for _, rule := range f.inForce.rules {
		if !f.starting() && next.bySource[rule.Source()] == nil {
			f.Logger.Info("rule deleted; its dimension table stays as it is", "rule", rule.String())
		}
	}
}

func sourceNames(rules []tableprocess.Rule) string {
	names := make([]string, len(rules))
	for i, rule := range rules {
		names[i] = rule.SourceTable
	}
	return strings.Join(names, " ")
}
