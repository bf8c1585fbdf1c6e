package dimjob

import (
	"context"
	"sync"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

// lister lists the upstream's tables for those that cannot wait long. A listing goes on when
// they give up, so that a slow server still answers, and a silent one holds them up only once.
// It is safe for concurrent use.
type lister struct {
	list  func(context.Context) ([]*cdc.Table, error)
	start func(func(context.Context)) // runs work for as long as the job does

	mu   sync.Mutex
	last *listing
}

type listing struct {
	began time.Time
	done  chan struct{}

	took   time.Duration
	tables []*cdc.Table
	err    error
}

// since returns a good listing that began after a time, or nil if none has ended within patience of its start.
func (l *lister) since(ctx context.Context, after time.Time, patience time.Duration) *listing {
	for {
		current := l.latest(after)
		select {
		case <-current.done:
		case <-time.After(time.Until(current.began.Add(patience))):
		case <-ctx.Done():
		}
		switch {
		case !current.isDone() || current.err != nil:
			return nil
		case !current.began.Before(after):
			return current
		}
	}
}

// latest returns the listing that is under way or is new enough, or else starts one.
func (l *lister) latest(after time.Time) *listing {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.last == nil || l.last.isDone() && (l.last.err != nil || l.last.began.Before(after)) {
		next := &listing{began: time.Now(), done: make(chan struct{})}
		l.last = next
		l.start(func(ctx context.Context) {
			defer close(next.done)
			next.tables, next.err = l.list(ctx)
			next.took = time.Since(next.began)
		})
	}
	return l.last
}

func (l *listing) isDone() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}
