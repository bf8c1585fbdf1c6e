package tableprocess

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/jsonrow"
	"github.com/dimflow/dimflow/internal/rowexpr"
)

// A fact is what a row was at one time, so MySQL's row of today cannot complete it.
var errPartialFact = errors.New("the change lacks columns that sink_where or an expression needs: " +
	"set binlog_row_image=FULL; if messages leave out NULLs, read absent as NULL")

// addFacts takes each of the fact rules once.
func (r *Router) addFacts(config RouterConfig) error {
	var rules []Rule
	for _, fact := range config.Facts {
		if bad := config.CheckFact(fact, nil); bad != nil {
			return bad
		} else if !slices.ContainsFunc(r.facts, fact.Equal) {
			r.facts, rules = append(r.facts, fact), append(rules, fact.compiled())
		}
	}
	r.factSources = newMatcher(config.Routing, rules, config.RefusedFacts)
	return nil
}

// WantsFacts reports whether a fact rule, good or refused, takes a table. It is a [cdc.TableFilter].
func (r *Router) WantsFacts(database, table string) bool {
	return r.factSources.match(database, table) != nil
}

// RouteFacts calls send with each message that the fact rules make of changes, in
// order. A snapshot's rows make none. All messages about one row have the same bytes
// in row, and those and the message last only during the call.
//
// It returns [cdc.Rejects] for the changes that can never be sent, or for which send
// returns Rejects, and has then sent the others. Any other error is send's.
func (r *Router) RouteFacts(changes []cdc.Change, send func(topic string, row, message []byte) error) error {
	var rejects cdc.Rejects
	var plan *factPlan
	var row, message []byte
	ev := evaluators.Get().(*rowexpr.Evaluator)
	defer evaluators.Put(ev)
	for i := range changes {
		c := &changes[i]
		if i == 0 || c.Table != changes[i-1].Table {
			plan = &r.plan(c.Table).facts
		}
		if !c.Op.IsRow() || c.Op == cdc.OpRead {
			continue
		}
		cause := plan.refusal
		for _, form := range plan.forms[c.Op] {
			var err error
			if message, err = form.append(message[:0], c, ev); err == nil && len(message) > 0 {
				row = plan.appendRow(row[:0], c)
				if err = send(form.topic, row, message); err != nil {
					refused, only := errors.AsType[cdc.Rejects](err)
					if !only {
						return err
					}
					err = refused[0].Err
				}
			}
			if err != nil {
				cause = fmt.Errorf("this row of %s cannot go to topic %s: %w", c.Table, form.topic, err)
			}
		}
		if cause != nil {
			rejects = append(rejects, plan.reject(c, cause))
		}
	}
	return rejects.Err()
}

// factPlan is what the fact rules do with the changes under one source layout.
type factPlan struct {
	forms   [cdc.OpDelete + 1][]*factForm // by operation
	key     []int                         // the columns that tell a row from the others
	refusal error

	masks    bool
	unmasked []int // the columns that a dead letter may hold, if masks
}

// planFacts also returns the rules, good and refused, that take the table.
func (r *Router) planFacts(table *cdc.Table) (p factPlan, rules []Rule) {
	s := r.factSources.match(table.Database, table.Name)
	if s == nil {
		return p, nil
	}
	for _, bad := range s.refusals {
		p.refusal, rules = bad, append(rules, bad.Rule)
	}
	key := []string{"id"}
	for _, fact := range r.facts {
		rule := fact.compiled()
		if !rule.Takes(table.Database, table.Name) {
			continue
		}
		if rules = append(rules, rule); len(fact.Rule.Key) > 0 {
			key = fact.Rule.Key // One for all of the table's rules, or a row's operations would part.
		}
		form := newFactForm(fact, table, r.routing)
		for _, op := range factOperations[fact.Operation] {
			p.forms[op] = append(p.forms[op], form)
		}
	}
	if p.key = table.Key; len(p.key) == 0 {
		for _, name := range key {
			p.key = append(p.key, table.Index(name))
		}
	}
	return p, rules
}

// appendRow appends the text that picks the partition of a row's messages. It must never change.
func (p *factPlan) appendRow(dst []byte, c *cdc.Change) []byte {
	for n, column := range p.key {
		if n > 0 {
			dst = append(dst, 0)
		}
		dst = append(dst, either(c.After, c.Before, column).String()...)
	}
	return dst
}

// reject returns a letter from which the fact can be sent again, but for the columns that a rule masks.
func (p *factPlan) reject(c *cdc.Change, cause error) *cdc.Reject {
	letter := *c
	if p.masks {
		letter.Record, letter.Before, letter.After = nil, only(c.Before, p.unmasked), only(c.After, p.unmasked)
	}
	reject := letter.Reject(cause)
	if letter.Record == nil && !c.Time.IsZero() {
		reject.Record = append(jsonrow.AppendInt(reject.Record[:len(reject.Record)-1], `,"ts":`, c.Time.Unix()), '}')
	}
	return reject
}

// factForm makes one rule's messages of one source layout.
type factForm struct {
	topic        string
	members      []member
	filter       *rowexpr.Bound // or nil
	withTime     bool
	absentIsNull bool
	unfit        error // the table has lost a column that an expression reads
}

// member is a source column or an expression, under its name in a message.
type member struct {
	label  string
	column int
	expr   *rowexpr.Bound
}

func newFactForm(fact FactRule, table *cdc.Table, routing Routing) *factForm {
	rule := fact.compiled()
	s := rule.parsed()
	_, hasOwnTime := fact.alias("TS")
	f := &factForm{topic: fact.Rule.SinkTable, withTime: fact.WithTime && !hasOwnTime, absentIsNull: routing.AbsentIsNull}
	if table.Complete {
		f.unfit = rule.checkAgainst(table)
	} else if name := s.lostMask(table, routing.AbsentIsNull); name != "" {
		f.unfit = errLostMask(name)
	}
	if s.where != nil {
		f.filter = s.where.Bind(table, routing.HashKey)
	}
	for _, name := range s.names(table) {
		item, _ := s.takes(name)
		m := member{column: slices.IndexFunc(table.Columns, func(c cdc.Column) bool { return strings.ToUpper(c.Name) == item.source })}
		spelling, renamed := fact.alias(name)
		switch {
		case item.expr != nil:
			m.expr = item.expr.Bind(table, routing.HashKey)
		case m.column < 0:
			continue
		case !renamed:
			spelling = table.Columns[m.column].Name
		}
		if m.label = jsonrow.Label(spelling); spelling != "ts" || !f.withTime {
			f.members = append(f.members, m)
		}
	}
	return f
}

// append appends c's message, or nothing if its row does not pass the filter.
func (f *factForm) append(dst []byte, c *cdc.Change, ev *rowexpr.Evaluator) ([]byte, error) {
	if f.unfit != nil {
		return dst, f.unfit
	}
	image := rowexpr.Image{Row: c.Row(), Rest: c.Before, AbsentIsNull: f.absentIsNull || c.Op == cdc.OpInsert}
	if image.AbsentIsNull {
		image.Rest = cdc.Row{}
	}
	if f.filter != nil {
		switch passes, known, err := ev.Test(f.filter, image); {
		case err == nil && !known:
			return dst, errPartialFact
		case err != nil || !passes:
			return dst, err
		}
	}
	start := len(dst)
	for i := range f.members {
		m := &f.members[i]
		v := either(image.Row, image.Rest, m.column)
		if m.expr != nil {
			var err error
			if v, err = ev.Value(m.expr, image); err != nil {
				return dst, err
			} else if v.IsAbsent() {
				return dst, errPartialFact
			}
		}
		if !v.IsAbsent() {
			dst = jsonrow.AppendValue(append(dst, m.label...), v)
		}
	}
	if f.withTime && !c.Time.IsZero() {
		dst = jsonrow.AppendInt(dst, `,"ts":`, c.Time.Unix())
	}
	return jsonrow.Enclose(dst, start, '{', '}'), nil
}
