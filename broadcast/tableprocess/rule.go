package tableprocess

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Rule is one row of the rule table. Its names match in any letter case, and
// may stand in double quotes or backticks.
type Rule struct {
	SourceTable string   // source_table
	SinkTable   string   // sink_table
	Columns     []string // sink_columns: each is a name, "expression AS name", or *
	Key         []string // sink_pk; none means id
	Options     string   // sink_extend

	// Where is sink_where: the condition that a source row must meet.
	Where string `json:",omitempty"`

	// SourceDatabase is source_database; none means any. In it and in SourceTable, * is a wildcard.
	SourceDatabase string `json:",omitempty"`

	// Family is sink_family: the column family in plain HBase. None means info.
	Family string `json:",omitempty"`

	spelling spelling
}

// Equal reports whether two rules have the same meaning.
func (r Rule) Equal(other Rule) bool {
	a, b := r.normal(), other.normal()
	return a.Source() == b.Source() && a.SinkTable == b.SinkTable && a.Options == b.Options && a.Where == b.Where && a.Family == b.Family &&
		slices.Equal(a.Key, b.Key) && slices.Equal(slices.Sorted(slices.Values(a.Columns)), slices.Sorted(slices.Values(b.Columns)))
}

// String describes the rule on one line.
func (r Rule) String() string {
	n := r.normal()
	if n.Family != "" && n.Family != "info" {
		n.Options = "family (" + n.Family + ") " + n.Options
	}
	if n.Where != "" {
		n.Options = "where (" + n.Where + ") " + n.Options
	}
	return strings.Join(strings.FieldsFunc(strings.TrimSpace(fmt.Sprintf("%s -> %s (%s) key (%s) %s",
		n.Source(), n.SinkTable, strings.Join(n.Columns, ","), strings.Join(n.Key, ","), n.Options)), unicode.IsControl), " ")
}

// normal returns the rule with its source in lower case and its other names in upper case.
func (r Rule) normal() Rule {
	n := Rule{
		SourceTable: strings.ToLower(bareName(r.SourceTable)),
		SinkTable:   strings.ToUpper(bareName(r.SinkTable)),
		Columns:     normalItems(r.Columns),
		Key:         normalNames(r.Key),
		Options:     strings.TrimSpace(r.Options),
		Where:       strings.TrimSpace(r.Where),

		SourceDatabase: strings.ToLower(bareName(r.SourceDatabase)),
		Family:         bareName(r.Family),
		spelling:       r.spelt(false),
	}
	if len(n.Key) == 0 {
		n.Key = []string{"ID"}
	}
	return n
}

func normalNames(names []string) (normal []string) {
	for _, name := range names {
		if name = bareName(name); name != "" {
			normal = append(normal, strings.ToUpper(name))
		}
	}
	return normal
}

// quotedName is a name in double quotes or backticks, in which that quote is doubled.
const quotedName = `"(?:[^"]|"")*"` + "|`(?:[^`]|``)*`"

var (
	isQuoted = regexp.MustCompile(`^(?:` + quotedName + `)$`).MatchString
	listItem = regexp.MustCompile(`(?:\s*(?:` + quotedName + `)\s*|[^,]*),`)
)

// bareName returns a name without the spaces and the quotes around it.
func bareName(name string) string {
	for name = strings.TrimSpace(name); isQuoted(name); {
		quote := name[:1]
		name = strings.TrimSpace(strings.ReplaceAll(name[1:len(name)-1], quote+quote, quote))
	}
	return name
}

// splitNames splits a list at the commas that are not in a quoted name.
func splitNames(list string) []string {
	names := listItem.FindAllString(list+",", -1)
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, ",")
	}
	return names
}
