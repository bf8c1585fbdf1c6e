package mysqlcdc

import (
	"context"
	"sync"

	"golang.org/x/time/rate"
)

// Hurry spares a test the wait for the next CurrentAt.
func (s *Source) Hurry() { s.reader.ends.hurry() }

// SetSnapshotRate changes the rate of a source that has one.
func (s *Source) SetSnapshotRate(rows int) { s.config.limiter.SetLimit(rate.Limit(rows)) }

// OnWanted calls f when the feed first meets a table, which is inside a transaction.
func (s *Source) OnWanted(f func()) {
	once, captures := sync.OnceFunc(f), s.reader.feed.options.Tables
	s.reader.feed.options.Tables = func(database, table string) bool {
		once()
		return captures(database, table)
	}
}

func (s *SQLStore) OnItsConnection(ctx context.Context, statement string) error {
	return s.locked(ctx, func() error {
		_, err := s.conn.ExecContext(ctx, statement)
		return err
	})
}

// IsBacklogFull reports whether the feed waits for the reader, and so has decoded rows ahead.
func (s *Source) IsBacklogFull() bool { return len(s.reader.feed.blocks) == blocksAhead }

// Freeze has the store fall silent, with its connection open, until wake is called.
func (s *SQLStore) Freeze() (wake func()) {
	s.mu.Lock()
	return sync.OnceFunc(s.mu.Unlock)
}
