package dimjob

import (
	"errors"
	"slices"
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

// logRules is called only once the source selects by the rules, so that they apply to every change that follows its lines.
func (j *Job) logRules(was, now *ruleSet) {
	j.logDimensionRules(was, now)
	if j.config.Facts != nil {
		j.logFactRules(was, now)
	}
}

func (j *Job) logDimensionRules(was, now *ruleSet) {
	log := j.config.Logger
	if was == nil {
		log.Info("rules loaded", "rules", len(now.rules), "tables", len(now.tables))
		for _, rule := range now.rules {
			log.Debug("rule loaded", "rule", rule.String())
		}
		return
	}
	for _, rule := range now.rules {
		switch {
		case was.has(rule):
		case was.bySource[rule.Source()] != nil:
			log.Info("rule changed", "rule", rule.String())
		default:
			log.Info("rule added", "rule", rule.String())
		}
	}
	for _, rule := range was.rules {
		if now.bySource[rule.Source()] == nil {
			log.Info("rule deleted; its dimension table stays as it is", "rule", rule.String())
		}
	}
}

func (j *Job) logFactRules(was, now *ruleSet) {
	if was == nil {
		j.config.Logger.Info("fact rules loaded", "rules", len(now.config.Facts))
		return
	}
	for _, rule := range was.config.Facts {
		if !slices.ContainsFunc(now.config.Facts, rule.Equal) {
			j.config.Logger.Info("fact rule deleted", "rule", rule.String())
		}
	}
	for _, rule := range now.config.Facts {
		if !slices.ContainsFunc(was.config.Facts, rule.Equal) {
			j.config.Logger.Info("fact rule added", "rule", rule.String())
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
