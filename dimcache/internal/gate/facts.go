package gate

import (
	"slices"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

// commitWithin is how soon after its time a fact is taken to have been committed, if its source
// tells no more. That time is when its statement began, and no message has the commit's.
const commitWithin = 5 * time.Second

// facts sums up the changes that came by one partition, or by anything but a topic.
type facts struct {
	part
	last    cdc.Position
	newest  time.Time
	binlog  cdc.Binlog // the furthest, if they all have one
	undated bool       // some have no time

	// existed is a time on this process's clock by which they did. If the source has not told
	// one, it is when they were given, and to wait for that would stall each batch of a backlog.
	existed time.Time
	told    bool
}

func summarize(changes []cdc.Change, existedBy time.Time) (all []*facts) {
	told := !existedBy.IsZero()
	if !told {
		existedBy = time.Now()
	}
	var f *facts
	for i := range changes {
		c := &changes[i]
		if p := partOf(c.Position); f == nil || f.part != p {
			if known := slices.IndexFunc(all, func(f *facts) bool { return f.part == p }); known >= 0 {
				f = all[known]
			} else {
				f = &facts{part: p, last: c.Position, binlog: c.Binlog, existed: existedBy, told: told}
				all = append(all, f)
			}
		}
		if c.Position.Offset > f.last.Offset {
			f.last = c.Position
		}
		if f.binlog.File != "" && (c.Binlog.File == "" || compareBinlog(c.Binlog, f.binlog) > 0) {
			f.binlog = c.Binlog
		}
		f.newest, f.undated = later(f.newest, c.Time), f.undated || c.Time.IsZero()
	}
	return all
}

// committedBy returns a time in MySQL, whose clock is ahead by skew, by which the facts were committed.
func (f *facts) committedBy(skew time.Duration) time.Time {
	existed := f.existed.Add(skew)
	if guess := f.newest.Add(commitWithin); !f.told && !f.undated && guess.Before(existed) {
		return guess
	}
	return later(existed, f.newest.Add(time.Second))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
