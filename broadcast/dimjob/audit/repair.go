package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/util/pause"
)

const (
	// After this many writes of a key, each is followed by two looks, this far apart.
	eagerWrites = 3
	watchTime   = 100 * time.Millisecond

	// maxUndone is how often another writer may undo a write that is still right.
	maxUndone = 5

	// finishTime is how long a repair may outlive its context.
	finishTime = 30 * time.Second
)

var (
	errUndone     = errors.New("another writer keeps undoing the repair: stop the Java job, or let the job catch up")
	errUnfinished = errors.New("the repair was cut short, and the row may be out of date: run it again")
)

// fix is the repair of one key.
type fix struct {
	key     []string
	written dim.Write // the last write, if any
	undone  int
	done    bool
	err     error // why it failed
}

func (f *fix) wrote() bool { return !f.written.Row.IsZero() }

// repair makes the store agree with MySQL under distinct keys, or sets their errors.
func (d *dimension) repair(ctx context.Context, fixes []*fix) error {
	err := d.converge(ctx, fixes)
	if err != nil && ctx.Err() != nil {
		// A write that nothing has checked may have put an older row over a newer one.
		longer, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTime)
		defer cancel()
		_ = d.converge(longer, slices.DeleteFunc(slices.Clone(fixes), func(f *fix) bool { return !f.wrote() }))
	}
	for _, f := range unfinished(fixes) {
		f.err = errUnfinished
	}
	if err != nil {
		return fmt.Errorf("repair %s: %w", d.Name, err)
	}
	return nil
}

func unfinished(fixes []*fix) []*fix {
	return slices.DeleteFunc(slices.Clone(fixes), func(f *fix) bool { return f.done })
}

// converge looks and writes by turns. A key is safe once a look that started
// after its last write agrees: whatever changes later, the job writes later.
func (d *dimension) converge(ctx context.Context, fixes []*fix) error {
	for turn := 0; ; turn++ {
		if fixes = unfinished(fixes); len(fixes) == 0 {
			return nil
		}
		states, err := d.lookAfter(ctx, fixes, turn >= eagerWrites)
		if err != nil {
			return err
		}
		var writing []*fix
		for i, f := range fixes {
			if d.decide(f, &states[i]) {
				writing = append(writing, f)
			}
		}
		if err := d.write(ctx, writing); err != nil {
			return err
		}
	}
}

// lookAfter can also watch for a moment. A row that changes faster than it can
// be written would never agree, and is left to the job as soon as that is safe.
func (d *dimension) lookAfter(ctx context.Context, fixes []*fix, watch bool) ([]state, error) {
	keys := make([][]string, len(fixes))
	for i, f := range fixes {
		keys[i] = f.key
	}
	first, err := d.look(ctx, keys)
	if err != nil || !watch {
		return first, err
	}
	if err := pause.For(ctx, watchTime); err != nil {
		return nil, err
	}
	second, err := d.look(ctx, keys)
	if err != nil {
		return nil, err
	}
	for i, f := range fixes {
		f.done = d.overtaken(f, &first[i], &second[i])
	}
	return second, nil
}

// overtaken reports whether some columns of a write are out of date, and MySQL
// has changed each of those again since the write, so that the job will write them.
func (d *dimension) overtaken(f *fix, first, second *state) bool {
	outdated := d.outdated(f.written, first)
	return len(outdated) > 0 &&
		!slices.ContainsFunc(outdated, func(column int) bool { return d.inSource(first, column) == d.inSource(second, column) })
}

// outdated returns the columns in which a write is not what MySQL now has.
func (d *dimension) outdated(w dim.Write, s *state) (columns []int) {
	for column := range d.columns {
		var written cdc.Value
		if !w.Delete {
			written = w.Row.Value(column)
		}
		if written != d.inSource(s, column) {
			columns = append(columns, column)
		}
	}
	return columns
}

// inSource is absent for a row that MySQL does not have.
func (d *dimension) inSource(s *state, column int) cdc.Value {
	if len(s.sources) == 0 {
		return cdc.Value{}
	}
	return d.expected(s, column)
}

// decide ends a fix, or gives it its next write and returns true.
func (d *dimension) decide(f *fix, s *state) bool {
	if f.done = f.done || d.agrees(s); f.done {
		return false
	}
	if f.wrote() && len(d.outdated(f.written, s)) == 0 {
		f.undone++
	}
	if f.err = d.refusal(s); f.err == nil && f.undone > maxUndone {
		f.err = errUndone
	}
	if f.done = f.err != nil; !f.done {
		f.written = d.correction(s)
	}
	return !f.done
}

func (d *dimension) write(ctx context.Context, fixes []*fix) error {
	if len(fixes) == 0 {
		return nil
	}
	if err := d.define(ctx); err != nil {
		return err
	}
	writes := make([]dim.Write, len(fixes))
	for i, f := range fixes {
		writes[i] = f.written
	}
	var refusals []dim.Refusal
	err := d.auditor.retry(ctx, "write to "+d.Name, func() (err error) {
		refusals, err = d.auditor.config.Store.Apply(ctx, writes)
		return err
	})
	if err != nil {
		return err
	}
	for _, r := range refusals {
		fixes[r.Index].done, fixes[r.Index].err = true, r.Err
	}
	return nil
}

func (d *dimension) define(ctx context.Context) error {
	if d.defined {
		return nil
	}
	return d.auditor.retry(ctx, "define "+d.Name, func() error {
		_, err := d.auditor.config.Store.Define(ctx, d.Table)
		if err == nil {
			d.exists, d.defined = true, true
		}
		return err
	})
}
