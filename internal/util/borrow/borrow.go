// Package borrow lets a source fill one slice again and again, for a reader that keeps
// no batch. A change is larger than most rows, so that halves the collector's work.
package borrow

import "context"

type lenderKey struct{}

// From returns a context which tells source that its reader is done with a batch's changes by
// the next call of Next. A source behind a wrapper is not told, as the wrapper may keep them.
func From(ctx context.Context, source any) context.Context {
	return context.WithValue(ctx, lenderKey{}, source)
}

// Lender is a source's memory for its batches. The zero value is ready to use.
type Lender[T any] struct {
	lending bool
	spare   []T
}

// Begin starts a call of source's Next.
func (l *Lender[T]) Begin(ctx context.Context, source any) {
	l.lending = ctx.Value(lenderKey{}) == source
}

// Make returns an empty slice with room for n items.
func (l *Lender[T]) Make(n int) []T {
	spare := l.spare
	if l.spare = nil; cap(spare) < n || spare == nil {
		return make([]T, 0, n)
	}
	clear(spare)
	return spare[:0]
}

// Lend notes the slice that Next is about to return. Only a backlog is worth holding its rows for.
func (l *Lender[T]) Lend(items []T, backlog bool) {
	if !backlog {
		l.spare = nil
	} else if l.lending && items != nil {
		l.spare = items
	}
}
