package tableprocess

import (
	"cmp"
	"slices"
	"strings"
)

// requiredColumns are those that every rule table has.
var requiredColumns = []string{"source_table", "sink_table", "sink_columns"}

// ruleRow is a row of the rule table. Its key is empty if the row names none.
type ruleRow struct {
	Rule
	operation string // in a table that has a row for each
}

// ruleTable collects the rows of a rule table. Some teams keep their facts' rules in the same one.
type ruleTable struct {
	rows           []ruleRow
	facts, untyped []FactRule
}

// add reads a row by its columns' names.
func (t *ruleTable) add(column func(name string) string) {
	switch kind := strings.ToLower(strings.TrimSpace(column("sink_type"))); kind {
	case "kafka", "dwd":
		t.facts = append(t.facts, parseFact(column, kind == "dwd"))
	case "clickhouse":
	case "":
		t.untyped = append(t.untyped, parseFact(column, true))
		fallthrough
	default:
		t.rows = append(t.rows, parseRow(column))
	}
}

func (t *ruleTable) update() Update {
	return Update{Rules: rulesOf(t.rows), Facts: t.facts, untyped: t.untyped, Changed: true}
}

func parseRow(column func(name string) string) ruleRow {
	rule := Rule{
		SourceTable: column("source_table"), SinkTable: column("sink_table"),
		Columns: splitItems(column("sink_columns")), Options: column("sink_extend"),
		Where: column("sink_where"), SourceDatabase: column("source_database"), Family: column("sink_family"),
	}
	rule.spelling = rule.spelt(true)
	rule = rule.normal()
	rule.Key = normalNames(splitNames(cmp.Or(strings.TrimSpace(column("sink_pk")), column("sink_row_key"))))
	return ruleRow{rule, strings.ToLower(strings.TrimSpace(cmp.Or(column("operate_type"), column("source_type"))))}
}

// rulesOf returns a rule for each row. A source's rows for each operation complete
// one another, so they come out equal unless they conflict, which Validate reports.
func rulesOf(rows []ruleRow) []Rule {
	bySource := map[string][]ruleRow{}
	for _, row := range rows {
		if row.operation != "" && row.SinkTable != "" {
			bySource[row.Source()] = append(bySource[row.Source()], row)
		}
	}
	for _, siblings := range bySource {
		slices.SortStableFunc(siblings, func(a, b ruleRow) int { return a.rank() - b.rank() })
	}
	var rules []Rule
	for _, row := range rows {
		if row.operation != "" {
			row.complete(bySource[row.Source()])
		}
		rules = append(rules, row.normal())
	}
	return rules
}

// rank puts first the rows that say most about a table, so that the order of the rows does not matter.
func (r ruleRow) rank() int {
	switch r.operation {
	case "insert":
		return 0
	case "delete":
		return 2
	}
	return 1
}

// complete fills in what the row leaves to its source's other rows.
func (r *ruleRow) complete(siblings []ruleRow) {
	if len(siblings) > 0 && !slices.ContainsFunc(siblings, func(s ruleRow) bool { return s.SinkTable != siblings[0].SinkTable }) {
		r.SinkTable = cmp.Or(r.SinkTable, siblings[0].SinkTable)
	}
	siblings = slices.DeleteFunc(slices.Clone(siblings), func(s ruleRow) bool { return s.SinkTable != r.SinkTable })
	if i := slices.IndexFunc(siblings, func(s ruleRow) bool { return len(s.Key) > 0 }); i >= 0 && len(r.Key) == 0 {
		r.Key = siblings[i].Key
	}
	if i := slices.IndexFunc(siblings, func(s ruleRow) bool { return s.Options != "" }); i >= 0 && (r.Options == "" || sameOptions(r.Options, siblings[i].Options)) {
		r.Options = siblings[i].Options
	}
	if i := slices.IndexFunc(siblings, func(s ruleRow) bool { return s.Where != "" }); i >= 0 && r.Where == "" {
		r.Where = siblings[i].Where
	}
	if i := slices.IndexFunc(siblings, func(s ruleRow) bool { return s.Family != "" }); i >= 0 {
		r.Family = siblings[i].Family
	}
	if len(siblings) > 0 {
		r.spelling = siblings[0].spelling
	}
	r.Columns = r.widestColumns(siblings)
}

// widestColumns returns the longest list that has all of the row's own columns.
// A delete writes no column, so its list counts only if no other row has one.
func (r ruleRow) widestColumns(siblings []ruleRow) []string {
	writes := func(s ruleRow) bool { return s.operation != "delete" && len(s.Columns) > 0 }
	if !slices.ContainsFunc(siblings, writes) {
		return r.Columns
	}
	var widest []string
	for _, s := range siblings {
		lacks := func(name string) bool { return !slices.Contains(s.Columns, name) }
		if writes(s) && len(s.Columns) > len(widest) && (!writes(r) || !slices.ContainsFunc(r.Columns, lacks)) {
			widest = s.Columns
		}
	}
	if widest == nil {
		return r.Columns
	}
	return widest
}

// sameOptions ignores spaces and letter case, except in options that hold quoted text.
func sameOptions(a, b string) bool {
	bare := func(options string) string { return strings.Join(strings.Fields(options), "") }
	return a == b || !strings.ContainsAny(a, `'"`) && strings.EqualFold(bare(a), bare(b))
}
