package tableprocess

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/util/wildcard"
)

// Routing says how rules apply to changes. The zero value is safe.
type Routing struct {
	// Databases are the source databases to take, in any letter case, with *
	// as a wildcard. The default is all.
	Databases []string

	// AbsentIsNull reads a column that an update lacks as NULL, for a Maxwell
	// with output_nulls=false. By default such a column is unchanged, which is
	// what binlog_row_image=MINIMAL means.
	AbsentIsNull bool

	// KeepUnnamedColumns leaves alone the stored columns that no rule names.
	// By default a row's next write clears them, so that an old value never
	// passes as current.
	KeepUnnamedColumns bool
}

// RouterConfig configures a [Router].
type RouterConfig struct {
	Routing

	// Rules must all be good, by [Validate].
	Rules []Rule

	// Stored holds the rules' tables as the store has them, from its Define or
	// Describe. For one that is not here, the rules' columns are all there is.
	Stored []dim.Table

	// Refused are bad rules whose tables' rows Route fails, rather than skips.
	Refused []*RuleError
}

// Router turns changes to source tables into changes to dimension tables, by
// one version of the rules. It is safe for concurrent use.
type Router struct {
	routing Routing
	routes  map[string][]*route // by source table
	refused map[string]*RuleError

	mu    sync.RWMutex
	plans map[*cdc.Table]*plan
}

// route is a rule with its table's layout.
type route struct {
	Rule
	layout *cdc.Table
	named  []string // by any of the table's rules
}

// NewRouter returns a router, or the first bad rule's [RuleError].
func NewRouter(config RouterConfig) (*Router, error) {
	good, bad := Validate(config.Rules)
	if len(bad) > 0 {
		return nil, bad[0]
	}
	r := &Router{
		routing: config.Routing,
		routes:  map[string][]*route{},
		refused: map[string]*RuleError{},
		plans:   map[*cdc.Table]*plan{},
	}
	r.routing.Databases = nil
	for _, pattern := range normalNames(config.Databases) {
		r.routing.Databases = append(r.routing.Databases, strings.ToLower(pattern))
	}
	stored := map[string][]string{}
	for _, table := range config.Stored {
		stored[table.Name] = table.Columns
	}
	targets := map[string]route{}
	for _, table := range Tables(good) {
		named := table.Columns
		table.Columns = union(stored[table.Name], named)
		targets[table.Name] = route{layout: table.Layout(), named: named}
	}
	for _, rule := range good {
		target := targets[rule.SinkTable]
		target.Rule = rule
		r.routes[rule.SourceTable] = append(r.routes[rule.SourceTable], &target)
	}
	for _, refusal := range config.Refused {
		r.refused[refusal.Rule.normal().SourceTable] = refusal
	}
	return r, nil
}

// Names reports whether a rule, good or refused, names a source table.
func (r *Router) Names(table string) bool {
	table = strings.ToLower(table)
	return r.routes[table] != nil || r.refused[table] != nil
}

// Wants reports whether Route has any use for a table. It is a [cdc.TableFilter].
func (r *Router) Wants(database, table string) bool {
	return r.Names(table) && (len(r.routing.Databases) == 0 ||
		slices.ContainsFunc(r.routing.Databases, func(pattern string) bool { return wildcard.MatchFold(pattern, database) }))
}

// Rules returns the rules that apply to a source table.
func (r *Router) Rules(database, table string) []Rule {
	if !r.Wants(database, table) {
		return nil
	}
	var rules []Rule
	for _, route := range r.routes[strings.ToLower(table)] {
		rules = append(rules, route.Rule)
	}
	return rules
}

// Route appends to dst the change as each of its table's rules sees it, and
// builds the rows with rows. Schema changes give nothing.
//
// A routed change is under the dimension's layout, with text values. Its Before
// holds only the key, and is set only for a delete or a change of key. On an
// error the change can never be routed, and dst is returned as it was.
func (r *Router) Route(dst []cdc.Change, c *cdc.Change, rows *cdc.RowBuilder) ([]cdc.Change, error) {
	if c.Op == cdc.OpSchema {
		return dst, nil
	}
	p := r.plan(c)
	if p.refusal != nil && c.Op.IsRow() {
		return dst, p.refusal
	}
	routed := dst
	for i := range p.projections {
		projection := &p.projections[i]
		routed = append(routed, *c)
		out := &routed[len(routed)-1]
		out.Table, out.Before, out.After = projection.layout, cdc.Row{}, cdc.Row{}
		if !c.Op.IsRow() {
			continue
		}
		if err := projection.apply(out, c, rows); err != nil {
			return dst, fmt.Errorf("this row of %s cannot go to %s: %w", c.Table, projection.layout.Name, err)
		}
	}
	return routed, nil
}

// ChangesKey reports whether c gives a dimension row another key. It builds no rows.
func (r *Router) ChangesKey(c *cdc.Change) bool {
	return c.Op == cdc.OpUpdate &&
		slices.ContainsFunc(r.plan(c).projections, func(p projection) bool { return p.changesKey(c) })
}

// Key returns text that is equal for the changes of one dimension row.
func (r *Router) Key(c *cdc.Change) string {
	p := r.plan(c)
	if len(p.projections) == 0 {
		return ""
	}
	first := &p.projections[0]
	key := first.layout.Name
	for _, column := range first.layout.Key {
		key += "\x00" + either(c.After, c.Before, first.sources[column]).String()
	}
	return key
}

// maxPlans bounds the layouts remembered, which a schemaless stream can make without end.
const maxPlans = 8192

func (r *Router) plan(c *cdc.Change) *plan {
	source := c.Table
	r.mu.RLock()
	p := r.plans[source]
	r.mu.RUnlock()
	if p != nil {
		return p
	}
	p = &plan{}
	if r.Wants(source.Database, source.Name) {
		name := strings.ToLower(source.Name)
		p.refusal = r.refused[name]
		for _, route := range r.routes[name] {
			p.projections = append(p.projections, newProjection(route, c, r.routing))
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.plans) >= maxPlans {
		clear(r.plans)
	}
	r.plans[source] = p
	return p
}
