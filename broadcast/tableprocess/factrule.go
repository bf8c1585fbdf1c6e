package tableprocess

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/rowexpr"
)

// FactRule sends a table's changes to a topic, a message for each.
type FactRule struct {
	// Rule's SinkTable is the topic, in its own letter case. Its Key names the source columns
	// that tell rows apart where the input gives no primary key, and its Options are not used.
	Rule Rule

	// Operation is source_type or operate_type: insert, update or delete. None means all three.
	Operation string

	// WithTime adds the member ts, the change's time in seconds.
	WithTime bool
}

// String describes the rule on one line. Rules that have one text give the same messages.
func (r FactRule) String() string {
	text := fmt.Sprintf("%s %s -> topic %s (%s)", r.Rule.Source(), cmp.Or(r.Operation, "changes"), r.Rule.SinkTable, strings.Join(r.Rule.Columns, ","))
	if r.WithTime {
		text += " with ts"
	}
	if r.Rule.Where != "" {
		text += " where (" + r.Rule.Where + ")"
	}
	if len(r.Rule.Key) > 0 {
		text += " key (" + strings.Join(r.Rule.Key, ",") + ")"
	}
	return strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
}

// Equal reports whether two rules are the same.
func (r FactRule) Equal(other FactRule) bool {
	return r.Rule.Equal(other.Rule) && r.String() == other.String()
}

// Sends returns the columns of a source table whose values a good rule sends unmasked, in upper case.
func (r FactRule) Sends(table *cdc.Table) (columns []string) {
	rule := r.compiled()
	for _, name := range rule.parsed().names(table) {
		columns = union(columns, rule.Reveals(name))
	}
	return columns
}

var factOperations = map[string][]cdc.Op{
	"": {cdc.OpInsert, cdc.OpUpdate, cdc.OpDelete}, "insert": {cdc.OpInsert}, "update": {cdc.OpUpdate}, "delete": {cdc.OpDelete},
}

// compiled returns the rule as the pipeline takes it. It has no key, as a message needs none.
func (r FactRule) compiled() Rule {
	n := r.Rule.normal()
	n.Key = nil
	return n
}

// alias returns an item's name as the rule spells it, if that is after an AS.
func (r FactRule) alias(name string) (string, bool) {
	for _, text := range r.Rule.Columns {
		if rowexpr.IsItem(text) {
			if e, upper, err := rowexpr.ParseItem(strings.TrimSpace(text)); err == nil && upper == name {
				return e.Alias, true
			}
		}
	}
	return "", false
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// CheckFact returns why a fact rule is bad, or nil. Sources are the source tables, as far as they are known.
func (r Routing) CheckFact(fact FactRule, sources []*cdc.Table) *RuleError {
	if err := r.checkFact(fact, sources); err != nil {
		return &RuleError{Rule: fact.Rule, Err: err}
	}
	return nil
}

func (r Routing) checkFact(fact FactRule, sources []*cdc.Table) error {
	rule := fact.compiled()
	switch {
	case rule.SourceTable == "":
		return fmt.Errorf("source_table is empty: name the MySQL table to send to %q", fact.Rule.SinkTable)
	case !topicName.MatchString(fact.Rule.SinkTable) || fact.Rule.SinkTable == "." || fact.Rule.SinkTable == "..":
		return fmt.Errorf("sink_table %.60q is no topic's name: use 1 to 249 letters, digits, dots, hyphens and underscores", fact.Rule.SinkTable)
	case factOperations[fact.Operation] == nil:
		return fmt.Errorf("the operation %.60q is unknown: write insert, update or delete, or leave it empty for all three", fact.Operation)
	}
	if err := rule.checkColumns(r.HashKey != ""); err != nil {
		return err
	}
	for _, table := range sources {
		if rule.Takes(table.Database, table.Name) && r.takes(table.Database) {
			if err := rule.checkAgainst(table); err != nil {
				return err
			}
		}
	}
	return nil
}

// parseFact reads a row of a rule table as a fact rule.
func parseFact(column func(name string) string, withTime bool) FactRule {
	cell := func(name string) string { return strings.TrimSpace(column(name)) }
	rule := FactRule{WithTime: withTime, Operation: strings.ToLower(cmp.Or(cell("source_type"), cell("operate_type")))}
	rule.Rule = Rule{
		SourceTable: strings.ToLower(bareName(cell("source_table"))), SourceDatabase: strings.ToLower(bareName(cell("source_database"))),
		SinkTable: bareName(cell("sink_table")), Where: cell("sink_where"), Key: normalNames(splitNames(cell("sink_pk"))),
		Columns: normalItems(splitItems(column("sink_columns"))),
	}
	return rule
}

// AsFacts returns a feed that reads another's table as table_process_dwd, in which a
// row with no sink_type is a fact rule too. It takes one from [Follow] or [FromCSV].
func AsFacts(feed Feed) Feed { return factFeed{feed} }

type factFeed struct{ Feed }

func (f factFeed) Next(ctx context.Context) (Update, error) {
	update, err := f.Feed.Next(ctx)
	update.Rules, update.Facts, update.untyped = nil, slices.Concat(update.Facts, update.untyped), nil
	return update, err
}
