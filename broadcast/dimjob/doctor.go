package dimjob

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/status"
	"github.com/dimflow/dimflow/cdc"
)

// What heals by itself becomes a problem only when it has lasted this long.
const (
	stuckAfter      = 15 * time.Second
	behindAfter     = 10 * time.Minute
	distrustedAfter = 10 * time.Minute
	unpaidAfter     = time.Hour

	farBehind = time.Minute
)

// doctor makes an instance's report: where it is, what it has written, and what
// is wrong with it. It does no I/O, and is safe for concurrent use.
type doctor struct {
	job *Job

	mu              sync.Mutex
	claim           *cdc.Claim
	lease           context.Context
	read, committed map[int32]cdc.Position
	claimedAt       time.Time

	// The last times at which these were not so.
	notBehindAt, notDistrustedAt time.Time
}

// health is what the reporter has found out by asking the servers.
type health struct{ storeDown, hasCache, cacheDown bool }

// saw notes a batch that the job has read.
func (d *doctor) saw(batch *cdc.Batch) {
	d.mu.Lock()
	defer d.mu.Unlock()
	claim := batch.Claim
	if claim == nil {
		claim = wholeStream
	}
	if claim != d.claim {
		d.claim, d.lease, d.claimedAt, d.read = claim, batch.Lease, time.Now(), map[int32]cdc.Position{}
		for _, part := range claim.Parts {
			d.read[part.Index] = part.Start
		}
		d.committed = maps.Clone(d.read)
	}
	for _, next := range batch.Reached {
		if index, ours := claim.Index(next); ours {
			d.read[index] = next
		}
	}
}

// sawCommit notes that all that was read is committed.
func (d *doctor) sawCommit() {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.Copy(d.committed, d.read)
}

// sample is called every second. It returns how far the store is behind MySQL, if that is known.
func (d *doctor) sample(s Stats, now time.Time) *time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if max(s.BehindMySQL, s.Lag) <= farBehind || d.notBehindAt.IsZero() {
		d.notBehindAt = now
	}
	if !s.Distrusted || d.notDistrustedAt.IsZero() {
		d.notDistrustedAt = now
	}
	return behind(s)
}

func behind(s Stats) *time.Duration {
	if s.CompleteThrough.IsZero() {
		return nil
	}
	return &s.BehindMySQL
}

// examine returns a report that owns no part if the instance has none. Its counts are the instance's own.
func (d *doctor) examine(h health, now time.Time) ledger.Report {
	s := d.job.Stats()
	r := ledger.Report{At: now.UTC(), Behind: behind(s), HasCache: h.hasCache, DeadLetters: s.DeadLetters, Tables: d.job.keeper.report(s), Facts: s.Facts}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.claim != nil && (d.lease == nil || d.lease.Err() == nil) {
		r.Job, r.Total, r.Source = d.claim.Job, d.claim.Total, "file"
		if d.claim.Direct {
			r.Source = "binlog"
		}
		for _, part := range d.claim.Parts {
			r.Owned = append(r.Owned, part.Index)
			switch at := d.committed[part.Index]; at.Medium {
			case cdc.InTopic:
				r.Source, r.Positions = "kafka", append(r.Positions, at.String())
			case cdc.InFile, cdc.InBinlog:
				at.Name = filepath.Base(at.Name)
				r.Positions = append(r.Positions, at.String())
			}
		}
	}
	r.Problems = slices.Concat(d.outages(s, h, r.Source, now), d.faults(s, now))
	return r
}

// outages names the first cause of a job that stands still, and not what follows from it.
func (d *doctor) outages(s Stats, h health, source string, now time.Time) (found []ledger.Problem) {
	if h.storeDown {
		found = append(found, status.StoreDown())
	}
	if h.cacheDown {
		found = append(found, status.CacheDown())
	}
	if len(found) > 0 {
		return found
	}
	_, rulesCurrent := d.job.rules.Load()
	// A topic and a binlog are committed every second, even when idle. A file is not.
	stuck := (source == "kafka" || source == "binlog") && now.Sub(s.CommittedAt) > stuckAfter && now.Sub(d.claimedAt) > stuckAfter
	switch {
	case s.Store.Err != nil && !errors.Is(s.Store.Err, context.Canceled):
		found = append(found, status.StoreFailing())
	case s.RulesVersion > 0 && !rulesCurrent && now.Sub(s.RulesCurrentAt) > d.job.config.MaxRuleAge:
		found = append(found, status.RulesOld())
	case stuck:
		found = append(found, status.SourceDown(source, d.job.config.Facts != nil))
	case s.ProducerSilent > 0:
		found = append(found, status.ProducerSilent())
	case !d.notBehindAt.IsZero() && now.Sub(d.notBehindAt) > behindAfter:
		found = append(found, status.Behind())
	}
	return found
}

// faults are the problems that the job runs on with.
func (d *doctor) faults(s Stats, now time.Time) (found []ledger.Problem) {
	for _, bad := range s.BadRules {
		found = append(found, status.BadRule(bad))
	}
	hasUpstream := d.job.config.Upstream != nil
	if hasUpstream { // Without one, a rule that nothing has matched may be a quiet table's.
		for _, rule := range s.Unmatched {
			found = append(found, status.Unmatched(rule))
		}
	}
	for _, debt := range s.Owed {
		if p := status.Unpaid(debt.Table, hasUpstream); (!hasUpstream || now.Sub(debt.Since) > unpaidAfter) && !slices.Contains(found, p) {
			found = append(found, p)
		}
	}
	if s.Distrusted && !d.notDistrustedAt.IsZero() && now.Sub(d.notDistrustedAt) > distrustedAfter {
		found = append(found, status.Distrusted())
	}
	if s.Unwatched != nil {
		found = append(found, status.Unwatched())
	}
	return found
}
