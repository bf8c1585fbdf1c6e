package reconcile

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
	// After this many writes of a key, each is followed by two reads, this far apart.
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

// Fix is the repair of one key.
type Fix struct {
	Key []string
	Err error // why it failed

	written dim.Write // the last write, if any
	undone  int
	done    bool
}

// Wrote reports whether the key needed a write.
func (f *Fix) Wrote() bool { return !f.written.Row.IsZero() }

// Repair makes the store agree with MySQL under distinct keys, or sets their errors.
func (t *Table) Repair(ctx context.Context, fixes []*Fix) error {
	err := t.converge(ctx, fixes)
	if err != nil && ctx.Err() != nil {
		// A write that nothing has checked may have put an older row over a newer one.
		longer, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTime)
		defer cancel()
		_ = t.converge(longer, slices.DeleteFunc(slices.Clone(fixes), func(f *Fix) bool { return !f.Wrote() }))
	}
	for _, f := range unfinished(fixes) {
		f.Err = errUnfinished
	}
	if err != nil {
		return fmt.Errorf("repair %s: %w", t.Name, err)
	}
	return nil
}

func unfinished(fixes []*Fix) []*Fix {
	return slices.DeleteFunc(slices.Clone(fixes), func(f *Fix) bool { return f.done })
}

// converge reads and writes alternately. A key is safe once a read that started
// after its last write agrees: whatever changes later, the job writes later.
func (t *Table) converge(ctx context.Context, fixes []*Fix) error {
	for round := 0; ; round++ {
		if fixes = unfinished(fixes); len(fixes) == 0 {
			return nil
		}
		states, err := t.reread(ctx, fixes, round >= eagerWrites)
		if err != nil {
			return err
		}
		var writing []*Fix
		for i, f := range fixes {
			if t.decide(f, &states[i]) {
				writing = append(writing, f)
			}
		}
		if err := t.write(ctx, writing); err != nil {
			return err
		}
	}
}

// reread returns the keys' states. A row that changes faster than it can be
// written would never agree. So with watch it reads twice, and ends the fix of a
// row that changed in between, as the job will then write it.
func (t *Table) reread(ctx context.Context, fixes []*Fix, watch bool) ([]State, error) {
	keys := make([][]string, len(fixes))
	for i, f := range fixes {
		keys[i] = f.Key
	}
	first, err := t.Read(ctx, keys)
	if err != nil || !watch {
		return first, err
	}
	if err := pause.For(ctx, watchTime); err != nil {
		return nil, err
	}
	second, err := t.Read(ctx, keys)
	if err != nil {
		return nil, err
	}
	for i, f := range fixes {
		f.done = t.overtaken(f, &first[i], &second[i])
	}
	return second, nil
}

// overtaken reports whether some columns of a write are out of date, and MySQL
// has changed each of those again since the write, so that the job will write them.
func (t *Table) overtaken(f *Fix, first, second *State) bool {
	outdated := t.outdated(f.written, first)
	return len(outdated) > 0 &&
		!slices.ContainsFunc(outdated, func(column int) bool { return t.Expected(first, column) == t.Expected(second, column) })
}

// outdated returns the columns in which a write is not what MySQL now has.
func (t *Table) outdated(w dim.Write, s *State) (columns []int) {
	for column := range t.RowLayout.Columns {
		var written cdc.Value
		if !w.Delete {
			written = w.Row.Value(column)
		}
		if written != t.Expected(s, column) {
			columns = append(columns, column)
		}
	}
	return columns
}

// decide ends a fix, or gives it its next write and returns true.
func (t *Table) decide(f *Fix, s *State) bool {
	if f.done = f.done || t.Agrees(s); f.done {
		return false
	}
	if f.Wrote() && len(t.outdated(f.written, s)) == 0 {
		f.undone++
	}
	if f.Err = t.Refusal(s); f.Err == nil && f.undone > maxUndone {
		f.Err = errUndone
	}
	if f.done = f.Err != nil; !f.done {
		f.written = t.correction(s)
	}
	return !f.done
}

func (t *Table) write(ctx context.Context, fixes []*Fix) error {
	if len(fixes) == 0 {
		return nil
	}
	if !t.defined {
		if _, err := t.sides.Define(ctx, t.Table); err != nil {
			return err
		}
		t.exists, t.defined = true, true
	}
	writes := make([]dim.Write, len(fixes))
	for i, f := range fixes {
		writes[i] = f.written
	}
	var refusals []dim.Refusal
	err := t.sides.Do(ctx, "write to "+t.Name, func() (err error) {
		refusals, err = t.sides.Store.Apply(ctx, writes)
		return err
	})
	if err != nil {
		return err
	}
	for _, r := range refusals {
		fixes[r.Index].done, fixes[r.Index].Err = true, r.Err
	}
	return nil
}
