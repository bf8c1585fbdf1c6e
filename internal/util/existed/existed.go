// Package existed carries, from cdc.Run to a join in its sink, the time by which
// the changes that have been read are known to have existed.
package existed

import (
	"context"
	"sync/atomic"
	"time"
)

// Bound only moves forward. The zero Bound knows nothing. One goroutine may raise it.
type Bound struct{ at atomic.Pointer[time.Time] }

type key struct{}

// In returns a context that carries the bound.
func (b *Bound) In(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, b) }

// Raise moves the bound on to a time, unless that is zero or earlier.
func (b *Bound) Raise(to time.Time) {
	if at := b.at.Load(); !to.IsZero() && (at == nil || to.After(*at)) {
		b.at.Store(new(to))
	}
}

// By returns the bound that a context carries, or zero.
func By(ctx context.Context) time.Time {
	if b, ok := ctx.Value(key{}).(*Bound); ok && b.at.Load() != nil {
		return *b.at.Load()
	}
	return time.Time{}
}
