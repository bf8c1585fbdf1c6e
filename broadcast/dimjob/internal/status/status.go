// Package status tells people what the job is doing. It makes one [Status] of a
// ledger and its instances' reports, and shows it as text, as JSON and as a page.
package status

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
)

const (
	// Interval is the time between an instance's reports.
	Interval = 5 * time.Second

	// silentAfter is the age at which a report no longer shows that its instance runs.
	silentAfter = 4 * Interval
)

// Status is the state of the jobs that write one store. It holds no address and no row.
type Status struct {
	// Problems are the things that need a person. With none, all is well.
	Problems []ledger.Problem `json:"problems"`

	Jobs       []Job       `json:"jobs"`
	Dimensions []Dimension `json:"dimensions"`

	// Databases are those that the jobs' streams have shown.
	Databases []string `json:"databases"`

	// DeadLetters counts those that no replay or repair has made up for.
	DeadLetters int64 `json:"dead_letters"`

	At time.Time `json:"at"`
}

// Job is the instances that share a position.
type Job struct {
	Name      string `json:"name"`
	Source    string `json:"source"` // kafka, binlog or file
	State     string `json:"state"`  // running, finished, stopped or silent
	Instances int    `json:"instances"`
	HasCache  bool   `json:"has_cache"`

	// BehindSeconds is how far the store is behind MySQL, or nil if that is not known.
	BehindSeconds *float64 `json:"behind_seconds"`

	// Facts counts what the running instances have sent, by topic.
	Facts map[string]int64 `json:"facts,omitempty"`

	// Positions has one for each partition or binlog.
	Positions  []string  `json:"positions"`
	ReportedAt time.Time `json:"reported_at"`
}

// Dimension is a table that a rule in force feeds.
type Dimension struct {
	Table       string   `json:"table"`
	Rules       []string `json:"rules"`
	Sources     []string `json:"sources"`
	RowsWritten int64    `json:"rows_written"`
	Owed        []Owed   `json:"owed"`

	rules []tableprocess.Rule

	// Activity is "backfilling" or "checking" while that goes on, and RowsDone is how far it has come.
	Activity string `json:"activity,omitempty"`
	RowsDone int64  `json:"rows_done,omitempty"`
}

// Owed is the checks against MySQL that a dimension is owed for one cause.
type Owed struct {
	Cause  string    `json:"cause"`
	Checks int       `json:"checks"`
	Since  time.Time `json:"since"`
}

// Empty returns a status with nothing but problems. Its lists are not nil, so that JSON has no null for them.
func Empty(now time.Time, problems ...ledger.Problem) Status {
	return Status{Problems: append([]ledger.Problem{}, problems...), Jobs: []Job{}, Dimensions: []Dimension{}, Databases: []string{}, At: now}
}

// Of returns the status at a time. It does no I/O.
func Of(v *ledger.View, reports ledger.Reports, now time.Time) Status {
	s := Empty(now)
	var current []ledger.Report
	for _, instances := range jobsOf(v, reports.Instances, now) {
		current = append(current, s.addJob(instances)...)
		s.Databases = append(s.Databases, v.Databases(instances[0].Job)...)
	}
	if len(s.Jobs) == 0 {
		s.Add(noJob())
	}
	for _, r := range current {
		s.Add(r.Problems...)
	}
	if s.DeadLetters = max(0, reports.DeadLetters()-reports.Mended); s.DeadLetters > 0 {
		s.Add(deadLetters(s.DeadLetters))
	}
	for _, rule := range v.Rules("") {
		if !rule.Retired && !slices.ContainsFunc(s.Dimensions, func(d Dimension) bool { return d.Table == rule.SinkTable }) {
			s.Dimensions = append(s.Dimensions, dimensionOf(v, rule.SinkTable, reports.Instances, current))
		}
	}
	for _, f := range v.Feeders("") {
		s.Databases = append(s.Databases, f.Database)
	}
	slices.Sort(s.Databases)
	s.Databases = slices.DeleteFunc(slices.Compact(s.Databases), func(name string) bool { return name == "" })
	return s
}

// Add adds the problems that it does not have. Several instances usually report the same.
func (s *Status) Add(problems ...ledger.Problem) {
	for _, p := range problems {
		if !slices.Contains(s.Problems, p) {
			s.Problems = append(s.Problems, p)
		}
	}
	// The order must not depend on which instance reported last. Those about no one table come first.
	slices.SortFunc(s.Problems, func(a, b ledger.Problem) int {
		return cmp.Or(cmp.Compare(a.Table, b.Table), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Message, b.Message))
	})
}

// DimensionsOf returns the dimensions whose rules take a source table.
func (s Status) DimensionsOf(source string) (tables []string) {
	for _, d := range s.Dimensions {
		if slices.ContainsFunc(d.rules, func(rule tableprocess.Rule) bool { return rule.Takes("", source) }) {
			tables = append(tables, d.Table)
		}
	}
	return tables
}

// jobsOf returns each job's reports, the newest first. It leaves out a job that has
// gone and whose rules another has taken, as after a change of the Kafka group.
func jobsOf(v *ledger.View, reports []ledger.Report, now time.Time) (jobs [][]ledger.Report) {
	reports = slices.SortedFunc(slices.Values(reports), func(a, b ledger.Report) int { return b.At.Compare(a.At) })
	for i, r := range reports {
		hasRules := slices.ContainsFunc(v.Rules(""), func(rule ledger.Rule) bool { return !rule.Retired && rule.Job == r.Job })
		if at := slices.IndexFunc(jobs, func(job []ledger.Report) bool { return job[0].Job == r.Job }); at >= 0 {
			jobs[at] = append(jobs[at], r)
		} else if i == 0 || hasRules || isRunning(r, now) {
			jobs = append(jobs, []ledger.Report{r})
		}
	}
	slices.SortFunc(jobs, func(a, b []ledger.Report) int { return strings.Compare(a[0].Job, b[0].Job) })
	return jobs
}

func isRunning(r ledger.Report, now time.Time) bool { return !r.Stopped && now.Sub(r.At) < silentAfter }

// addJob returns the reports that still hold: those of running instances, or of a run that finished.
func (s *Status) addJob(reports []ledger.Report) (current []ledger.Report) {
	newest := reports[0]
	job := Job{Name: newest.Job, Source: newest.Source, HasCache: newest.HasCache, ReportedAt: newest.At, Positions: []string{}, Facts: map[string]int64{}}
	var claimed, read []int32
	for _, r := range reports {
		// An older report of a part that has moved says nothing more, though it may look recent.
		if slices.Contains(claimed, r.Owned[0]) {
			continue
		}
		claimed, job.Positions = append(claimed, r.Owned...), append(job.Positions, r.Positions...)
		if isRunning(r, s.At) {
			job.Instances++
			for topic, count := range r.Facts {
				job.Facts[topic] += count
			}
			current, read = append(current, r), append(read, r.Owned...)
			if r.Behind != nil && (job.BehindSeconds == nil || r.Behind.Seconds() > *job.BehindSeconds) {
				job.BehindSeconds = new(r.Behind.Seconds())
			}
		}
	}
	slices.Sort(job.Positions)
	slices.Sort(read)
	switch unread := newest.Total - len(slices.Compact(read)); {
	case job.Instances > 0:
		if job.State = "running"; unread > 0 && s.At.Sub(lastOfTheGone(reports, s.At)) >= silentAfter {
			s.Add(partsUnread(unread, newest.Total))
		}
	case newest.Finished:
		job.State, current = "finished", reports[:1]
	case newest.Stopped:
		job.State = "stopped"
		s.Add(jobStopped(s.At.Sub(newest.At)))
	default:
		job.State = "silent"
		s.Add(jobSilent(s.At.Sub(newest.At)))
	}
	s.Jobs = append(s.Jobs, job)
	return current
}

// lastOfTheGone returns when an instance that has gone last reported, or now if
// none has. Parts are without a reader for a moment in every rebalance.
func lastOfTheGone(reports []ledger.Report, now time.Time) time.Time {
	if i := slices.IndexFunc(reports, func(r ledger.Report) bool { return !isRunning(r, now) }); i >= 0 {
		return reports[i].At
	}
	return now
}

func dimensionOf(v *ledger.View, table string, all, current []ledger.Report) Dimension {
	d := Dimension{Table: table, Sources: []string{}, Owed: []Owed{}}
	for _, rule := range v.Rules(table) {
		if !rule.Retired {
			d.Rules, d.rules = append(d.Rules, rule.String()), append(d.rules, rule.Rule)
		}
	}
	for _, f := range v.Feeders(table) {
		d.Sources = append(d.Sources, f.Name())
	}
	for _, r := range all {
		d.RowsWritten += r.Tables[table].Written
	}
	owes := false
	for _, r := range current {
		t := r.Tables[table]
		owes, d.Activity, d.RowsDone = owes || t.Owes, cmp.Or(d.Activity, t.Activity), d.RowsDone+t.Rows
	}
	debts := v.Debts(table)
	slices.SortStableFunc(debts, func(a, b ledger.Debt) int { return a.Since.Compare(b.Since) })
	for _, debt := range debts {
		if i := slices.IndexFunc(d.Owed, func(o Owed) bool { return o.Cause == debt.Cause }); i >= 0 {
			d.Owed[i].Checks++
		} else if owes || !debt.Initial { // A job with no upstream expects the first load from its stream.
			d.Owed = append(d.Owed, Owed{Cause: debt.Cause, Checks: 1, Since: debt.Since})
		}
	}
	return d
}
