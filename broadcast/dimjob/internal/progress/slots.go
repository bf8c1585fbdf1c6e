package progress

import "time"

const slotCount = 4

// slots picks the entry that each position is written to. A store that has lost writes
// shows that only by an entry that is too old, so the next write must not cover it up.
// Until the store is next read, three are kept: the latest; the latest at the last
// reading; and the one before the longest pause, which is where a failover would be.
type slots struct {
	held           [slotCount]slot
	latest, anchor int
}

type slot struct {
	flushes uint64 // that the entry must have at least
	at      time.Time
	pause   time.Duration // until the next write, unless the store has been read since that
}

func (s *slots) next() int {
	best := -1
	for i, slot := range s.held {
		if i == s.latest || i == s.anchor {
			continue
		}
		if best < 0 || slot.pause < s.held[best].pause || slot.pause == s.held[best].pause && slot.flushes < s.held[best].flushes {
			best = i
		}
	}
	return best
}

func (s *slots) wrote(i int, flushes uint64, at time.Time) {
	if last := &s.held[s.latest]; last.flushes > 0 {
		last.pause = at.Sub(last.at)
	}
	s.held[i], s.latest = slot{flushes: flushes, at: at}, i
}

// read notes a reading of the store, which began when the slots were as in before.
func (s *slots) read(before *slots) {
	for i := range s.held {
		if i != before.latest && s.held[i] == before.held[i] {
			s.held[i].pause = 0
		}
	}
	s.anchor = s.latest
}
