package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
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
	// ErrUndone is the one failure of a fix that another try may mend.
	ErrUndone     = errors.New("another writer keeps undoing the repair: stop the Java job, or let the job catch up")
	errUnfinished = errors.New("the repair was cut short, and the row may be out of date until the job or another repair has checked it")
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
	if len(fixes) > 0 && !t.defined {
		if _, err := t.sides.Define(ctx, t.Table); err != nil {
			return err
		}
		t.exists, t.defined = true, true
	}
	for round := 0; ; round++ {
		if fixes = unfinished(fixes); len(fixes) == 0 {
			return nil
		}
		// A write that fails is not repeated, as its rows may be out of date by then.
		if err := t.sides.Do(ctx, "write to "+t.Name, func() error { return t.round(ctx, unfinished(fixes), round >= eagerWrites) }); err != nil {
			return err
		}
	}
}

// round reads the keys, and writes those that differ. A row that changes faster
// than it can be written would never agree. So with watch it reads twice, and ends
// the fix of a row that changed in between, as the job will then write it.
func (t *Table) round(ctx context.Context, fixes []*Fix, watch bool) error {
	keys := make([][]string, len(fixes))
	for i, f := range fixes {
		keys[i] = f.Key
	}
	ctx, states, err := t.readFenced(ctx, keys)
	if err == nil && watch {
		first := states
		if err = pause.For(ctx, watchTime); err == nil {
			ctx, states, err = t.readFenced(ctx, keys)
		}
		for i := 0; i < len(fixes) && err == nil; i++ {
			fixes[i].done = t.overtaken(fixes[i], &first[i], &states[i])
		}
	}
	if err != nil {
		return err
	}
	var writing []*Fix
	for i, f := range fixes {
		if s := &states[i]; t.decide(f, s) {
			if writing = append(writing, f); t.owners != nil && len(s.Sources) > 0 {
				t.owners.Set(ledger.RowID(t.Name, s.Key), s.feeder.String())
			}
		}
	}
	return t.write(ctx, writing)
}

// readFenced also returns the context to write in. Its fence is raised before
// MySQL is read, so that no write of it can hide one of a newer row.
func (t *Table) readFenced(ctx context.Context, keys [][]string) (context.Context, []State, error) {
	states, err := t.readStored(ctx, keys)
	if err != nil {
		return ctx, nil, err
	}
	fence, err := t.Prepare(ctx, keys)
	if err != nil {
		return ctx, nil, err
	}
	ctx = dim.WithFence(ctx, fence)
	if _, err := t.sides.Store.Apply(ctx, nil); err != nil {
		return ctx, nil, err
	}
	return ctx, states, t.addSources(ctx, states)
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
		f.Err = ErrUndone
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
	if t.owners != nil {
		if err := t.owners.Flush(ctx); err != nil {
			return err
		}
	}
	writes := make([]dim.Write, len(fixes))
	for i, f := range fixes {
		writes[i] = f.written
	}
	refusals, err := t.sides.Store.Apply(ctx, writes)
	if err != nil {
		for _, f := range fixes {
			f.undone = -1 // The next read must not take this write for undone.
		}
		return err
	}
	for _, r := range refusals {
		fixes[r.Index].done, fixes[r.Index].Err = true, r.Err
	}
	return nil
}
