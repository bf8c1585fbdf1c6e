package dimjoin

import (
	"errors"
	"sync"

	"github.com/dimflow/dimflow/internal/util/measure"
)

var (
	errUnmatched = errors.New("an inner join found no row")
	errTooLarge  = errors.New("the joined row has more than 256 MiB")
)

// Stats counts the facts of this process, replays included. Each is joined, filtered, unmatched or rejected.
type Stats struct {
	Facts     int64
	Joined    int64
	Filtered  int64 // by WHERE, or by a condition in an inner join's ON
	Unmatched int64 // dropped by an inner join, as the key was NULL or had no row
	Rejected  int64

	// Inexact counts the facts that an [AsOf] joined with rows of a later time
	// than their commit, as they had to wait while a dimension was read again.
	Inexact int64
}

// Measure gives the stats to metrics.Join, which is the way to use it.
func (s Stats) Measure(r measure.Report) {
	facts := r.Counters("facts_total", "Facts by what became of them, replays included.", "result")
	facts(float64(s.Joined), "joined")
	facts(float64(s.Filtered), "filtered")
	facts(float64(s.Unmatched), "unmatched")
	facts(float64(s.Rejected), "rejected")
	r.Counter("inexact_total", "Facts that were to be joined as of their commit, and got the rows of a later time.", s.Inexact)
}

// shared is a value that one goroutine sets, and any may get.
type shared[T any] struct {
	mu    sync.Mutex
	value T
}

func (s *shared[T]) set(value T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.value = value
}

func (s *shared[T]) get() T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.value
}
