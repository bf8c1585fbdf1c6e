package dimjoin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/rowexpr"
)

const maxShapes = 256

// finder looks up one dimension for some facts. For each whose row it finds, it
// fills the step's slots of the frame, and sets found.
type finder func(ctx context.Context, s *step, facts []*fact) error

// fact is a change on its way through a plan.
type fact struct {
	*cdc.Change
	shape *shape
	frame []cdc.Value
	key   []cdc.Value // for the step under way
	found bool
	gone  bool // filtered out, dropped or rejected
}

// joiner runs a plan, one step at a time for a whole batch of facts. It
// reuses its memory, and so allocates nothing for a fact.
type joiner struct {
	query  *Query
	plan   *plan
	config *Config

	// keepsUnmatched makes a reject of each fact that an inner join drops.
	keepsUnmatched bool

	joined  []cdc.Change
	rejects cdc.Rejects
	counts  Stats

	shapes    map[*cdc.Table]*shape
	facts     []fact
	asking    []*fact
	values    []cdc.Value
	evaluator rowexpr.Evaluator
	rows      cdc.RowBuilder
}

// join adds the results for some facts to joined and rejects.
func (j *joiner) join(ctx context.Context, changes []cdc.Change, find finder) error {
	j.load(changes)
	for _, s := range j.plan.steps {
		j.asking = j.asking[:0]
		for i := range j.facts {
			if f := &j.facts[i]; !f.gone && j.setKey(f, s) {
				j.asking = append(j.asking, f)
			}
		}
		if len(j.asking) > 0 {
			if err := find(ctx, s, j.asking); err != nil {
				return err
			}
		}
		for i := range j.facts {
			if f := &j.facts[i]; !f.gone && (!f.found || s.rest != nil) {
				j.settle(f, s)
			}
		}
	}
	for i := range j.facts {
		if f := &j.facts[i]; !f.gone && j.keeps(f, j.plan.after) {
			j.emit(f)
		}
	}
	return nil
}

func (j *joiner) load(changes []cdc.Change) {
	p, longestKey := j.plan, 0
	for _, s := range p.steps {
		longestKey = max(longestKey, len(s.key))
	}
	width := p.width + longestKey
	j.values = slices.Grow(j.values[:0], len(changes)*width)[:len(changes)*width]
	j.facts = slices.Grow(j.facts[:0], len(changes))[:len(changes)]
	j.counts.Facts += int64(len(changes))
	var s *shape
	for i := range changes {
		if i == 0 || changes[i].Table != changes[i-1].Table {
			s = j.shapeOf(changes[i].Table)
		}
		f, values := &j.facts[i], j.values[i*width:][:width]
		*f = fact{Change: &changes[i], shape: s, frame: values[:p.width], key: values[p.width:]}
		if err := cmp.Or(f.shape.err, j.read(f)); err != nil {
			j.reject(f, err)
		} else {
			j.keeps(f, p.before)
		}
	}
}

func (j *joiner) shapeOf(layout *cdc.Table) *shape {
	s := j.shapes[layout]
	if s == nil {
		if j.shapes == nil || len(j.shapes) >= maxShapes {
			j.shapes = map[*cdc.Table]*shape{}
		}
		s = newShape(j.query, j.plan, layout, j.config.Key)
		j.shapes[layout] = s
	}
	return s
}

// read puts the fact's own columns in its frame.
func (j *joiner) read(f *fact) error {
	own := j.plan.fact
	for i, place := range f.shape.places {
		v := valueAfter(f.Change, place)
		if v.IsAbsent() {
			if v = cdc.Null(); !j.config.AbsentIsNull || place >= 0 && f.Table.Complete {
				return j.query.syntax.ErrorAt(own.places[i], "the fact has no column %s; %s", own.columns[i], adviceOnAbsent(f.Table, place))
			}
		}
		f.frame[own.slots[i]] = v
	}
	return nil
}

func adviceOnAbsent(layout *cdc.Table, place int) string {
	if place >= 0 && layout.Complete {
		return "MySQL logs it under binlog_row_image=FULL"
	}
	return "correct its name or, if the producer leaves NULL out, take absent columns as NULL"
}

// setKey reports whether there is a key to look up: NULL equals none.
func (j *joiner) setKey(f *fact, s *step) bool {
	f.key, f.found = f.key[:len(s.key)], false
	for i, part := range s.key {
		if f.key[i] = j.value(f, part); f.key[i].IsNull() {
			return false
		}
	}
	return true
}

// settle tests the rest of ON, and deals with a fact that has no row.
func (j *joiner) settle(f *fact, s *step) {
	switch {
	case f.found && j.passes(f, s.rest), f.gone:
	case s.Left:
		for _, slot := range s.slots {
			f.frame[slot] = cdc.Null()
		}
	case f.found:
		f.gone = true
		j.counts.Filtered++
	default:
		f.gone = true
		if j.counts.Unmatched++; j.keepsUnmatched {
			j.rejects = append(j.rejects, f.Reject(fmt.Errorf("%w: %s", errUnmatched, s.Name)))
		}
	}
}

// keeps applies conditions of WHERE.
func (j *joiner) keeps(f *fact, conditions []*rowexpr.Bound) bool {
	if !j.passes(f, conditions) && !f.gone {
		f.gone = true
		j.counts.Filtered++
	}
	return !f.gone
}

func (j *joiner) passes(f *fact, conditions []*rowexpr.Bound) bool {
	for _, condition := range conditions {
		passes, _, err := j.evaluator.Test(condition, rowexpr.Image{Row: f.After, Values: f.frame})
		if err != nil {
			j.reject(f, err)
		}
		if !passes || f.gone {
			return false
		}
	}
	return true
}

// value returns NULL if it rejects the fact.
func (j *joiner) value(f *fact, e *rowexpr.Bound) cdc.Value {
	if e.IsColumn {
		return f.frame[e.Places[0]]
	}
	v, err := j.evaluator.Value(e, rowexpr.Image{Row: f.After, Values: f.frame})
	if err != nil {
		j.reject(f, err)
		return cdc.Null()
	}
	return v
}

func (j *joiner) emit(f *fact) {
	for _, o := range f.shape.outputs {
		var v cdc.Value
		if o.Bound != nil {
			v = j.value(f, o.Bound)
		} else if v = f.After.Value(o.place); v.IsAbsent() {
			// A message may leave NULL out, but MySQL leaves out only what it does not tell.
			if v = valueAfter(f.Change, o.place); v.IsAbsent() && f.Table.Complete {
				j.reject(f, fmt.Errorf("the fact has no column %s; %s", f.Table.Columns[o.place].Name, adviceOnAbsent(f.Table, o.place)))
			}
		}
		if j.rows.Size()+len(v.String()) > cdc.MaxRowSize {
			j.reject(f, errTooLarge)
		}
		if f.gone {
			j.rows.Reset()
			return
		}
		j.rows.Add(v)
	}
	j.joined = append(j.joined, *f.Change)
	c := &j.joined[len(j.joined)-1]
	c.Op, c.Table, c.Before, c.After = cdc.OpInsert, f.shape.result, cdc.Row{}, j.rows.Row(f.shape.result)
	j.counts.Joined++
}

func (j *joiner) reject(f *fact, cause error) {
	if !f.gone {
		f.gone, j.rejects = true, append(j.rejects, f.Reject(cause))
		j.counts.Rejected++
	}
}

// drain writes what has been joined to a sink.
func (j *joiner) drain(ctx context.Context, sink cdc.Sink) error {
	joined := j.joined
	if j.joined = joined[:0]; len(joined) == 0 {
		return nil
	}
	return j.rejects.Collect(sink.Write(ctx, joined))
}

// takeRejects returns the rejects so far as an error, or nil.
func (j *joiner) takeRejects() error {
	rejects := j.rejects
	j.rejects = nil
	return rejects.Err()
}
