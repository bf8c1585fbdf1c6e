package dimjob

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/status"
	"github.com/dimflow/dimflow/internal/util/pause"
)

// StatusPage returns a read-only page of what the job is doing, at /, and the same
// facts at /status.json. It shows no row and no address, and asks for no authentication.
func (j *Job) StatusPage() http.Handler { return status.Page(j.reporter.status) }

// unansweredAfter is how long the store may take over a report before it counts as down.
const unansweredAfter = 10 * time.Second

// reporter puts the instance's report in the ledger, for dimctl status and the other
// instances' pages. The stream never waits for it, and it is safe for concurrent use.
type reporter struct {
	job    *Job
	ledger *ledger.Ledger
	doctor *doctor

	mu      sync.Mutex
	stored  ledger.Reports // as last read, with what this instance wrote since
	counted ledger.Report  // the instance's own counts that those include
	lags    []time.Duration

	askedAt                time.Time // of the exchange under way, or zero
	storeFails, cacheFails bool
}

// pingable is a store that has a cache in front of it.
type pingable interface {
	PingCache(context.Context) error
}

// start returns a function that stops the reports, and makes the last.
func (r *reporter) start(ctx context.Context) (stop func(finished bool)) {
	var running sync.WaitGroup
	// A write is cut short only at the end, as Phoenix would hold the job's own writes until it had settled.
	writing, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	ctx, cancel := context.WithCancel(ctx)
	running.Go(func() {
		for wait := time.Second; pause.For(ctx, wait) == nil; {
			if wait = time.Second; r.exchange(ctx, writing, func(*ledger.Report) {}) {
				wait = status.Interval
			}
		}
	})
	return func(finished bool) {
		defer giveUp()
		defer time.AfterFunc(status.Interval, giveUp).Stop()
		cancel()
		running.Wait()
		if !r.health().storeDown {
			r.exchange(writing, writing, func(own *ledger.Report) { own.Stopped, own.Finished = true, finished })
		}
	}
}

// sampleLag notes the lag each second, until ctx ends.
func (r *reporter) sampleLag(ctx context.Context) {
	for pause.For(ctx, time.Second) == nil {
		lag := time.Duration(-1)
		if behind := r.doctor.sample(r.job.Stats(), time.Now()); behind != nil {
			lag = *behind
		}
		r.locked(func() { r.lags = append(r.lags[max(0, len(r.lags)-status.HistoryLength+1):], lag) })
	}
}

func (r *reporter) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

// exchange reads the reports and writes the instance's own. It returns true if it wrote one.
func (r *reporter) exchange(ctx, writing context.Context, amend func(*ledger.Report)) (wrote bool) {
	if cache, has := r.job.config.Store.(pingable); has {
		err := cache.PingCache(ctx)
		r.locked(func() { r.cacheFails = err != nil && ctx.Err() == nil })
	}
	r.locked(func() { r.askedAt = time.Now() })
	stored, err := r.ledger.Reports(ctx)
	if err == nil {
		r.locked(func() { r.stored, r.storeFails = stored, false })
		own := r.doctor.examine(r.health(), time.Now())
		if amend(&own); len(own.Owned) > 0 && r.ledger.View().Identity != "" {
			stored = r.merged(own)
			err, wrote = r.ledger.PutReport(writing, stored.Instances[len(stored.Instances)-1]), true
		}
		if err == nil && wrote {
			r.locked(func() { r.stored, r.counted = stored, own })
		}
	}
	r.locked(func() { r.askedAt, r.storeFails = time.Time{}, err != nil && ctx.Err() == nil })
	return wrote && err == nil
}

func (r *reporter) health() (h health) {
	_, h.hasCache = r.job.config.Store.(pingable)
	r.locked(func() {
		h.storeDown, h.cacheDown = r.storeFails || !r.askedAt.IsZero() && time.Since(r.askedAt) > unansweredAfter, r.cacheFails
	})
	return h
}

// merged returns the stored reports with own as the last. Its counts go on from those of the one that it replaces.
func (r *reporter) merged(own ledger.Report) ledger.Reports {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := ledger.Reports{Mended: r.stored.Mended}
	var last ledger.Report
	for _, other := range r.stored.Instances {
		if len(own.Owned) > 0 && other.Key() == own.Key() {
			last = other
		} else {
			all.Instances = append(all.Instances, other)
		}
	}
	if len(own.Owned) == 0 {
		return all
	}
	own.DeadLetters += last.DeadLetters - r.counted.DeadLetters
	tables := make(map[string]ledger.TableReport, len(own.Tables))
	for name, t := range own.Tables {
		t.Written += last.Tables[name].Written - r.counted.Tables[name].Written
		tables[name] = t
	}
	own.Tables = tables
	all.Instances = append(all.Instances, own)
	return all
}

// status does no I/O, so that the page answers while the store does not.
func (r *reporter) status() (s status.Status, lags []time.Duration) {
	now, health := time.Now(), r.health()
	own := r.doctor.examine(health, now)
	s = status.Of(r.ledger.View(), r.merged(own), now)
	// The other reports are old only because they cannot be read, and an instance that waits for its first batch has none.
	reported := len(own.Owned) > 0 || slices.ContainsFunc(s.Jobs, func(job status.Job) bool { return job.Instances > 0 })
	starting := r.job.keeper.isStarting(r.job.Stats(), reported)
	if health.storeDown || starting {
		s.Problems = s.Problems[:0]
	}
	if s.Add(own.Problems...); starting && len(s.Problems) == 0 {
		s.Add(status.Starting())
	}
	r.locked(func() { lags = slices.Clone(r.lags) })
	return s, lags
}
