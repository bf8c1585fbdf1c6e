package phoenix

import (
	"sync"
	"time"
)

// maxDrift is the inverse of how far two clocks' rates may differ: 100 in a million.
const maxDrift = 10_000

// storeClock knows between which bounds HBase's clock is. It uses the local
// clock only to measure how much time has passed, and does no I/O.
type storeClock struct {
	mu               sync.Mutex
	readAt           time.Time     // local
	earliest, latest time.Duration // since 1970, at readAt
	lastUsed         int64         // the highest stamp that a write has had
}

// observe takes a reading, in milliseconds, that was made between two local times.
// Earlier readings narrow it, unless it shows that a clock has been set.
func (c *storeClock) observe(reading int64, asked, answered time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	earliest := time.Duration(reading) * time.Millisecond
	latest := earliest + time.Millisecond + answered.Sub(asked)
	if from, to := c.bounds(answered); !c.readAt.IsZero() && from <= latest && earliest <= to {
		earliest, latest = max(earliest, from), min(latest, to)
	}
	c.readAt, c.earliest, c.latest = answered, earliest, latest
}

func (c *storeClock) bounds(now time.Time) (earliest, latest time.Duration) {
	passed := now.Sub(c.readAt)
	drift := passed.Abs() / maxDrift
	return c.earliest + passed - drift, c.latest + passed + drift
}

// age returns how old the last reading is, which with none is centuries.
func (c *storeClock) age(now time.Time) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return now.Sub(c.readAt)
}

// stamp returns a millisecond that HBase's clock has not reached, and that no write has had.
func (c *storeClock) stamp(now time.Time) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, latest := c.bounds(now)
	return max(latest.Milliseconds(), c.lastUsed) + 1
}

// until returns how long it is until HBase's clock has surely reached a stamp.
func (c *storeClock) until(stamp int64, now time.Time) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	earliest, _ := c.bounds(now)
	return time.Duration(stamp)*time.Millisecond - earliest
}

// use keeps later stamps above this one, even if HBase's clock is set back.
func (c *storeClock) use(stamp int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastUsed = max(c.lastUsed, stamp)
}
