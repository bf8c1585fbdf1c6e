package cdctest

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

// Source is a [cdc.Source] and a [cdc.Selector] over a log in memory. The zero
// value is an empty stream that waits for [Source.Add]. It is safe for
// concurrent use.
type Source struct {
	// BatchSize is the most changes in a batch. The default is 1,000. Set it
	// before the first call of Next.
	BatchSize int

	mu        sync.Mutex
	changed   sync.Cond
	log       []cdc.Change
	ended     bool
	selection cdc.Selection
	carried   *cdc.Selection // the last that a context brought

	next, committed int
	announced       bool // that the source is current
	lease           context.Context
	endLease        context.CancelFunc
	revoked         bool
}

// Add appends changes to the log. One with no Position gets its place in the
// log, as a line of the file "cdctest".
func (s *Source) Add(changes ...cdc.Change) {
	s.update(func() {
		for _, c := range changes {
			if c.Position == (cdc.Position{}) {
				c.Position = cdc.Position{Medium: cdc.InFile, Name: "cdctest", Offset: int64(len(s.log) + 1)}
			}
			s.log = append(s.log, c)
		}
	})
}

// End makes Next return io.EOF at the end of the log, in place of waiting.
func (s *Source) End() { s.update(func() { s.ended = true }) }

// Restart goes back to the last commit, as after a crash. Call it between two readers.
func (s *Source) Restart() { s.update(func() { s.rewind(); s.revoked = false }) }

// Revoke goes back to the last commit under a running reader, as in a
// rebalance: the lease ends, and the reader's next call gets [cdc.ErrRevoked].
// It does nothing if nothing is uncommitted.
func (s *Source) Revoke() {
	s.update(func() {
		s.revoked = s.revoked || s.lease != nil
		s.rewind()
	})
}

func (s *Source) rewind() {
	if s.lease != nil {
		s.endLease()
	}
	s.next, s.lease, s.announced = s.committed, nil, false
}

// Committed returns how many of the log's changes are committed, those that the
// selection left out included.
func (s *Source) Committed() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.committed
}

// Select implements [cdc.Selector]. It takes no snapshots.
func (s *Source) Select(selection cdc.Selection) { s.update(func() { s.selection = selection }) }

// Next implements [cdc.Source]. The batch that reaches the log's end has CurrentAt set.
func (s *Source) Next(ctx context.Context) (cdc.Batch, error) {
	defer context.AfterFunc(ctx, func() { s.update(func() {}) })()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed.L == nil {
		s.changed.L = &s.mu
	}
	if selection := cdc.SelectionOf(ctx); selection != nil && selection != s.carried {
		s.carried, s.selection = selection, *selection
	}
	for {
		switch {
		case s.revoked:
			s.revoked = false
			return cdc.Batch{}, cdc.ErrRevoked
		case ctx.Err() != nil:
			return cdc.Batch{}, ctx.Err()
		case s.next < len(s.log) || !s.announced:
			return s.take(), nil
		case s.ended:
			return cdc.Batch{}, io.EOF
		}
		s.changed.Wait()
	}
}

func (s *Source) take() (batch cdc.Batch) {
	size, barrier := s.BatchSize, false
	if size <= 0 {
		size = 1000
	}
	for ; !barrier && s.next < len(s.log) && len(batch.Changes) < size; s.next++ {
		c := s.log[s.next]
		if !s.selection.Tables.Wants(c.Table.Database, c.Table.Name) {
			continue
		}
		barrier = c.Op == cdc.OpUpdate && s.selection.Alone != nil && s.selection.Alone(&c)
		if barrier && s.next > s.committed {
			break
		}
		batch.Changes = append(batch.Changes, c)
	}
	if s.lease == nil && s.next > s.committed {
		s.lease, s.endLease = context.WithCancel(context.Background())
	}
	batch.Lease, batch.More = s.lease, !barrier && s.next < len(s.log)
	if s.announced = s.next == len(s.log); s.announced {
		batch.CurrentAt = time.Now()
	}
	return batch
}

// Commit implements [cdc.Source].
func (s *Source) Commit(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.revoked {
		s.revoked = false
		return cdc.ErrRevoked
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	s.committed, s.lease = s.next, nil
	return nil
}

func (s *Source) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}
