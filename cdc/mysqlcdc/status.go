package mysqlcdc

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// Stats is a source's state as of its last batch.
type Stats struct {
	Changes    int64 // delivered
	Reconnects int64 // times that the binlog connection was lost
	Reachable  bool  // false from a failure of that connection until the next is made

	// File and Offset are the position after the last whole transaction delivered.
	File   string
	Offset int64

	// Lag is the time since the latest moment whose binlog is all delivered. It
	// is up to a second when all is well, and 0 before anything has been read.
	Lag time.Duration

	// Snapshots are those of this run, pending and complete, by table name.
	Snapshots []SnapshotStats
}

// SnapshotStats is the progress of one table's snapshot.
type SnapshotStats struct {
	Database, Table string

	Rows          int64 // delivered, by earlier runs too
	EstimatedRows int64 // the server's guess at the total, or 0 if there is none yet
	Done          bool
}

// status is what other goroutines may see of a source, or leave for it.
type status struct {
	reconnects  atomic.Int64
	down        atomic.Bool
	requested   chan struct{}
	publishedAt time.Time // the loop's own

	mu        sync.Mutex
	stats     Stats
	currentAt time.Time
	snapshots map[name]SnapshotStats
	catalog   *mysqlschema.Catalog
	requests  []name
}

func (s *status) read() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.Reconnects, stats.Reachable = s.reconnects.Load(), !s.down.Load()
	if !s.currentAt.IsZero() {
		stats.Lag = max(0, time.Since(s.currentAt))
	}
	for _, n := range slices.SortedFunc(maps.Keys(s.snapshots), name.compare) {
		stats.Snapshots = append(stats.Snapshots, s.snapshots[n])
	}
	return stats
}

func (s *status) publish(changes int, at binlog.Position, catalog *mysqlschema.Catalog, currentAt time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats.Changes += int64(changes)
	s.stats.File, s.stats.Offset, s.catalog, s.currentAt, s.publishedAt = at.File, at.Offset, catalog, currentAt, time.Now()
}

func (s *status) publishSnapshots(progress map[name]*SnapshotStats, logger *slog.Logger) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for n, p := range progress {
		if delete(s.snapshots, n); p != nil {
			s.snapshots[n] = *p
		}
		if p != nil && p.Done {
			logger.Debug("a snapshot is complete", "table", n.String(), "rows", p.Rows)
		}
	}
}

// dropPendingSnapshots is for a new loop, which has yet to say which it takes up.
func (s *status) dropPendingSnapshots() {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.snapshots, func(_ name, p SnapshotStats) bool { return !p.Done })
}

// layout returns a table's as of the last batch, or nil.
func (s *status) layout(n name) *mysqlschema.Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.catalog.Table(n.database, n.table)
}

// request asks the loop for a table's snapshot, and reports whether the table is captured.
func (s *status) request(f *filter, n name) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.catalog.Table(n.database, n.table)
	if t == nil || !f.captures(t.Database, t.Name) {
		return false
	}
	s.requests = append(s.requests, nameOf(t.Table))
	signal(s.requested)
	return true
}

func (s *status) takeRequests() (requests []name) {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests, s.requests = s.requests, nil
	return requests
}
