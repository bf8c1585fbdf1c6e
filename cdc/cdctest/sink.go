package cdctest

import (
	"context"
	"slices"
	"sync"

	"github.com/dimflow/dimflow/cdc"
)

// Sink is a [cdc.Sink] in memory, in which nothing counts before Flush. The zero
// value is ready to use. It is safe for concurrent use.
type Sink struct {
	// Refuse, if not nil, rejects each change for which it returns an error. Set
	// it before the first Write.
	Refuse func(*cdc.Change) error

	mu                sync.Mutex
	buffered, flushed []cdc.Change
}

// Write implements [cdc.Sink].
func (s *Sink) Write(_ context.Context, changes []cdc.Change) error {
	var rejects cdc.Rejects
	var accepted []cdc.Change
	for _, c := range changes {
		if s.Refuse != nil {
			if err := s.Refuse(&c); err != nil {
				rejects = append(rejects, c.Reject(err))
				continue
			}
		}
		accepted = append(accepted, c)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buffered = append(s.buffered, accepted...)
	return rejects.Err()
}

// Flush implements [cdc.Sink].
func (s *Sink) Flush(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := ctx.Err()
	if err == nil {
		s.flushed = append(s.flushed, s.buffered...)
	}
	s.buffered = nil
	return err
}

// Discard drops what is not flushed.
func (s *Sink) Discard() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buffered = nil
}

// Changes returns all that has been flushed, in order. [Replay] makes rows of it.
func (s *Sink) Changes() []cdc.Change {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.flushed)
}
