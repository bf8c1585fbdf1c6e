package phoenix

import (
	"database/sql"
	"hash/maphash"
	"sync"
	"time"

	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

const (
	// A stream shares connections once it has made busyCommits small commits within maxLead.
	busyCommits = 5
	smallCommit = 200 // rows

	// renewAfter leaves the next connection time to open before the last one's stamp is past.
	renewAfter = maxLead * 4 / 5
)

// sharedConn is a connection that carries many small commits under one stamp,
// which was maxLead ahead when it was chosen. Phoenix up to 5.2.1 parses its
// configuration for each connection, at three times the cost of such a commit.
type sharedConn struct {
	*sql.Conn
	stamp    int64
	chosenAt time.Time

	// Of two values with one stamp the later wins, but a delete or a NULL hides
	// every value with its stamp. cleared has the hashes of those rows and cells.
	cleared map[uint64]bool
}

var cellSeed = maphash.MakeSeed()

// admit notes what runs clear, and reports false if one of their values would be
// hidden. The connection is then of no more use.
func (c *sharedConn) admit(runs [][]sqlstore.Write) bool {
	type cell struct {
		within uint64
		name   string
	}
	for _, run := range runs {
		for _, w := range run {
			row := maphash.String(cellSeed, w.Op.Name)
			for i := range w.Op.KeyLen {
				row = maphash.Comparable(cellSeed, cell{row, w.Value(i).String()})
			}
			if w.Op.Delete {
				c.cleared[row] = true
			} else if c.cleared[row] {
				return false
			}
			for i := w.Op.KeyLen; i < len(w.Op.Columns); i++ {
				hash := maphash.Comparable(cellSeed, cell{row, w.Op.Columns[i].Name})
				if w.Value(i).String() == "" {
					c.cleared[hash] = true
				} else if c.cleared[hash] {
					return false
				}
			}
		}
	}
	return true
}

// sharing holds the shared connection between commits, and says when to open the next.
type sharing struct {
	mu       sync.Mutex
	idle     *sharedConn
	recent   [busyCommits]time.Time // of the last small commits, oldest first
	openedAt time.Time
}

// take is for a small commit. It returns the connection, if there is one and no other commit has it.
func (s *sharing) take(now time.Time) (conn *sharedConn, openNext bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	copy(s.recent[:], s.recent[1:])
	s.recent[busyCommits-1] = now
	if openNext = now.Sub(s.recent[0]) < maxLead && now.Sub(s.openedAt) > renewAfter; openNext {
		s.openedAt = now
	}
	conn, s.idle = s.idle, nil
	return conn, openNext
}

// put keeps the newer of conn and the one that it has, and closes the other. With nil it keeps none.
func (s *sharing) put(conn *sharedConn) {
	s.mu.Lock()
	if conn == nil || s.idle == nil || s.idle.stamp < conn.stamp {
		conn, s.idle = s.idle, conn
	}
	s.mu.Unlock()
	if conn != nil {
		_ = conn.Close()
	}
}
