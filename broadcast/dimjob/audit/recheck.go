package audit

import (
	"context"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/pause"
)

const (
	// rechecks is how many reads in a row must find a difference unchanged.
	rechecks = 5

	// maxReads is when to give up on a difference that keeps changing.
	maxReads = 3 * rechecks
)

// suspect is a row or a cache entry that differed at every read so far.
type suspect struct {
	key      []string
	redisKey string
	seen     uint64 // the last read's fingerprint
	still    uint8  // reads since that changed
	reads    uint8
}

// confirmedBy takes another read's fingerprint, and reports whether the difference is a fault.
func (s *suspect) confirmedBy(seen uint64) bool {
	s.reads++
	if s.still++; seen != s.seen {
		s.seen, s.still = seen, 0
	}
	return s.still >= rechecks
}

// round is up to a page of suspects that wait for their next read. Reading goes
// on meanwhile, so all pages and tables share the grace period.
type round struct {
	dimension *dimension
	suspects  []suspect
	due       time.Time

	// reread reports the suspects that it confirms, and returns those still in doubt.
	reread func(context.Context, *dimension, []suspect) ([]suspect, error)
}

// endPage queues a page's suspects, pays for the rows read, and rereads the rounds that are due.
func (v *verification) endPage(ctx context.Context, r round, read int) error {
	v.enqueue(r)
	if err := v.pace(ctx, read); err != nil {
		return err
	}
	return v.recheck(ctx, v.maxSuspects)
}

func (v *verification) enqueue(r round) {
	if len(r.suspects) > 0 {
		r.due = time.Now().Add(v.config.Grace / rechecks)
		v.rounds = append(v.rounds, r)
		v.countSuspects(len(r.suspects))
	}
}

// recheck takes the rounds that are due, and waits for more until at most room suspects are left.
func (v *verification) recheck(ctx context.Context, room int) error {
	for len(v.rounds) > 0 && (v.suspects > room || !v.rounds[0].due.After(time.Now())) {
		r := v.rounds[0]
		v.rounds[0], v.rounds = round{}, v.rounds[1:]
		if err := pause.For(ctx, time.Until(r.due)); err != nil {
			return err
		}
		if err := v.pace(ctx, len(r.suspects)); err != nil {
			return err
		}
		left, err := r.reread(ctx, r.dimension, r.suspects)
		if err != nil {
			return err
		}
		v.countSuspects(-len(r.suspects))
		r.suspects = slices.DeleteFunc(left, func(s suspect) bool { return s.reads >= maxReads })
		v.stats.update(func(s *Stats) { s.Changing += int64(len(left) - len(r.suspects)) })
		r.dimension.inDoubt = r.dimension.inDoubt || len(left) > len(r.suspects)
		v.enqueue(r)
	}
	return nil
}

func (v *verification) countSuspects(more int) {
	v.suspects += more
	v.stats.update(func(s *Stats) { s.Suspects += int64(more) })
}

// fingerprint sums up rows, so that a later read can tell whether they have
// changed. It passes over NULLs, as a new column is no change.
func fingerprint(seed maphash.Seed, rows ...cdc.Row) (sum uint64) {
	type cell struct {
		row          int
		column, text string
	}
	for i, row := range rows {
		for name, v := range row.All() {
			if !v.IsNull() {
				// The rows after the first come from MySQL, in any order.
				sum += maphash.Comparable(seed, cell{min(i, 1), name, v.String()})
			}
		}
	}
	return sum
}

// cloneKey frees a key of the block of rows that it points into.
func cloneKey(key []string) (clone []string) {
	for _, part := range key {
		clone = append(clone, strings.Clone(part))
	}
	return clone
}
