package mysqlcdc

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// plan gives the free slots to the smallest tables. One that has not been read yet counts as empty,
// since its first chunk either finishes it or tells how large it is. That chunk has a slot in reserve.
func (s *snapshots) plan(catalog *mysqlschema.Catalog, at streamState) {
	if s.streams && !at.synced {
		return
	}
	if s.unranked && len(s.chunks) <= s.slots {
		slices.SortStableFunc(s.queue, func(a, b *tableSnapshot) int { return cmp.Compare(max(a.estimate, a.Rows), max(b.estimate, b.Rows)) })
		s.unranked = false
	}
	for i := 0; i < len(s.queue) && len(s.chunks) <= s.slots; i++ {
		t := s.queue[i]
		switch {
		case len(s.chunks) == s.slots && (!t.isUnread() || s.chunks[0].table.Rows == 0):
			return
		case len(t.chunks) == 0 && !s.refreshLayout(t, catalog):
			s.unschedule(t.name()) // It comes back when its layout is known.
			i--
		case t.key == nil:
			s.planWhole(t, at)
		case t.probing: // Where its next chunk starts is not known yet.
		case !t.planned:
			s.planRange(t, at.now)
		case len(t.chunks) == 0:
			s.order(t, chunkQuery{keys: slices.Clone(t.Reread[:min(len(t.Reread), t.chunkRows)])}, at.now)
		}
	}
}

func (s *snapshots) planRange(t *tableSnapshot, now time.Time) {
	query := chunkQuery{after: t.next, until: t.counter.end(t.pager(), t.next, t.chunkRows), limit: t.chunkRows}
	if t.probing = query.until == nil; !t.probing {
		t.next = query.until
	}
	s.order(t, query, now)
}

// order puts a table's first chunk ahead of those of the tables that have proved to be larger than one.
func (s *snapshots) order(t *tableSnapshot, query chunkQuery, now time.Time) {
	query.layout, query.key, query.wantsEstimate = t.layout, t.key, t.estimate == 0 && len(t.chunks) == 0
	c, place := &chunk{chunkQuery: query, table: t, plannedAt: now, upTo: query.until}, len(s.chunks)
	for t.isUnread() && place > 0 && s.chunks[place-1].table.Rows > 0 {
		place--
	}
	s.chunks, t.chunks, s.orders.read = slices.Insert(s.chunks, place, c), append(t.chunks, c), append(s.orders.read, c)
}

// refreshLayout follows DDL, and reports whether the layout is known.
func (s *snapshots) refreshLayout(t *tableSnapshot, catalog *mysqlschema.Catalog) bool {
	layout := catalog.Table(t.Database, t.Table)
	if layout == nil || layout == t.layout {
		return layout != nil
	}
	t.layout, t.key = layout, layout.PagingKey()
	var declaration strings.Builder
	for _, i := range t.key {
		c := &layout.Columns[i]
		fmt.Fprintf(&declaration, "%s %s(%d,%d) %t %s %q;", c.Name, c.Type, c.Length, c.Scale, c.Unsigned, c.Collation, c.Labels)
	}
	if t.Key != declaration.String() { // The order may have changed with it.
		t.Key = declaration.String()
		s.restart(t)
	}
	return true
}

// replan drops a table's chunks that are under way, so that they are read anew.
func (s *snapshots) replan(t *tableSnapshot) {
	ofTable := func(c *chunk) bool { return c.table == t }
	s.chunks, s.orders.read = slices.DeleteFunc(s.chunks, ofTable), slices.DeleteFunc(s.orders.read, ofTable)
	s.orders.cancel = append(s.orders.cancel, t.chunks...)
	if s.orders.proceed != nil && ofTable(s.orders.proceed) {
		s.orders.proceed = nil
	}
	t.rewind()
}

// replanTable is replan for a table that may have no snapshot pending.
func (s *snapshots) replanTable(n name) {
	if t := s.byName[n]; t != nil && len(t.chunks) > 0 {
		s.replan(t)
	}
}

// followAlter keeps a table's chunks if their rows read the same after an ALTER TABLE, as after a new index.
func (s *snapshots) followAlter(n name, catalog *mysqlschema.Catalog) {
	t, layout := s.byName[n], catalog.Table(n.database, n.table)
	switch {
	case t == nil || len(t.chunks) == 0:
	case layout == nil || t.key == nil || !layout.ReadsAlike(t.layout):
		s.replan(t)
	default:
		s.refreshLayout(t, catalog)
		for _, c := range t.chunks {
			c.altered = true
		}
	}
}
