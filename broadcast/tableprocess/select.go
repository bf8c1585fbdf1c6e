package tableprocess

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/rowexpr"
)

// star is the item of sink_columns that stands for all of the source's columns.
const star = "*"

// selection is a rule's sink_columns and sink_where, parsed. Its names are in upper case.
type selection struct {
	items []item
	star  bool
	where *rowexpr.Expr // or nil

	exprs  []*rowexpr.Expr // all of them, the filter too
	masked []string        // the source columns under mask or hmac
}

// item is a column that a rule names.
type item struct {
	name   string
	source string        // the column that it copies, if it does
	expr   *rowexpr.Expr // otherwise
}

// inputs returns the source columns that the item is made of.
func (i item) inputs() []string {
	if i.expr != nil {
		return i.expr.Columns
	}
	return []string{i.source}
}

// parseSelection takes a select list as normalItems returns it.
func parseSelection(list []string, where string) (s selection, err error) {
	for _, text := range list {
		switch {
		case text == star:
			s.star = true
		case !rowexpr.IsItem(text):
			name := bareName(text)
			s.items = append(s.items, item{name: name, source: name})
		default:
			e, name, err := rowexpr.ParseItem(text)
			if err != nil {
				return selection{}, fmt.Errorf("sink_columns has the item %.60q: %w", text, err)
			}
			named := item{name: name, expr: e}
			if e.IsColumn {
				named = item{name: name, source: e.Columns[0]}
			}
			s.items, s.exprs, s.masked = append(s.items, named), append(s.exprs, e), union(s.masked, e.Masked)
		}
	}
	if where != "" {
		if s.where, err = rowexpr.Parse(where); err != nil {
			return selection{}, fmt.Errorf("sink_where: %w", err)
		}
		s.exprs = append(s.exprs, s.where)
	}
	return s, nil
}

// selection parses a rule in its normal form. A star names the key's columns.
func (r Rule) selection() (selection, error) {
	s, err := parseSelection(r.Columns, r.Where)
	for _, name := range r.Key {
		if _, named := s.item(name); s.star && !named {
			s.items = append(s.items, item{name: name, source: name})
		}
	}
	return s, err
}

// parsed is selection for a rule that is known to be good.
func (r Rule) parsed() selection {
	s, _ := r.selection()
	return s
}

func (s selection) item(name string) (item, bool) {
	if i := slices.IndexFunc(s.items, func(i item) bool { return i.name == name }); i >= 0 {
		return s.items[i], true
	}
	return item{}, false
}

// takes returns the item that gives a dimension's column. A star leaves out
// the columns that the rule masks, as it would store their clear values.
func (s selection) takes(name string) (item, bool) {
	if named, found := s.item(name); found || !s.star || slices.Contains(s.masked, name) {
		return named, found
	}
	return item{name: name, source: name}, true
}

// lostMask returns a masked column that a table lacks, if the rule has a star, or "". The
// column may have been renamed, and the star would then take its clear values. A message
// that is known to leave out NULLs lacks nothing.
func (s selection) lostMask(table *cdc.Table, absentIsNull bool) string {
	if !s.star || absentIsNull && !table.Complete {
		return ""
	}
	return missing(table, s.masked)
}

func errLostMask(column string) error {
	return fmt.Errorf("the change lacks the masked column %s, which * may take under another name: correct sink_columns; "+
		"if the column is there, set binlog_row_image=FULL or, if messages leave out NULLs, read absent as NULL", column)
}

// names returns the columns that the rule names, and those that its star takes of some source tables.
func (s selection) names(sources ...*cdc.Table) (names []string) {
	for _, table := range sources {
		for i := 0; s.star && i < len(table.Columns); i++ {
			if taken, ok := s.takes(strings.ToUpper(table.Columns[i].Name)); ok && !slices.Contains(names, taken.name) {
				names = append(names, taken.name)
			}
		}
	}
	starred := len(names)
	for _, item := range s.items {
		if !slices.Contains(names[:starred], item.name) {
			names = append(names, item.name)
		}
	}
	return names
}

// inputs returns the source columns that the rule names anywhere.
func (s selection) inputs() (columns []string) {
	for _, item := range s.items {
		columns = union(columns, item.inputs())
	}
	if s.where != nil {
		columns = union(columns, s.where.Columns)
	}
	return columns
}

// inputsOf returns the source columns that some of the dimension's are made of.
func (s selection) inputsOf(names []string) (columns []string) {
	for _, name := range names {
		item, _ := s.item(name)
		columns = union(columns, item.inputs())
	}
	return columns
}

func (s selection) hashes() bool {
	return slices.ContainsFunc(s.exprs, func(e *rowexpr.Expr) bool { return e.Hashes })
}

// normalItems puts a select list's names in upper case, and leaves its expressions
// as they are. A name keeps its quotes only if it would otherwise not pass for one.
func normalItems(list []string) (normal []string) {
	for _, text := range list {
		text = strings.TrimSpace(text)
		switch name := strings.ToUpper(bareName(text)); {
		case text == star, rowexpr.IsItem(text):
			normal = append(normal, text)
		case name == star, rowexpr.IsItem(name):
			normal = append(normal, "`"+strings.ReplaceAll(name, "`", "``")+"`")
		case name != "":
			normal = append(normal, name)
		}
	}
	return normal
}

// splitItems cuts sink_columns into its items. A list with no expression is cut
// as names are, which may hold quotes and parentheses.
func splitItems(list string) []string {
	if items := rowexpr.Split(list); slices.ContainsFunc(items, rowexpr.IsItem) {
		return items
	}
	return splitNames(list)
}
