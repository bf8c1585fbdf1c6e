package kafkacdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// state is what a source's goroutines share. It gives the lease its clock, and
// carries out what the lease decides.
type state struct {
	logger *slog.Logger

	mu       sync.Mutex
	changed  sync.Cond // anything below has
	lease    lease
	progress progress
	context  *leaseContext // nil unless the lease is held
	endPoll  func()        // interrupts the fetcher
	err      error         // final
	stats    SourceStats

	heals, receipts bool    // of the reader's selection
	partitions      offsets // the last ends, which outlast a session
	losses          map[int32]loss
	broken          *lossError // why the session must be replaced, or nil
}

func newState(logger *slog.Logger) *state {
	s := &state{logger: logger, progress: newProgress(), losses: map[int32]loss{}, endPoll: func() {}}
	s.changed.L = &s.mu
	return s
}

// leaseContext is a lease as the reader sees it. It looks at the clock when it is
// asked: a process that wakes from a pause may well ask before any timer has run.
type leaseContext struct {
	context.Context
	end   context.CancelFunc
	state *state
}

func (c *leaseContext) Err() error            { c.state.view(func() {}); return c.Context.Err() }
func (c *leaseContext) Done() <-chan struct{} { c.state.view(func() {}); return c.Context.Done() }

// view runs f under the lock, with the lease up to date.
func (s *state) view(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.enforce()
	f()
}

// update changes the state, and wakes those who wait on it.
func (s *state) update(change func()) {
	s.view(func() {
		change()
		s.enforce()
		s.changed.Broadcast()
	})
}

func (s *state) wake() { s.update(func() {}) }

// fail ends the stream, unless it has ended already. For a reader that heals, lost
// records end only the session.
func (s *state) fail(err error) {
	s.update(func() {
		lost, isLoss := errors.AsType[*lossError](err)
		if !isLoss || !s.heals {
			s.err = cmp.Or(s.err, fmt.Errorf("read from Kafka: %w", err))
			return
		}
		if s.broken == nil || !s.broken.whole {
			s.broken = lost
		}
		for id, l := range lost.losses(&s.progress, s.partitions) {
			l.to = max(l.to, s.losses[id].to) // An earlier account may be from before the rewind.
			s.losses[id] = l
		}
		s.lease.revoke()
	})
}

// The methods below need the lock.

// unlocked runs f, which may block or be the user's code, without the lock.
func (s *state) unlocked(f func()) {
	s.mu.Unlock()
	defer s.enforce()
	defer s.mu.Lock()
	f()
}

// await waits until done reports true, or ctx ends.
func (s *state) await(ctx context.Context, done func() bool) bool {
	defer context.AfterFunc(ctx, s.wake)()
	for s.enforce(); !done(); s.enforce() {
		if ctx.Err() != nil {
			return false
		}
		s.changed.Wait()
	}
	return true
}

func (s *state) awaitFor(ctx context.Context, timeout time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.await(ctx, done)
}

// openLease starts a lease if one is due, and reports whether it did.
func (s *state) openLease() bool {
	if !s.progress.allPlaced() || !s.lease.open(time.Now()) {
		return false
	}
	s.context = &leaseContext{state: s}
	s.context.Context, s.context.end = context.WithCancel(context.Background())
	return true
}

// enforce ends the context of a lease that has ended. If anything was uncommitted
// under it, every partition goes back to its commit.
func (s *state) enforce() {
	if s.lease.expire(time.Now()) {
		s.logger.Warn("the group has not been heard from, so its partitions may move; giving up what is uncommitted", "for", s.lease.trust)
	}
	if s.context == nil || s.lease.held() {
		return
	}
	s.context.end()
	s.context = nil
	if s.lease.phase == phaseRevoked {
		s.stats.Revocations++
		s.progress.rewind()
		s.endPoll()
	}
	s.changed.Broadcast()
}
