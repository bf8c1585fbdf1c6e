package tableprocess

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/rowexpr"
	"github.com/dimflow/dimflow/internal/util/rowkey"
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

	// HashKey is the secret key of hmac(). Without one, a rule that calls it is bad.
	HashKey string
}

// RouterConfig configures a [Router].
type RouterConfig struct {
	Routing

	// Rules must all be good, by [Routing.Validate].
	Rules []Rule

	// Stored holds the rules' tables as the store has them, from its Define or
	// Describe. For one that is not here, the rules' columns are all there is.
	Stored []dim.Table

	// Sources are the source tables, as far as they are known. A rule's * stands
	// for their columns, and for those of Stored.
	Sources []*cdc.Table

	// Refused are bad rules whose tables' rows are rejected, rather than skipped.
	Refused []*RuleError

	// Facts must all be good, by [Routing.CheckFact]. RefusedFacts is as Refused.
	Facts        []FactRule
	RefusedFacts []*RuleError

	// Step, if not nil, is the last stage. It does not see facts.
	Step Step
}

// Router is one version of the rules, compiled: the pipeline that turns changes
// to source tables into changes to dimension tables. It does no I/O of its own,
// and is safe for concurrent use.
type Router struct {
	step       Step
	dimensions map[string]*Dimension
	tables     []dim.Table
	*matcher

	facts       []FactRule
	factSources *matcher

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

	formula string
	named   []string // by its rules, without a star
	stored  bool     // it is among the config's Stored
	masked  []int    // the places of the columns that are a call of mask or hmac
}

// NewRouter compiles the rules, or returns the first bad one's [RuleError].
func NewRouter(config RouterConfig) (*Router, error) {
	good, bad := config.Validate(config.Rules)
	if len(bad) > 0 {
		return nil, bad[0]
	}
	config.Databases = normalNames(config.Databases)
	r := &Router{
		step: config.Step, matcher: newMatcher(config.Routing, good, config.Refused),
		dimensions: map[string]*Dimension{}, plans: map[*cdc.Table]*plan{},
	}
	if err := r.addFacts(config); err != nil {
		return nil, err
	}
	stored := map[string][]string{}
	for _, table := range config.Stored {
		stored[table.Name] = table.Columns
	}
	r.tables = Tables(good)
	for _, table := range r.tables {
		r.dimensions[table.Name] = &Dimension{Table: table, named: table.Columns, stored: stored[table.Name] != nil}
	}
	for _, rule := range good {
		d := r.dimensions[rule.SinkTable]
		if rule.Computes() {
			d.formula += r.RuleFingerprint(rule)
		}
		feeders := r.Feeders(rule, config.Sources)
		if d.Rules = append(d.Rules, rule); rule.HasStar() {
			feeders = slices.DeleteFunc(feeders, func(t *cdc.Table) bool { return rule.parsed().lostMask(t, config.AbsentIsNull) != "" })
			d.Columns = union(rule.parsed().names(feeders...), d.Columns)
		}
		d.SpeltColumns = rule.respell(d.SpeltColumns, feeders)
	}
	for i, table := range r.tables {
		d := r.dimensions[table.Name]
		d.lay(stored[d.Name], config.KeepUnnamedColumns)
		r.tables[i] = d.Table
	}
	return r, nil
}

// lay works out the dimension's layout. A column that held what is now masked is cleared in any case.
func (d *Dimension) lay(stored []string, keepUnnamed bool) {
	whole := d.Table
	whole.Columns = union(stored, d.Columns)
	d.RowLayout = whole.Layout()
	taken, secret := make([]bool, len(whole.Columns)), make([]bool, len(whole.Columns))
	for _, rule := range d.Rules {
		s := rule.parsed()
		for i, name := range whole.Columns {
			item, takes := s.takes(name)
			taken[i], secret[i] = taken[i] || takes, secret[i] || slices.Contains(s.masked, name)
			if item.expr != nil && callsMask.FindString(item.expr.Text) == item.expr.Text {
				d.masked = append(d.masked, i)
			}
		}
	}
	for i := range whole.Columns {
		if !taken[i] && (secret[i] || !keepUnnamed) {
			d.Cleared = append(d.Cleared, i)
		}
	}
}

// Names reports whether a rule, good or refused, names a source table.
func (r *Router) Names(table string) bool { return r.named("", table) != nil }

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
		return dst, 0, r.reject(c, err, rows)
	} else if r.step == nil || !c.Op.IsRow() {
		return routed, 0, nil
	}
	var rejects cdc.Rejects
	kept := routed[:len(dst)]
	for _, change := range routed[len(dst):] {
		j := judge{ctx: ctx, step: r.step}
		result, drop := j.settle(change, r.plan(c.Table).into(r.dimensions[change.Table.Name]), c, rows)
		switch {
		case j.interrupted():
			return dst, 0, j.err
		case j.err != nil:
			rejects = append(rejects, r.reject(c, j.refusal(), rows)...)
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
	p := r.plan(c.Table)
	if p.refusal != nil && c.Op.IsRow() {
		return dst, p.refusal
	}
	routed := dst
	for i := range p.projections {
		routed = append(routed, *c)
		out := &routed[len(routed)-1]
		if err := p.projections[i].apply(out, c, rows); err != nil {
			return dst, err
		} else if out.Op == 0 {
			routed = routed[:len(routed)-1]
		} else if p.masks {
			out.Record = nil // It has the clear values, and would be the dead letter.
		}
	}
	return routed, nil
}

// Read returns what a dimension should hold for a row that one of its source
// tables has, or the zero Row if it should hold nothing. Errors are as from Apply.
func (r *Router) Read(ctx context.Context, d *Dimension, row cdc.Row, rows *cdc.RowBuilder) (cdc.Row, error) {
	c := cdc.Change{Op: cdc.OpRead, Table: row.Table(), After: row, Position: cdc.Position{Medium: cdc.InSnapshot, Name: row.Table().Name}}
	p := r.plan(c.Table).into(d)
	if p == nil {
		return cdc.Row{}, fmt.Errorf("%s does not feed %s", c.Table, d.Name)
	}
	routed := c
	if err := p.apply(&routed, &c, rows); errors.Is(err, errRowTooLarge) || errors.Is(err, rowexpr.ErrTooLarge) {
		return p.keyRow(row, cdc.Row{}, rows), r.reject(&c, err, rows)
	} else if err != nil || r.step == nil || routed.Op == 0 {
		return routed.After, err
	}
	j := judge{ctx: ctx, step: r.step}
	if row = j.stored(routed, routed.After, 0); j.err != nil && !j.interrupted() {
		return routed.After, r.reject(&c, j.refusal(), rows)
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
	plan := r.plan(c.Table)
	if len(plan.projections) == 0 {
		return ""
	}
	p := &plan.projections[0]
	key := []string{p.layout.Name}
	for _, column := range p.layout.Key {
		key = append(key, p.keyPart(column, c.After, c.Before).String())
	}
	return rowkey.Of(key)
}

// MovesRow reports whether c gives a dimension row another key without carrying
// all its columns, so that the stored row must be moved: see [cdc.Selection.Alone].
// With completed, the columns that [Router.Lacks] asks for count as carried.
func (r *Router) MovesRow(c *cdc.Change, completed bool) bool {
	if c.Op != cdc.OpUpdate {
		return false
	}
	projections := r.plan(c.Table).projections
	for i := range projections {
		if p := &projections[i]; p.movesKey(c) && (p.leavesColumns() || !completed && p.isPartial(c)) {
			return true
		}
	}
	return false
}

// MergeKey returns the columns of a source layout that its dimensions' keys are made of.
// An update that keeps them undoes all that an earlier one with that layout and key did.
// It returns nil if each change counts: to a Step, an expression, a fact rule or a refusal.
func (r *Router) MergeKey(table *cdc.Table) (columns []int) {
	p := r.plan(table)
	if r.step != nil || p.refusal != nil || r.WantsFacts(table.Database, table.Name) {
		return nil
	}
	for i := range p.projections {
		if p.projections[i].computes || slices.ContainsFunc(p.projections[i].keyInputs, func(from int) bool { return from < 0 }) {
			return nil
		}
		columns = append(columns, p.projections[i].keyInputs...)
	}
	return columns
}

// Lacks says how to find c's row in its source table, if c is an update that
// lacks columns which the pipeline needs: for a filter or an expression, for the
// Step to judge it or, with toMove, to give it its new key. In the first case
// they are vital: the change is rejected without them.
func (r *Router) Lacks(c *cdc.Change, toMove bool) (by, key []string, vital bool) {
	if c.Op != cdc.OpUpdate {
		return nil, nil, false
	}
	var needy *projection
	projections := r.plan(c.Table).projections
	for i := 0; i < len(projections) && !vital; i++ {
		p := &projections[i]
		if p.computes && (p.isPartial(c) || p.filter != nil && p.lacksAny(c, p.filter.Places)) {
			action, _ := p.decide(c)
			vital = action == lookUp
		}
		if vital || needy == nil && (r.step != nil || toMove && p.movesKey(c)) && p.isPartial(c) {
			needy = p
		}
	}
	if needy == nil {
		return nil, nil, false
	}
	for _, from := range needy.keyInputs {
		key = append(key, dim.Text(either(c.After, c.Before, from)).String())
	}
	return needy.keyNames, key, vital
}

// Outgrows reports whether a source layout has a column that a rule's * takes,
// and its dimension lacks. A router with it among its Sources has the column.
func (r *Router) Outgrows(table *cdc.Table) bool { return r.plan(table).outgrows }

// plan is what to do with the changes under one source layout.
type plan struct {
	projections []projection
	refusal     *RuleError
	outgrows    bool
	facts       factPlan

	masks    bool
	harmless []int // the columns that a dead letter may hold, if masks
}

func (p *plan) into(d *Dimension) *projection {
	for i := range p.projections {
		if p.projections[i].layout == d.RowLayout {
			return &p.projections[i]
		}
	}
	return nil
}

// maxPlans bounds the layouts remembered, which a schemaless stream can make without end.
const maxPlans = 8192

func (r *Router) plan(table *cdc.Table) *plan {
	r.mu.RLock()
	p := r.plans[table]
	r.mu.RUnlock()
	if p != nil {
		return p
	}
	p = &plan{}
	var rules []Rule // of either kind, as what one masks must be in no letter of the other
	p.facts, rules = r.planFacts(table)
	if s := r.match(table.Database, table.Name); s != nil {
		for _, rule := range s.rules {
			d := r.dimensions[rule.SinkTable]
			p.projections = append(p.projections, newProjection(rule, d, table, r.routing))
			isNew := func(name string) bool { return d.RowLayout.Index(name) < 0 }
			switch lost := rule.parsed().lostMask(table, r.routing.AbsentIsNull); {
			case !rule.HasStar() || !slices.ContainsFunc(rule.parsed().names(table), isNew):
			case lost == "":
				p.outgrows = true
			case !d.stored: // Its name may be misspelt, and to take no column would lose the row.
				p.refusal = &RuleError{Rule: rule, Err: errLostMask(lost)}
			}
		}
		rules = append(rules, s.rules...)
		for _, bad := range s.refusals {
			p.refusal, rules = bad, append(rules, bad.Rule)
		}
	}
	p.masks, p.facts.unmasked, p.harmless = secrecy(rules, table)
	p.facts.masks = p.masks
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.plans) >= maxPlans {
		clear(r.plans)
	}
	r.plans[table] = p
	return p
}
