package audit

import "sync"

// Stats counts what an [Auditor] has done, over all its calls.
type Stats struct {
	// Table is the table being read, or "" if none is.
	Table string

	// Rows and Entries count the store's rows and the cache's entries that were
	// compared. SourceRows counts MySQL's rows that were sought in the store.
	Rows, SourceRows, Entries int64

	// Suspects is how many differences are waiting for another look.
	Suspects int64

	// Changing counts the rows and entries that differed at every look, but never
	// held still for long enough to be judged. They are not findings.
	Changing int64

	// The findings, by problem.
	Missing, Extra, Different, Stale, Duplicate int64

	// Repaired counts the findings that were repaired, and the rows that a replay wrote.
	Repaired int64

	// Replayed counts the changes in dead letters whose rows now agree with MySQL.
	Replayed int64
}

// Findings returns the number of findings, repaired or not.
func (s Stats) Findings() int64 { return s.Missing + s.Extra + s.Different + s.Stale + s.Duplicate }

// Stats returns a snapshot of the counts. It is safe to call from any goroutine.
func (a *Auditor) Stats() (stats Stats) {
	a.stats.update(func(s *Stats) { stats = *s })
	return stats
}

type counters struct {
	mu    sync.Mutex
	stats Stats
}

func (c *counters) update(f func(*Stats)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f(&c.stats)
}

func (s *Stats) count(f Finding) {
	switch f.Problem {
	case Missing:
		s.Missing++
	case Extra:
		s.Extra++
	case Different:
		s.Different++
	case Duplicate:
		s.Duplicate++
	case Stale:
		s.Stale++
	}
	if f.Repaired {
		s.Repaired++
	}
}
