package tableprocess

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/util/rowkey"
	"github.com/dimflow/dimflow/internal/util/wildcard"
)

// Routing says how rules apply to changes. The zero value is safe.
type Routing struct {
	// Databases are the source databases to take, in any letter case, with *
	// as a wildcard. The default is all.
	Databases []string

	// AbsentIsNull reads a column that an update lacks as NULL. By default such a
	// column is unchanged, which is what binlog_row_image=MINIMAL means.
	AbsentIsNull bool

	// KeepUnnamedColumns leaves alone the stored columns that no rule names.
	// By default they are cleared, so that an old value never passes as current.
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

	// Refused are bad rules whose tables' rows are rejected, rather than skipped.
	Refused []*RuleError

	// Step, if not nil, is the last stage.
	Step Step
}

// Router is one version of the rules, compiled: the pipeline that turns changes
// to source tables into changes to dimension tables. It does no I/O of its own,
// and is safe for concurrent use.
type Router struct {
	routing    Routing
	step       Step
	dimensions map[string]*Dimension
	sources    map[string]*source // by their tables' names, in lower case

	mu    sync.RWMutex
	plans map[*cdc.Table]*plan
}

// Dimension is a table that rules feed. It must not be modified.
type Dimension struct {
	dim.Table // as its rules want it
	Rules     []Rule

	// RowLayout is that of its rows: the store's columns, then those that it lacks.
	RowLayout *cdc.Table

	// Cleared are the places in RowLayout of the columns that no rule names, and that must be NULL.
	Cleared []int
}

// source is what the rules say of one source table.
type source struct {
	rules       []Rule
	refusal     *RuleError
	fingerprint string
}

// NewRouter compiles the rules, or returns the first bad one's [RuleError].
func NewRouter(config RouterConfig) (*Router, error) {
	good, bad := Validate(config.Rules)
	if len(bad) > 0 {
		return nil, bad[0]
	}
	r := &Router{
		routing: config.Routing, step: config.Step,
		dimensions: map[string]*Dimension{}, sources: map[string]*source{}, plans: map[*cdc.Table]*plan{},
	}
	r.routing.Databases = normalNames(config.Databases)
	stored := map[string][]string{}
	for _, table := range config.Stored {
		stored[table.Name] = table.Columns
	}
	for _, table := range Tables(good) {
		whole := table
		whole.Columns = union(stored[table.Name], table.Columns)
		d := &Dimension{Table: table, RowLayout: whole.Layout()}
		for i, name := range whole.Columns {
			if !config.KeepUnnamedColumns && !slices.Contains(table.Columns, name) {
				d.Cleared = append(d.Cleared, i)
			}
		}
		r.dimensions[table.Name] = d
	}
	for _, refusal := range config.Refused {
		r.sources[refusal.Rule.normal().SourceTable] = &source{refusal: refusal}
	}
	for _, rule := range good {
		d, s := r.dimensions[rule.SinkTable], r.sources[rule.SourceTable]
		if s == nil {
			s = &source{}
			r.sources[rule.SourceTable] = s
		}
		d.Rules, s.rules = append(d.Rules, rule), append(s.rules, rule)
		s.fingerprint = fingerprint(s.rules)
	}
	return r, nil
}

// match is the first stage. It returns nil for a table that no rule takes. A
// message that names no database is taken, as to skip it might lose its row.
func (r *Router) match(database, table string) *source {
	s := r.sources[strings.ToLower(table)]
	if s == nil || len(r.routing.Databases) > 0 && database != "" &&
		!slices.ContainsFunc(r.routing.Databases, func(pattern string) bool { return wildcard.MatchFold(pattern, database) }) {
		return nil
	}
	return s
}

// Names reports whether a rule, good or refused, names a source table.
func (r *Router) Names(table string) bool { return r.sources[strings.ToLower(table)] != nil }

// Wants reports whether the rules have any use for a table. It is a [cdc.TableFilter].
func (r *Router) Wants(database, table string) bool { return r.match(database, table) != nil }

// Apply appends to dst what a change becomes in each dimension that its table
// feeds, and builds the rows with rows. It also says how many of those the Step
// dropped. Changes that are about a whole table pass only [Router.Route].
//
// A change that can never be applied gives [cdc.Rejects], beside what the other
// dimensions get of it. Any other error is the Step's, and the call may be repeated.
func (r *Router) Apply(ctx context.Context, dst []cdc.Change, c *cdc.Change, rows *cdc.RowBuilder) (_ []cdc.Change, dropped int, _ error) {
	routed, err := r.Route(dst, c, rows)
	if err != nil {
		return dst, 0, cdc.Rejects{c.Reject(err)}
	} else if r.step == nil || !c.Op.IsRow() {
		return routed, 0, nil
	}
	var rejects cdc.Rejects
	kept := routed[:len(dst)]
	for i, change := range routed[len(dst):] {
		j := judge{ctx: ctx, step: r.step}
		result, drop := j.settle(change, &r.plan(c).projections[i], c, rows)
		switch {
		case j.interrupted():
			return dst, 0, j.err
		case j.err != nil:
			rejects = append(rejects, c.Reject(j.refusal()))
		case result.Op != 0:
			kept = append(kept, result)
		}
		if drop && j.err == nil {
			dropped++
		}
	}
	return kept, dropped, rejects.Err()
}

// Route is [Router.Apply] without the Step. Schema changes give nothing.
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
		routed = append(routed, *c)
		if err := p.projections[i].apply(&routed[len(routed)-1], c, rows); err != nil {
			return dst, err
		}
	}
	return routed, nil
}

// Read returns what a dimension should hold for a row that one of its source
// tables has, or the zero Row if it should hold nothing. Errors are as from Apply.
func (r *Router) Read(ctx context.Context, d *Dimension, row cdc.Row, rows *cdc.RowBuilder) (cdc.Row, error) {
	c := cdc.Change{Op: cdc.OpRead, Table: row.Table(), After: row, Position: cdc.Position{Medium: cdc.InSnapshot, Name: row.Table().Name}}
	projections := r.plan(&c).projections
	i := slices.IndexFunc(projections, func(p projection) bool { return p.layout == d.RowLayout })
	if i < 0 {
		return cdc.Row{}, fmt.Errorf("%s does not feed %s", c.Table, d.Name)
	}
	routed := c
	if err := projections[i].apply(&routed, &c, rows); err != nil || r.step == nil {
		return routed.After, err
	}
	j := judge{ctx: ctx, step: r.step}
	if row = j.stored(routed, routed.After, 0); j.err != nil && !j.interrupted() {
		return routed.After, cdc.Rejects{c.Reject(j.refusal())}
	}
	return row, j.err
}

// Retains reports whether the Step keeps a stored row that its source no longer has.
func (r *Router) Retains(ctx context.Context, stored cdc.Row) (bool, error) {
	j := judge{ctx: ctx, step: r.step}
	if retains := r.step != nil && j.retains(cdc.Change{Table: stored.Table()}, stored); !j.interrupted() {
		return retains || j.err != nil, nil // It would have rejected the delete.
	}
	return false, j.err
}

// Key returns text that is equal for the changes of one dimension row.
func (r *Router) Key(c *cdc.Change) string {
	p := r.plan(c)
	if len(p.projections) == 0 {
		return ""
	}
	return rowkey.Of(append(p.projections[0].key(c), p.projections[0].layout.Name))
}

// MovesRow reports whether c gives a dimension row another key without carrying
// all its columns. It is a [cdc.Selection.Alone].
func (r *Router) MovesRow(c *cdc.Change) bool {
	return c.Op == cdc.OpUpdate &&
		slices.ContainsFunc(r.plan(c).projections, func(p projection) bool { return c.Changes(p.keySources) && p.isPartial(c, true) })
}

// Lacks says how to find c's row in its source table, if c is an update that
// lacks columns which the pipeline needs: for the Step to judge it or, with
// toMove, to give it its new key.
func (r *Router) Lacks(c *cdc.Change, toMove bool) (by, key []string) {
	if c.Op != cdc.OpUpdate {
		return nil, nil
	}
	projections := r.plan(c).projections
	for i := range projections {
		if p := &projections[i]; (r.step != nil || toMove && c.Changes(p.keySources)) && p.isPartial(c, false) {
			return p.keyNames, p.key(c)
		}
	}
	return nil, nil
}

// plan is what to do with the changes under one source layout.
type plan struct {
	projections []projection
	refusal     *RuleError
}

// maxPlans bounds the layouts remembered, which a schemaless stream can make without end.
const maxPlans = 8192

func (r *Router) plan(c *cdc.Change) *plan {
	r.mu.RLock()
	p := r.plans[c.Table]
	r.mu.RUnlock()
	if p != nil {
		return p
	}
	p = &plan{}
	if s := r.match(c.Table.Database, c.Table.Name); s != nil {
		p.refusal = s.refusal
		for _, rule := range s.rules {
			p.projections = append(p.projections, newProjection(rule, r.dimensions[rule.SinkTable], c.Table, r.routing.AbsentIsNull))
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.plans) >= maxPlans {
		clear(r.plans)
	}
	r.plans[c.Table] = p
	return p
}
