package mysqlcdc

import (
	"slices"
	"sync"
	"time"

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

// shared is what other goroutines may see of a source, or leave for it.
type shared struct {
	sync.Mutex
	stats     Stats
	currentAt time.Time
	snapshots map[name]*SnapshotStats
	catalog   *mysqlschema.Catalog
	requests  []name
}

// Stats returns the source's state. It is safe to call from any goroutine.
func (s *Source) Stats() Stats {
	shared := &s.state.shared
	shared.Lock()
	defer shared.Unlock()
	stats := shared.stats
	stats.Reconnects, stats.Reachable = s.state.feed.reconnects.Load(), !s.state.feed.down.Load()
	if !shared.currentAt.IsZero() {
		stats.Lag = max(0, time.Since(shared.currentAt))
	}
	for _, progress := range shared.snapshots {
		stats.Snapshots = append(stats.Snapshots, *progress)
	}
	slices.SortFunc(stats.Snapshots, func(a, b SnapshotStats) int { return name{a.Database, a.Table}.compare(name{b.Database, b.Table}) })
	return stats
}

func (s *shared) update(f func()) {
	s.Lock()
	defer s.Unlock()
	f()
}

func (s *shared) track(n name, rows int64) *SnapshotStats {
	s.Lock()
	defer s.Unlock()
	if s.snapshots == nil {
		s.snapshots = map[name]*SnapshotStats{}
	}
	s.snapshots[n] = &SnapshotStats{Database: n.database, Table: n.table, Rows: rows}
	return s.snapshots[n]
}

// untrack drops a snapshot that was given up.
func (s *shared) untrack(n name) {
	s.Lock()
	defer s.Unlock()
	if !s.snapshots[n].Done {
		delete(s.snapshots, n)
	}
}

func (e *engine) publish(changes int) {
	s := &e.shared
	s.Lock()
	defer s.Unlock()
	s.stats.Changes += int64(changes)
	s.stats.File, s.stats.Offset, s.catalog = e.cursor.File, e.cursor.Offset, e.layouts.catalog
	s.currentAt = e.marks.reached
	if logged := time.Unix(int64(e.tx.time), 0); e.tx.time != 0 && logged.After(s.currentAt) {
		s.currentAt = logged
	}
}
