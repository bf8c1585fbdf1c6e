package gate

import (
	"slices"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

// commitWithin is how soon after its time a fact is taken to have been committed. That
// time is when its statement began, cut to a second, and no message has the commit's.
const commitWithin = 5 * time.Second

// facts sums up the changes that came by one partition, or by anything but a topic.
type facts struct {
	part
	last    cdc.Position
	newest  time.Time
	binlog  cdc.Binlog // the furthest, if they all have one
	undated bool       // some have no time
	given   time.Time  // on this process's clock
}

func summarize(changes []cdc.Change, now time.Time) (all []*facts) {
	var f *facts
	for i := range changes {
		c := &changes[i]
		if p := partOf(c.Position); f == nil || f.part != p {
			if known := slices.IndexFunc(all, func(f *facts) bool { return f.part == p }); known >= 0 {
				f = all[known]
			} else {
				f = &facts{part: p, last: c.Position, binlog: c.Binlog, given: now}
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

// committedBy returns a time in MySQL by which the facts were committed. They were
// before they were given, which spares fresh ones most of commitWithin. A wrong clock here
// can only cost that gain, or leave them with their own second.
func (f *facts) committedBy() time.Time {
	if latest := f.newest.Add(commitWithin); !f.undated && latest.Before(f.given) {
		return latest
	}
	return later(f.given, f.newest.Add(time.Second))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
