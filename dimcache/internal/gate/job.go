package gate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
)

// part names a partition. A binlog is one part, with no name.
type part struct {
	topic     string
	partition int32
}

func partOf(p cdc.Position) part {
	if p.Medium != cdc.InTopic {
		return part{partition: p.Partition}
	}
	return part{p.Name, p.Partition}
}

// owner is the latest word on a part, from the instance that has it.
type owner struct {
	*ledgertable.Progress
	next    cdc.Position
	flushes uint64
}

// job is how far all the instances of one DIM job have come.
type job struct {
	leader owner
	owners map[part]owner

	// skew is how far MySQL's clock is ahead of this process's. It is 0 until the ledger shows otherwise.
	skew time.Duration
}

// newJob returns nil until the instance that has the first part has written.
func newJob(entries []position) *job {
	j := &job{owners: map[part]owner{}}
	for _, p := range entries {
		for _, index := range p.Owned {
			o := owner{&p.Progress, p.Parts[index].Next, p.Parts[index].Flushes}
			if o.flushes > j.owners[partOf(o.next)].flushes {
				j.owners[partOf(o.next)] = o
			}
			if index == 0 && o.flushes > j.leader.flushes {
				j.leader = o
			}
		}
	}
	if j.leader.Progress == nil {
		return nil
	}
	for p := range j.owners {
		if len(j.leader.Topics) > 0 && !slices.Contains(j.leader.Topics, p.topic) {
			delete(j.owners, p)
		}
	}
	return j
}

// writeTime is how long an entry is taken to need, at most, from its making to the store.
const writeTime = time.Second

// correctClock sets skew within the bounds that the job's entry gives. That was made before it was
// read and, if it differs from an earlier one, was written since that was read.
func (j *job) correctClock(earlier *job, earlierReadAt, readBy time.Time) {
	clock := j.leader.Clock
	if earlier != nil {
		j.skew = earlier.skew
	}
	if clock.IsZero() {
		return
	}
	if earlier != nil && clock.After(earlier.leader.Clock) {
		j.skew = min(max(j.skew, 0), clock.Sub(earlierReadAt)+writeTime)
	}
	j.skew = max(j.skew, clock.Sub(readBy))
}

func (j *job) reads(topic string) bool {
	return topic != "" && (j.leader.next.Medium == cdc.InTopic && j.leader.next.Name == topic || slices.Contains(j.leader.Topics, topic))
}

// readsTopicsOf reports whether j does all the work of another, as after a change of consumer group.
func (j *job) readsTopicsOf(other *job) bool {
	if j == nil || other == nil {
		return false
	}
	for p := range other.owners {
		if !j.reads(p.topic) {
			return false
		}
	}
	return true
}

// compares reports whether the job's progress can be set against some facts.
func (j *job) compares(f *facts) bool { return j.reads(f.topic) || j.leader.Timed }

// lacks says what the job has yet to store before some facts, or returns "".
func (j *job) lacks(f *facts) string {
	if len(j.owners) < max(1, j.leader.Total) {
		return "to take up all its partitions"
	}
	if j.reads(f.topic) {
		for _, o := range j.owners {
			passed := func(p cdc.Position) bool { return partOf(p) == f.part && p.Offset > f.last.Offset }
			if !slices.ContainsFunc(o.Covers, passed) && (j.leader.Total > 1 || !passed(o.next)) {
				return fmt.Sprintf("to store all that came before %s; it is at %s", f.last, o.next)
			}
		}
		return ""
	}
	due := j.due(f)
	for _, o := range j.owners {
		if !o.Through.After(due) {
			reached := "it has yet to catch up with MySQL"
			if !o.Through.IsZero() {
				reached = "it has all up to " + o.Through.Format(timeLayout)
			}
			return fmt.Sprintf("to store what MySQL had at %s; %s", due.UTC().Format(timeLayout), reached)
		}
	}
	return ""
}

const timeLayout = "2006-01-02 15:04:05.0 MST"

// due returns the time in MySQL that the job must pass.
func (j *job) due(f *facts) time.Time {
	next := j.leader.next
	switch {
	case f.binlog.File == "" || next.Medium != cdc.InBinlog:
		if j.leader.Ended && !f.undated {
			return f.newest.Add(time.Second) // It will come no further.
		}
		return f.committedBy(j.skew)
	case compareBinlog(cdc.Binlog{File: next.Name, Offset: next.Offset}, f.binlog) > 0:
		return f.newest // The time keeps another server's positions from passing for this one's.
	default:
		return later(f.existed.Add(j.skew), f.newest)
	}
}

// compareBinlog takes a longer name for a later one, as the files' numbers outgrow their six digits.
func compareBinlog(a, b cdc.Binlog) int {
	return cmp.Or(cmp.Compare(len(a.File), len(b.File)), cmp.Compare(a.File, b.File), cmp.Compare(a.Offset, b.Offset))
}
