package gate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// verdict is what the ledger means for some facts.
type verdict struct {
	awaited   string   // what they must wait for, or ""
	unordered []string // the dimensions whose progress does not compare with them
}

func (b *books) judge(all []*facts) (v verdict) {
	for _, name := range slices.Sorted(maps.Keys(b.tables)) {
		awaited, ordered := b.judgeDimension(name, all)
		if v.awaited = awaited; awaited != "" {
			break
		} else if !ordered {
			v.unordered = append(v.unordered, name)
		}
	}
	return v
}

func (b *books) judgeDimension(name string, all []*facts) (awaited string, ordered bool) {
	d := b.tables[name]
	jobs := b.jobsOf(d)
	ordered = len(jobs) > 0
	// A job makes a new table before it records the rule.
	heals := !d.ruled && slices.ContainsFunc(b.debts, func(owed debt) bool { return owed.Dimension == name && owed.Born })
	var committedBy time.Time
	for _, jobName := range jobs {
		j := b.jobs[jobName]
		if jobName == "" { // Its source keeps no position, as a file does not.
			ordered = false
			continue
		} else if j == nil {
			return fmt.Sprintf("the DIM job %s to start", jobName), false
		}
		heals = heals || j.leader.Heals
		for _, f := range all {
			if committedBy = later(committedBy, f.committedBy(j.skew)); !j.compares(f) {
				ordered = false
			} else if lack := j.lacks(f); lack != "" {
				return fmt.Sprintf("the DIM job %s %s", jobName, lack), false
			}
		}
	}
	if committedBy.IsZero() { // No job tells MySQL's clock.
		for _, f := range all {
			committedBy = later(committedBy, f.committedBy(0))
		}
	}
	for _, owed := range b.debts {
		if owed.Dimension == name && owed.leavesRowsOut(committedBy) && owed.isUnderWay(d.feeders, heals) {
			return fmt.Sprintf("the backfill of %s, which it is owed because %s", name, owed.Cause), false
		}
	}
	return "", ordered
}

// leavesRowsOut reports whether the debt is for rows that facts committed by a time
// must see. One that waits is a repair's own, or follows a dead letter, which is set aside
// so that the stream goes on.
func (d debt) leavesRowsOut(committedBy time.Time) bool {
	from := cmp.Or(d.From, d.Through)
	if from.IsZero() {
		return d.Fill && d.Wait == 0 && len(d.By) == 0
	}
	return d.Fill && d.Wait == 0 && !from.After(committedBy.Add(time.Second))
}

// isUnderWay reports whether rows are on their way. For a job that does not heal, they are only once a bootstrap has begun.
func (d debt) isUnderWay(feeders []feeder, heals bool) bool {
	return heals && len(feeders) == 0 || slices.ContainsFunc(feeders, func(f feeder) bool {
		name := f.name()
		return (d.Rule == "" || d.Rule == f.Rule) && (d.Feeder == "" || d.Feeder == name) &&
			!slices.Contains(d.Filled, name) && !slices.Contains(d.Checked, name) && (heals || slices.Contains(d.Started, name))
	})
}

// continues reports whether no job or instance has changed since some earlier books, so that no row has gone back in time.
func (b *books) continues(earlier *books) bool {
	sameTerm := func(x, y owner) bool { return x.Term == y.Term }
	return maps.EqualFunc(b.jobs, earlier.jobs, func(x, y *job) bool {
		return x == y || x != nil && y != nil && maps.EqualFunc(x.owners, y.owners, sameTerm)
	})
}
