package dim

import (
	"context"
	"time"
)

// backgroundWrite is the write of a full buffer. There is one at most,
// and no other write to its tables starts before it has ended, so each key's order holds.
type backgroundWrite struct {
	cancel context.CancelFunc
	done   chan struct{}

	refusals    []Refusal
	err         error
	interrupted bool // its context ended, so err says nothing of the store
}

// flush returns once every write is durable.
func (s *Sink) flush(ctx context.Context) error {
	if err := s.awaitBackground(ctx); err != nil || len(s.waiting.writes) == 0 {
		return err
	}
	refusals, err := s.apply(ctx, s.waiting)
	return s.release(s.waiting, refusals, err)
}

// manyTables is where a table's own statement and pages come to cost more than its rows in a full buffer.
const manyTables = 128

// isFull reports whether the waiting buffer must be written. That of many
// tables is written a part at a time, which leaves it more of the memory.
func (s *Sink) isFull() bool {
	room := s.config.MaxBytes / 2
	if len(s.waiting.layouts) >= manyTables {
		room += s.config.MaxBytes / 4
	}
	return len(s.waiting.writes) >= s.config.FlushKeys || s.waiting.size >= room
}

// writeInBackground starts to write the waiting buffer or, of many tables, the fullest. The
// others then go on filling, so each table is written half as often.
func (s *Sink) writeInBackground(ctx context.Context) error {
	if err := s.awaitBackground(ctx); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	if len(s.waiting.layouts) >= manyTables {
		s.waiting.moveTo(s.spare, s.waiting.fullest(s.waiting.size/3))
	} else {
		s.waiting, s.spare = s.spare, s.waiting
	}
	full, f := s.spare, &backgroundWrite{cancel: cancel, done: make(chan struct{})}
	s.background = f
	go func() {
		defer close(f.done)
		defer cancel()
		f.refusals, f.err = s.apply(ctx, full)
		f.interrupted = f.err != nil && ctx.Err() != nil
	}()
	return nil
}

// flushTable returns once a table's writes are durable. It goes beside the background write, if that has none of them.
func (s *Sink) flushTable(ctx context.Context, table string) error {
	if s.background != nil && s.spare.layouts[table] != nil {
		if err := s.awaitBackground(ctx); err != nil {
			return err
		}
	}
	if s.waiting.layouts[table] == nil {
		return nil
	}
	own := newBuffer()
	s.waiting.moveTo(own, map[string]bool{table: true})
	refusals, err := s.apply(ctx, own)
	return s.release(own, refusals, err)
}

// awaitBackground waits for the background write, if any, and finishes its work.
func (s *Sink) awaitBackground(ctx context.Context) error {
	f := s.background
	if f == nil {
		return nil
	}
	s.background = nil
	select {
	case <-f.done:
	case <-ctx.Done():
		f.cancel()
		<-f.done
	}
	if f.interrupted && ctx.Err() == nil {
		f.refusals, f.err = s.apply(ctx, s.spare)
	}
	return s.release(s.spare, f.refusals, f.err)
}

// cancelBackground ends the background write, if any, and drops its rows.
func (s *Sink) cancelBackground() {
	if f := s.background; f != nil {
		f.cancel()
		<-f.done
		s.background = nil
		s.spare.reset()
	}
}

func (s *Sink) apply(ctx context.Context, b *buffer) (refusals []Refusal, err error) {
	var fenced *fencedTables
	err = s.retry(ctx, "write to the store", func() (err error) {
		fenced = new(fencedTables)
		refusals, err = s.store.Apply(fenced.in(ctx), b.writes)
		b.retried = b.retried || err != nil
		return err
	})
	if err != nil {
		if b.retried {
			s.doubts.expectReplay()
		}
		return nil, err
	}
	s.stats.countWrites(len(b.writes) - len(refusals))
	if fence := FenceOf(ctx); fence == nil || !fence.Pinned { // A repair checks its own work.
		s.doubts.follow(fence)
		s.doubts.written(b, refusals, fenced, time.Now())
	}
	return refusals, nil
}

// release empties a buffer that has been applied, and keeps its rejects.
func (s *Sink) release(b *buffer, refusals []Refusal, err error) error {
	defer b.reset()
	if err != nil {
		return err
	}
	for _, r := range refusals {
		s.rejects = append(s.rejects, b.reject(r))
	}
	return nil
}
