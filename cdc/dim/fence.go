package dim

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrFenced says that a write changed nothing, as its [Fence]'s lease has ended.
var ErrFenced = errors.New("another writer has taken over")

// Fence orders the writers that have a share of a stream one after another: once
// a store has raised a fence, no write under an earlier fence of any of its
// shares changes anything, however late it lands.
//
// A store raises a fence at the first Apply or Truncate whose context carries it,
// even one with no writes, and only then asks whether the lease still holds. A
// writer that raises its fence late thus finds its lease ended, and writes
// nothing; the rightful one raises its own again.
//
// A fence is known by its pointer, and must not be modified.
type Fence struct {
	// Shares name what the writer has, such as a job's partitions.
	Shares []string

	// Lease, if not nil, ends before another writer can have any of the shares.
	Lease context.Context

	// Pinned orders all the writes as of the moment that the fence was raised, in a
	// store that orders writes by time. A repair raises such a fence before it
	// reads what it will write, so that it cannot hide a newer write. It must
	// write each key only once under it.
	Pinned bool
}

// Err returns [ErrFenced] if the lease has ended, and nil for a nil fence. It goes
// by the lease's deadline too, as a process that has just woken has run no timer yet.
func (f *Fence) Err() error {
	if f == nil || f.Lease == nil {
		return nil
	}
	if deadline, ok := f.Lease.Deadline(); f.Lease.Err() != nil || ok && time.Now().After(deadline) {
		return ErrFenced
	}
	return nil
}

type fenceKey struct{}

// WithFence returns a context whose writes are made under fence. It passes
// through every store that wraps another.
func WithFence(ctx context.Context, fence *Fence) context.Context {
	return context.WithValue(ctx, fenceKey{}, fence)
}

// FenceOf returns the fence that ctx carries, or nil.
func FenceOf(ctx context.Context) *Fence {
	fence, _ := ctx.Value(fenceKey{}).(*Fence)
	return fence
}

// ReportFenced is for a store to call during an Apply. It says that
// no earlier write to the table, of any writer or attempt, can land over this one.
// A [Sink] watches for such late writes in the tables of which it is not told this.
func ReportFenced(ctx context.Context, table string) {
	if fenced, ok := ctx.Value(fencedKey{}).(*fencedTables); ok {
		fenced.names.Store(table, true)
	}
}

type fencedKey struct{}

// fencedTables holds what a store has reported during one call.
type fencedTables struct{ names sync.Map }

func (f *fencedTables) in(ctx context.Context) context.Context {
	return context.WithValue(ctx, fencedKey{}, f)
}

func (f *fencedTables) has(table string) bool {
	_, ok := f.names.Load(table)
	return ok
}
