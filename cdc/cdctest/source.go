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

	// Job, Total and Part make the batches' [cdc.Claim]: the log is the part of that
	// index. The default is the only part of a stream with no job. Set them before
	// the first call of Add.
	Job   string
	Total int
	Part  int32

	mu        sync.Mutex
	changed   sync.Cond
	log       []cdc.Change
	added     []time.Time // when each change of the log was
	ended     bool
	selection cdc.Selection
	carried   *cdc.Selection // the last that a context brought

	next, committed int
	resumed         bool // something was committed
	receipt         string
	announced       bool       // that the source is current
	began, current  time.Time  // the first Next, and the last CurrentAt
	claim           *cdc.Claim // nil until the next batch, as is its lease
	lease           context.Context
	endLease        context.CancelFunc
	revoked         bool
}

// Add appends changes to the log. One with no Position gets its place in the
// log, as a line of the file "cdctest".
func (s *Source) Add(changes ...cdc.Change) {
	s.update(func() {
		now := time.Now()
		for _, c := range changes {
			if c.Position == (cdc.Position{}) {
				c.Position = s.position(len(s.log))
			}
			s.log, s.added = append(s.log, c), append(s.added, now)
		}
	})
}

func (s *Source) position(index int) cdc.Position {
	return cdc.Position{Medium: cdc.InFile, Name: "cdctest", Partition: s.Part, Offset: int64(index + 1)}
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
		if s.next > s.committed {
			s.revoked = true
			s.rewind()
		}
	})
}

func (s *Source) rewind() {
	if s.lease != nil {
		s.endLease()
	}
	s.next, s.claim, s.lease, s.announced = s.committed, nil, nil, false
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
// A reader that heals or keeps receipts is also given CurrentAt behind a backlog,
// and in an empty batch once a second.
func (s *Source) Next(ctx context.Context) (cdc.Batch, error) {
	defer context.AfterFunc(ctx, func() { s.update(func() {}) })()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed.L == nil {
		s.changed.L, s.began = &s.mu, time.Now()
	}
	if selection := cdc.SelectionOf(ctx); selection != nil && selection != s.carried {
		s.carried, s.selection = selection, *selection
	}
	if s.follows() {
		defer time.AfterFunc(time.Until(s.current.Add(time.Second)), func() { s.update(func() {}) }).Stop()
	}
	for {
		switch {
		case s.revoked:
			s.revoked = false
			return cdc.Batch{}, cdc.ErrRevoked
		case ctx.Err() != nil:
			return cdc.Batch{}, ctx.Err()
		case s.next < len(s.log) || !s.announced || s.follows() && time.Since(s.current) >= time.Second:
			return s.take(), nil
		case s.ended:
			return cdc.Batch{}, io.EOF
		}
		s.changed.Wait()
	}
}

func (s *Source) follows() bool { return s.selection.Heals || s.selection.Receipt != nil }

func (s *Source) take() (batch cdc.Batch) {
	if s.claim == nil {
		part := cdc.Part{Index: s.Part, Start: s.position(s.committed), Resumed: s.resumed, Receipt: s.receipt}
		s.claim = &cdc.Claim{Job: s.Job, Total: max(s.Total, 1), Parts: []cdc.Part{part}}
		s.lease, s.endLease = context.WithCancel(context.Background())
	}
	from := s.next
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
	batch.Claim, batch.Lease, batch.More = s.claim, s.lease, !barrier && s.next < len(s.log)
	if s.next > from {
		batch.Reached = []cdc.Position{s.position(s.next)}
	}
	if s.announced = s.next == len(s.log); s.announced {
		batch.CurrentAt, s.current = time.Now(), time.Now()
	} else if s.follows() && s.next > 0 {
		// All is delivered that the log held just before the next change was added.
		if at := s.added[s.next].Add(-1); at.After(s.began) && at.After(s.current) && !at.Before(s.added[s.next-1]) {
			batch.CurrentAt, s.current = at, at
		}
	}
	return batch
}

// Commit implements [cdc.Source].
func (s *Source) Commit(ctx context.Context) error {
	s.mu.Lock()
	ask, receipt := s.selection.Receipt, ""
	s.mu.Unlock()
	if ask != nil {
		receipt = ask(s.Part)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.revoked {
		s.revoked = false
		return cdc.ErrRevoked
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.claim != nil && (s.next > s.committed || ask != nil) {
		s.committed, s.resumed, s.receipt = s.next, true, receipt
	}
	return nil
}

func (s *Source) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}
