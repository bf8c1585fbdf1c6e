package broadcast

import (
	"errors"
	"time"
)

var errNeverSet = errors.New("broadcast: the state was closed before it had a value")

// Writer is the writing side of a [State]. After Close it does nothing.
type Writer[S any] struct {
	state *State[S]
}

// Set publishes a new version, known to be the latest at the given time.
// Readers share value, so it must never be modified again: copy it to change it.
func (w *Writer[S]) Set(value S, currentAt time.Time) {
	w.update(true, func(s *State[S]) {
		s.version = Version[S]{Value: value, Number: s.version.Number + 1, CurrentAt: currentAt}
		s.held = false
	})
}

// Confirm says that the version was still the latest at the given time, and
// ends a Hold.
func (w *Writer[S]) Confirm(currentAt time.Time) {
	w.update(false, func(s *State[S]) {
		if currentAt.After(s.version.CurrentAt) {
			s.version.CurrentAt = currentAt
		}
		s.held = false
	})
}

// Hold makes readers wait for the next Set or Confirm, for when the version is
// known to be out of date and the next takes time to prepare.
func (w *Writer[S]) Hold() {
	w.update(true, func(s *State[S]) { s.held = true })
}

// Close ends the writing. With a nil error the last version stands for good,
// whatever its age. Otherwise readers get the error.
func (w *Writer[S]) Close(err error) {
	w.update(true, func(s *State[S]) {
		if err == nil && s.version.Number == 0 {
			err = errNeverSet
		}
		s.closed, s.held, s.err = true, false, err
	})
}

func (w *Writer[S]) update(wakesReaders bool, change func(*State[S])) {
	s := w.state
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	change(s)
	if wakesReaders {
		for _, wake := range s.readers {
			wake()
		}
		clear(s.readers)
	}
	close(s.changed)
	s.changed = make(chan struct{})
}
