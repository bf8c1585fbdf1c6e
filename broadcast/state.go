package broadcast

import (
	"context"
	"sync"
	"time"
)

// StateConfig configures a [State]. The zero value is safe.
type StateConfig struct {
	_ [0]func() // Not comparable, so that a field of any type can be added.

	// MaxAge makes readers wait while the state was last known to be current
	// longer ago than this, so that a reader cut off from the state's source
	// does not go on by an old version. Zero means no limit.
	MaxAge time.Duration
}

// Version is one published value of a [State].
type Version[S any] struct {
	Value S

	// Number counts from 1.
	Number uint64

	// CurrentAt is when the value was last known to be the latest.
	CurrentAt time.Time
}

// State is the reading side of a broadcast state. It is safe for concurrent use.
type State[S any] struct {
	maxAge time.Duration

	mu      sync.Mutex
	version Version[S]
	held    bool
	closed  bool
	err     error
	changed chan struct{} // closed and replaced at every change

	// readers are woken before a write returns, so that none takes later input under the old version.
	readers map[context.Context]context.CancelFunc
}

// NewState returns a state with no version yet, and the only way to write it.
func NewState[S any](config StateConfig) (*State[S], *Writer[S]) {
	s := &State[S]{maxAge: config.MaxAge, changed: make(chan struct{}), readers: map[context.Context]context.CancelFunc{}}
	return s, &Writer[S]{state: s}
}

// Load returns the latest version at once, and whether [State.Wait] would have
// returned it. Before the first version, its Number is 0.
func (s *State[S]) Load() (version Version[S], ready bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version, s.ready()
}

// Wait returns the latest version as soon as there is one that is neither held
// nor too old. It fails if ctx ends, or the writer has closed with an error.
func (s *State[S]) Wait(ctx context.Context) (Version[S], error) {
	for {
		s.mu.Lock()
		version, ready, err, changed := s.version, s.ready(), s.err, s.changed
		s.mu.Unlock()
		if ready {
			return version, nil
		}
		if err != nil {
			return Version[S]{}, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Version[S]{}, ctx.Err()
		}
	}
}

// While returns a context that ends with ctx, or when it is time to Wait again:
// the version is replaced, held, or may be too old. A reader that blocks for
// input under one version uses it to wake up.
func (s *State[S]) While(ctx context.Context, version Version[S]) (context.Context, context.CancelFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var cancel context.CancelFunc
	if s.ages() {
		ctx, cancel = context.WithDeadline(ctx, s.version.CurrentAt.Add(s.maxAge))
	} else {
		ctx, cancel = context.WithCancel(ctx)
	}
	if version.Number != s.version.Number || !s.ready() {
		cancel()
	}
	s.readers[ctx] = cancel
	return ctx, func() {
		cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.readers, ctx)
	}
}

func (s *State[S]) ages() bool { return s.maxAge > 0 && !s.closed }

func (s *State[S]) ready() bool {
	tooOld := s.ages() && time.Since(s.version.CurrentAt) >= s.maxAge
	return s.version.Number > 0 && !s.held && !tooOld && s.err == nil
}
