package mysqlcdc

import (
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
)

// maxWholeReads is how often a table with no key is opened in search of a quiet moment.
const maxWholeReads = 30

// wholeRead finds the place in the stream for a table with no key, whose rows
// cannot be merged with changes. Its worker opens a read view between two positions
// of the log. If the table has no change between them, the view is the table at the
// later one: the stream runs up to there, and stands still while the rows go out.
type wholeRead struct {
	opened    bool // low and high are known, and the stream has yet to reach high
	low, high binlog.Position
	pastLow   bool
	inDoubt   bool // the table changed between them, so the view may or may not have that
}

// whole returns the chunk under way, if that is a whole table. It is then the only one.
func (s *snapshots) whole() *chunk {
	if len(s.chunks) == 0 || !s.chunks[0].whole {
		return nil
	}
	return s.chunks[0]
}

// holds reports whether the stream must stand still at a position.
func (s *snapshots) holds(at binlog.Position) bool {
	switch c := s.whole(); {
	case c == nil || c.result != nil && c.result.err != nil:
		return false
	case !c.view.opened:
		return true
	case c.view.pastLow:
		return at.Reached(c.view.high)
	default:
		return at.Reached(c.view.low)
	}
}

// planWhole waits for a current stream, as an open view keeps DDL waiting until the stream has reached it.
func (s *snapshots) planWhole(t *tableSnapshot, at streamState) {
	if len(s.chunks) > 0 {
		return
	}
	if s.streams && t.dueAt.IsZero() {
		t.dueAt, s.orders.pollEnd = at.now, true
	}
	if !at.currentAt.Before(t.dueAt) {
		s.order(t, chunkQuery{whole: true, proceed: make(chan struct{}, 1)}, at.now)
	}
}

// advanceWhole has an open view's rows sent once the stream is at their place, or has another view opened.
func (s *snapshots) advanceWhole(at streamState, out *batcher) {
	c := s.whole()
	if c == nil || !c.view.opened {
		return
	}
	c.view.pastLow = at.cursor.Reached(c.view.low)
	t := c.table
	switch {
	case s.streams && !at.cursor.Reached(c.view.high):
	case c.view.inDoubt && t.wholeReads < maxWholeReads:
		t.wholeReads++
		s.replan()
	default:
		c.view.opened, t.Rows, s.orders.proceed = false, 0, c
		out.Changes = append(out.Changes, t.change(cdc.OpSnapshotStart, at.now))
	}
}
