package mysqlcdc

import (
	"slices"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// maxWholeReads is how often a table with no key is opened in search of a quiet moment.
const maxWholeReads = 30

// wholeRead finds the place in the stream for a table with no key, whose rows
// cannot be merged with changes. Its worker opens a read view between two positions
// of the log. If the table has no change between them, the view is the table at the
// later one: the stream runs up to there, and then the rows go out. Inserts may pass
// them, as a copy ends the same in either order. An update or a delete must wait for them.
type wholeRead struct {
	opened    bool // low and high are known, and the stream has yet to reach high
	low, high binlog.Position
	pastLow   bool
	inDoubt   bool // the table changed between them, so the view may or may not have that
	sending   bool // the stream has reached high
	awaited   bool // the next transaction updates or deletes rows of the table
}

// whole returns the chunk under way that is a whole table, or nil. There is one at most.
func (s *snapshots) whole() *chunk {
	for _, c := range s.chunks {
		if c.whole {
			return c
		}
	}
	return nil
}

// holds reports whether the stream must stand still at a position.
func (s *snapshots) holds(at binlog.Position) bool {
	switch c := s.whole(); {
	case c == nil || c.result != nil && c.result.err != nil:
		return false
	case c.view.sending:
		return c.view.awaited
	case !c.view.opened:
		return true
	case c.view.pastLow:
		return at.Reached(c.view.high)
	default:
		return at.Reached(c.view.low)
	}
}

// admits reports whether a transaction may go out now. If not, the stream is held until it may.
func (s *snapshots) admits(tx *binlog.Transaction, server *mysqlschema.Server) bool {
	c := s.whole()
	if c == nil || !c.view.sending || c.result != nil && c.result.err != nil {
		return true
	}
	c.view.awaited = rewrites(tx.Events.Copy(), c.table.name(), server)
	return !c.view.awaited
}

// rewrites reports whether events update or delete rows of a table, or cannot be read.
func rewrites(events binlog.Events, table name, server *mysqlschema.Server) bool {
	var e binlog.Event
	var ids []uint64
	for {
		more, err := events.Next(&e)
		switch op := mysqlrows.OpOf(e.Type); {
		case !more:
			return err != nil
		case e.Type == binlog.TableMapEvent:
			if mapped, err := mysqlrows.ParseTableMap(e.Body, server); err != nil {
				return true
			} else if (name{mapped.Database, mapped.Table}) == table && !slices.Contains(ids, mysqlrows.TableID(e.Body)) {
				ids = append(ids, mysqlrows.TableID(e.Body))
			}
		case (op == cdc.OpUpdate || op == cdc.OpDelete) && slices.Contains(ids, mysqlrows.TableID(e.Body)):
			return true
		}
	}
}

// planWhole waits for a current stream, as an open view keeps DDL waiting until the stream has reached it.
func (s *snapshots) planWhole(t *tableSnapshot, at streamState) {
	if s.whole() != nil {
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
		s.replan(t)
	default:
		c.view.opened, c.view.sending, t.Rows, s.orders.proceed = false, true, 0, c
		out.Changes = append(out.Changes, t.change(cdc.OpSnapshotStart, at.now))
	}
}
