// Package heal pays the ledger's debts: it checks dimensions against MySQL, and
// corrects them, while the stream flows.
//
// It must never do harm, so it keeps to these rules:
//
//   - One instance heals: the one that has the stream's first part.
//   - A debt is paid only by a check that begins after every part of the stream
//     has passed its cause. Otherwise a lagging partition would undo it.
//   - No difference is corrected until the upstream shows the stream's newest row.
//   - A debt stays until MySQL, read again after the last write, agrees.
package heal

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/progress"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/util/pause"
)

const (
	maxPage = 1000
	tick    = 200 * time.Millisecond
)

// Config is what the healers of one instance share.
type Config struct {
	*reconcile.Sides
	Ledger  *ledger.Ledger
	Tracker *progress.Tracker
	Watcher dim.Watcher // may be nil

	// Router returns the latest rules.
	Router func() *tableprocess.Router

	Named   bool   // the rules say which databases to take
	Version string // of the job
	Rate    int    // rows a second

	mu     sync.Mutex
	status Status
}

// Status is what the healers have done and found. Its slices and maps must not be modified.
type Status struct {
	Healed    int64
	Unmatched []tableprocess.Rule
	BadRules  []*tableprocess.RuleError

	// HealedIn is Healed by dimension.
	HealedIn map[string]int64

	// Checking is the dimension that is being checked whole, and Compared the rows read for that so far.
	Checking string
	Compared int64

	// Distrusted says that a check is waiting for the upstream to show the stream's rows.
	Distrusted bool

	// Unwatched is why the upstream's log is not being followed.
	Unwatched error
}

// Status returns a snapshot. It is safe to call from any goroutine.
func (c *Config) Status() (status Status) {
	c.update(func(s *Status) { status = *s })
	return status
}

func (c *Config) update(change func(*Status)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.status)
}

func (c *Config) write(ctx context.Context, edit ledger.Edit) error {
	return c.Do(ctx, "write the ledger", func() error { return c.Ledger.Write(ctx, edit) })
}

// Healer heals for as long as one claim lasts.
type Healer struct {
	stop    context.CancelFunc
	finish  chan struct{}
	watch   *watch
	running sync.WaitGroup
	err     error
}

// Start begins to heal. The lease may be nil.
func (c *Config) Start(ctx, lease context.Context, claim cdc.Claim) *Healer {
	h := &Healer{finish: make(chan struct{})}
	ctx, h.stop = context.WithCancel(ctx)
	page := min(maxPage, c.Rate)
	t := &term{Config: c, claim: claim, lease: lease, finish: h.finish, page: page, limiter: rate.NewLimiter(rate.Limit(c.Rate), page)}
	h.watch = newWatch(t)
	h.running.Go(func() { h.watch.run(ctx) })
	h.running.Go(func() {
		defer h.stop()
		if lease != nil {
			defer context.AfterFunc(lease, h.stop)()
		}
		h.err = t.run(ctx, h.watch)
	})
	return h
}

// AwaitWatch comes before a flush. DDL that changed the newest stored row unseen
// would make the upstream pass for a stale copy.
func (h *Healer) AwaitWatch(ctx context.Context) {
	select {
	case <-h.watch.anchored:
	case <-ctx.Done():
	}
}

// Finish is for a stream that has ended. It pays all that can be paid now, and stops.
func (h *Healer) Finish() error {
	close(h.finish)
	h.running.Wait()
	return h.err
}

// Stop returns once nothing is running. What was not done stays owed.
func (h *Healer) Stop() {
	h.stop()
	h.running.Wait()
}

// term is what the parts of one Healer share.
type term struct {
	*Config
	claim   cdc.Claim
	lease   context.Context
	finish  <-chan struct{}
	page    int
	limiter *rate.Limiter
}

func (t *term) finishing() bool {
	select {
	case <-t.finish:
		return true
	default:
		return false
	}
}

// reach lists the upstream's tables anew, unless that was done for the same purpose a moment ago.
func (t *term) reach(ctx context.Context, anew bool) (_ *ledger.Reach, err error) {
	tables := t.Listed()
	if anew {
		tables, err = t.SourceTables(ctx)
	}
	return ledger.NewReach(t.Ledger.View(), t.claim.Job, t.claim.Direct, t.Named, tables), err
}

// open returns nil for a dimension that the rules no longer feed.
func (t *term) open(ctx context.Context, router *tableprocess.Router, name string, reach *ledger.Reach) (*reconcile.Table, error) {
	if router.Dimension(name) == nil {
		return nil, nil
	}
	stored, err := t.Describe(ctx, name)
	if err != nil {
		return nil, err
	}
	return t.Table(router, name, stored, t.Ledger.View(), reach)
}

func (t *term) pace(ctx context.Context, rows int) error {
	return pause.For(ctx, t.limiter.ReserveN(time.Now(), rows).Delay())
}

func (t *term) run(ctx context.Context, w *watch) error {
	s, p := &survey{term: t, wasEmpty: map[string]bool{}}, &payer{term: t, notBefore: map[string]time.Time{}}
	w.await(ctx, time.Time{}) // What happens after a check must be seen.
	for !t.finishing() && ctx.Err() == nil {
		paid, err := p.payDue(ctx)
		if err = errors.Join(err, s.runIfDue(ctx, paid)); err != nil && ctx.Err() == nil {
			t.Logger.Error("cannot heal; the work stays owed, and will be tried again", "error", err)
		}
		select {
		case <-t.finish:
		case <-ctx.Done():
		case <-time.After(tick):
		}
	}
	w.await(ctx, time.Now())
	err := t.Do(ctx, "read the ledger", func() error { return t.Ledger.Refresh(ctx) })
	if err == nil {
		err = s.runIfDue(ctx, true)
	}
	if err == nil {
		err = p.payAll(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}
