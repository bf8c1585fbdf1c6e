package dimjoin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/rowexpr"
)

// plan is a query whose names have been looked up. Each column that it reads
// has a slot in a frame, which holds the values for one fact.
type plan struct {
	width  int   // of a frame
	fact   *step // has only columns
	steps  []*step
	before []*rowexpr.Bound // the part of WHERE that needs only the fact
	after  []*rowexpr.Bound
	items  []item

	// bare are the dimensions' columns that are named with no table, and so must not be a fact's too.
	bare []rowexpr.Reference
}

// step is one table of the query.
type step struct {
	rowexpr.Table
	index  int        // in plan.steps
	layout *cdc.Table // nil for the facts, if theirs is not known

	columns []string // that the query reads
	slots   []int    // of each
	places  []int    // in the query's text, of each

	key  []*rowexpr.Bound // in the order of the layout's
	rest []*rowexpr.Bound // of ON
}

// item is a column of the result or, with no expression, all of the fact's.
type item struct {
	name string
	*rowexpr.Bound
}

// planner makes a plan. It keeps its first error, and goes on harmlessly after one.
type planner struct {
	plan
	*Query
	tables  []*step // the fact, and then the steps
	hashKey string
	err     error
}

// newPlan takes a layout for each of the query's tables.
func newPlan(q *Query, layouts []*cdc.Table, hashKey string) (*plan, error) {
	p := &planner{Query: q, hashKey: hashKey}
	for i, table := range q.syntax.Tables {
		p.tables = append(p.tables, &step{Table: table, index: i - 1, layout: layouts[i]})
	}
	p.fact, p.steps = p.tables[0], p.tables[1:]
	for _, selected := range q.syntax.Items {
		p.planItem(selected)
	}
	for _, s := range p.steps {
		p.planStep(s)
	}
	for _, condition := range q.syntax.Where {
		if bound, last := p.bind(condition.Expr, p.tables); last == 0 {
			p.before = append(p.before, bound)
		} else {
			p.after = append(p.after, bound)
		}
	}
	return &p.plan, p.err
}

func (p *planner) fail(at int, format string, args ...any) {
	p.err = cmp.Or(p.err, p.syntax.ErrorAt(at, format, args...))
}

func (p *planner) planItem(selected rowexpr.Item) {
	add := func(name string, bound *rowexpr.Bound) {
		if slices.ContainsFunc(p.items, func(other item) bool { return strings.EqualFold(other.name, name) }) {
			p.fail(selected.At, "%s is selected twice: name the columns, and rename one with AS", cmp.Or(name, "*"))
		}
		p.items = append(p.items, item{name, bound})
	}
	switch table := p.aliased(selected.Name); {
	case selected.Expr != nil:
		bound, _ := p.bind(selected.Expr, p.tables)
		add(selected.Name, bound)
	case table == 0:
		add("", nil)
	case table > 0 || selected.Name == "":
		p.fail(selected.At, "name a dimension's columns one by one; only %s.* is allowed", p.fact.Alias)
	default:
		p.fail(selected.At, "no table is called %s", selected.Name)
	}
}

// planStep finds the value of each key column in ON. All else there is tested on the row that is found.
func (p *planner) planStep(s *step) {
	visible, key := p.tables[:s.index+2], keyOf(s.layout)
	s.key = make([]*rowexpr.Bound, len(key))
	for _, condition := range s.On {
		if part, value := p.keyPart(s, condition, visible); part >= 0 {
			s.key[part] = value
		} else {
			bound, _ := p.bind(condition.Expr, visible)
			s.rest = append(s.rest, bound)
		}
	}
	if len(key) == 0 {
		p.fail(s.At, "%s has no primary key to join on", s.Name)
	} else if missing := slices.Index(s.key, nil); missing >= 0 {
		p.fail(s.At, "a join is on the dimension's whole key: ON needs %s.%s = a value from the tables before it",
			s.Alias, strings.ToLower(s.layout.Columns[key[missing]].Name))
	}
}

// keyPart returns the key column that a condition gives its first value, or -1.
func (p *planner) keyPart(s *step, condition rowexpr.Condition, visible []*step) (int, *rowexpr.Bound) {
	own := func(r rowexpr.Reference) bool { return visible[p.owner(r, visible)] == s }
	for i, side := range condition.Sides {
		other := condition.Sides[1-i]
		if side == nil || !side.IsColumn || !own(side.References[0]) || slices.ContainsFunc(other.References, own) {
			continue
		}
		if part := slices.Index(keyOf(s.layout), s.layout.Index(side.References[0].Column)); part >= 0 && s.key[part] == nil {
			value, _ := p.bind(other, visible)
			return part, value
		}
	}
	return -1, nil
}

// bind also returns the place of the last table that the expression reads.
func (p *planner) bind(e *rowexpr.Expr, visible []*step) (_ *rowexpr.Bound, last int) {
	slots := make([]int, len(e.References))
	for i, r := range e.References {
		owner := p.owner(r, visible)
		s := visible[owner]
		column := indexOf(s.columns, r.Column)
		if column < 0 {
			column = len(s.columns)
			s.columns, s.slots, s.places = append(s.columns, r.Column), append(s.slots, p.width), append(s.places, r.At)
			p.width++
		}
		slots[i], last = s.slots[column], max(last, owner)
	}
	return e.BindValues(slots, p.hashKey), last
}

// owner returns the place of the table that has a column.
func (p *planner) owner(r rowexpr.Reference, visible []*step) (owner int) {
	if r.Table != "" {
		if owner = p.aliased(r.Table); owner < 0 || owner >= len(visible) {
			p.fail(r.At, "no table up to here is called %s", r.Table)
			return 0
		}
	}
	for i, s := range visible {
		if r.Table != "" || s.layout == nil || s.layout.Index(r.Column) < 0 || i == 0 {
			continue
		}
		if owner > 0 {
			p.fail(r.At, ambiguous, r.Column)
		}
		owner, p.bare = i, append(p.bare, r)
	}
	if s := visible[owner]; s.layout != nil && s.layout.Index(r.Column) < 0 {
		p.fail(r.At, "%s has no column %s, only %s", s.Name, r.Column, strings.Join(namesOf(s.layout), ", "))
	}
	return owner
}

const ambiguous = "two tables have a column %s: put its table's alias before it"

// keyOf returns the columns that tell a table's rows apart, if it has any.
func keyOf(layout *cdc.Table) []int {
	if len(layout.Key) > 0 {
		return layout.Key
	}
	return layout.UniqueKey
}

func namesOf(layout *cdc.Table) (names []string) {
	for _, column := range layout.Columns {
		names = append(names, column.Name)
	}
	return names
}

func keyNames(layout *cdc.Table) (names []string) {
	for _, i := range keyOf(layout) {
		names = append(names, layout.Columns[i].Name)
	}
	return names
}

func indexOf(names []string, name string) int {
	return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}
