package tableprocess

import (
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/rowexpr"
)

// spelling keeps a rule's names as they were written, for a store whose names
// have a letter case. It leaves out those in lower case, and is no part of the rule's meaning.
type spelling struct {
	table   string
	columns []string
}

// spelt returns the rule's spelling. A name in upper case counts only if the rule
// is known to be as it was written, as its normal form has all names so.
func (r Rule) spelt(asWritten bool) spelling {
	counts := func(name string) bool {
		return name != strings.ToLower(name) && (asWritten || name != strings.ToUpper(name))
	}
	s := r.spelling
	if name := bareName(r.SinkTable); counts(name) {
		s.table = name
	}
	for _, text := range r.Columns {
		if name := writtenName(strings.TrimSpace(text)); counts(name) {
			s.columns = union(s.columns, []string{name})
		}
	}
	return s
}

// writtenName returns the name that an item of sink_columns gives its column.
func writtenName(item string) string {
	if !rowexpr.IsItem(item) {
		return bareName(item)
	}
	_, name, _ := rowexpr.ParseItem(item)
	item = strings.TrimRight(item, "`\"' ")
	if end := item[max(0, len(item)-len(name)):]; strings.ToUpper(end) == name {
		return end
	}
	return ""
}

// respell gives the columns that the rule copies under their own names the spelling of its source tables.
func (r Rule) respell(spelt []string, sources []*cdc.Table) []string {
	s := r.parsed()
	for _, source := range sources {
		for _, column := range source.Columns {
			name := strings.ToUpper(column.Name)
			if item, _ := s.takes(name); item.source != name {
				continue
			}
			spelt = slices.DeleteFunc(spelt, func(other string) bool { return strings.ToUpper(other) == name })
			if column.Name != strings.ToLower(column.Name) {
				spelt = append(spelt, column.Name)
			}
		}
	}
	return spelt
}
