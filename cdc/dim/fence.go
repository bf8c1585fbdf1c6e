package dim

import (
	"context"
	"errors"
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
	// reads what it will write, so that it cannot hide a newer write.
	Pinned bool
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
