package dim

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

// Forget stops the checks of a table's doubtful keys. Call it when the rows that
// were written are no longer those that the table should have, as when its rule changes.
func (s *Sink) Forget(table string) { s.doubts.forget(table) }

// recheck reads a page of the doubtful keys, and writes again those that a late
// write has changed. No other write of the sink may be waiting or under way.
func (s *Sink) recheck(ctx context.Context) error {
	fence := FenceOf(ctx)
	if fence != nil && fence.Pinned {
		return nil
	}
	fence = s.doubts.follow(fence)
	for table := range s.doubts.dropped {
		if err := s.reportDamage(ctx, table, "a write may land late, and its keys cannot be watched"); err != nil {
			return err
		}
		delete(s.doubts.dropped, table)
	}
	for table, writes := range s.doubts.due(time.Now()) {
		if err := s.restore(WithFence(ctx, fence), table, writes); err != nil {
			return err
		}
	}
	return nil
}

// restore makes those of writes that the table does not show.
func (s *Sink) restore(ctx context.Context, table string, writes []Write) error {
	rows, err := s.find(ctx, writes...)
	if err != nil {
		return err
	}
	stored := make(map[string]cdc.Row, len(rows))
	for _, row := range rows {
		stored[rowkey.Of(Key(row))] = row
	}
	writes = slices.DeleteFunc(writes, func(w Write) bool { return s.shows(stored[rowkey.Of(Key(w.Row))], w) })
	if len(writes) == 0 {
		return nil
	}
	if s.config.Logger != nil {
		s.config.Logger.Warn("a late write has changed rows; writing them again", "table", table, "rows", len(writes))
	}
	// The other writer may be a repair, which knows better. So the table is checked
	// after this write, and also if this process dies just after making it.
	const cause = "rows were changed by another write, and were written again"
	if err := s.reportDamage(ctx, table, cause); err != nil {
		return err
	}
	err = s.retry(ctx, "write to the store", func() error {
		_, err := s.store.Apply(ctx, writes)
		if err != nil {
			s.doubts.renew(table, time.Now())
		}
		return err
	})
	if err != nil {
		return err
	}
	return s.reportDamage(ctx, table, cause)
}

// shows reports whether a stored row, which is the zero Row if there is none, is as w left it.
func (s *Sink) shows(stored cdc.Row, w Write) bool {
	if w.Delete || stored.IsZero() {
		return w.Delete == stored.IsZero()
	}
	for name, v := range w.Row.All() {
		if !v.IsAbsent() && s.store.Stored(v) != stored.Get(name) {
			return false
		}
	}
	return true
}

// find returns the stored rows with the keys of writes to one table. A table that
// has been dropped has none, and the next write makes it again.
func (s *Sink) find(ctx context.Context, writes ...Write) (rows []cdc.Row, err error) {
	layout, keys := writes[0].Row.Table(), make([][]string, len(writes))
	for i, w := range writes {
		keys[i] = Key(w.Row)
	}
	err = s.retry(ctx, "read from the store", func() (err error) {
		if rows, err = s.store.Find(ctx, layout.Name, keyNames(layout), keys); errors.Is(err, ErrNoTable) {
			return nil
		}
		return err
	})
	return rows, err
}

func (s *Sink) reportDamage(ctx context.Context, table, cause string) error {
	return s.config.Retry.Do(ctx, s.config.Logger, "report damage to "+table, func() error { return ReportDamage(ctx, table, cause) })
}
