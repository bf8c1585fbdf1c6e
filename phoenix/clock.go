package phoenix

import (
	"sync"
	"time"
)

const (
	// maxDrift is the inverse of how far two clocks' rates may differ: 100 in a million.
	maxDrift = 10_000

	// maxLead is how far ahead of HBase's clock a stamp may be when its write is sent.
	// Every instance on a store relies on the others' value, so it must never grow.
	maxLead = 500 * time.Millisecond
)

// storeClock knows between which bounds HBase's clock is. It uses the local
// clock only to measure how much time has passed, and does no I/O.
type storeClock struct {
	mu               sync.Mutex
	readAt           time.Time     // local
	earliest, latest time.Duration // since 1970, at readAt
	lastUsed         int64         // the highest stamp that a write has had
	shared           bool          // only a shared connection has used it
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

// next returns the first millisecond that HBase's clock has surely not reached.
func (c *storeClock) next(now time.Time) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, latest := c.bounds(now)
	return latest.Milliseconds() + 1
}

// unused returns the first stamp from this one on that exceeds every write's.
func (c *storeClock) unused(stamp int64) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return max(stamp, c.lastUsed+1)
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
	if stamp >= c.lastUsed {
		c.lastUsed, c.shared = stamp, false
	}
}

// share is use for a shared connection. It reports false if the stamp is past, or another write has had one as high.
func (c *storeClock) share(stamp int64, now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, latest := c.bounds(now); stamp <= latest.Milliseconds() || stamp < c.lastUsed || stamp == c.lastUsed && !c.shared {
		return false
	}
	c.lastUsed, c.shared = stamp, true
	return true
}
