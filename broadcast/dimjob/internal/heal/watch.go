package heal

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/util/pause"
)

const (
	// A bookmark is large, and one that is old only makes a restart read more of the log.
	bookmarkInterval = 30 * time.Second

	afterWatchFailure = time.Minute
)

// watch turns what a topic leaves out, and the upstream's log shows, into debts.
type watch struct {
	*term
	savedAt time.Time

	currentAt atomic.Pointer[time.Time] // nil before the first sighting
	blind     atomic.Bool
	hurry     atomic.Pointer[func()]

	// anchored is closed once nothing that happens later can be missed, or nothing can be seen.
	anchored chan struct{}
	anchor   func()
}

func newWatch(t *term) *watch {
	w := &watch{term: t, anchored: make(chan struct{})}
	w.anchor = sync.OnceFunc(func() { close(w.anchored) })
	w.blind.Store(t.Watcher == nil || t.claim.Direct)
	return w
}

func (w *watch) run(ctx context.Context) {
	defer w.anchor()
	defer time.AfterFunc(patience, w.anchor).Stop() // An upstream that is down must not hold the stream.
	if w.Watcher == nil && !w.claim.Direct {
		w.fail(errors.New("the upstream is no dim.Watcher: set the job's Config.Watcher"))
		return
	}
	for !w.claim.Direct && ctx.Err() == nil {
		var bookmark []byte
		err := w.Do(ctx, "read the ledger", func() (err error) {
			bookmark, err = w.Ledger.Bookmark(ctx, w.claim.Job)
			return err
		})
		if len(bookmark) > 0 {
			w.anchor()
		}
		if err == nil {
			router := w.Router()
			err = w.Watcher.Watch(ctx, bookmark, router.Wants, func(s dim.Sighting) error {
				if w.Router() != router {
					return errOutdated // Going back to the bookmark shows what befell the new tables meanwhile.
				}
				return w.record(ctx, s)
			})
		}
		if ctx.Err() == nil && !errors.Is(err, errOutdated) {
			w.fail(err)
			_ = pause.For(ctx, afterWatchFailure)
		}
	}
}

func (w *watch) fail(err error) {
	w.anchor()
	w.blind.Store(true)
	w.update(func(s *Status) { s.Unwatched = err })
	w.Logger.Error("cannot follow the upstream's log, so DDL, TRUNCATE and cascades are not seen", "error", err)
}

// await returns once all that happened before a time is recorded, or cannot be.
func (w *watch) await(ctx context.Context, at time.Time) {
	for ctx.Err() == nil && !w.blind.Load() {
		if current := w.currentAt.Load(); current != nil && !current.Before(at) {
			return
		}
		if hurry := w.hurry.Swap(nil); hurry != nil {
			(*hurry)()
		}
		_ = pause.For(ctx, 5*time.Millisecond)
	}
}

func (w *watch) record(ctx context.Context, s dim.Sighting) error {
	v, router := w.Ledger.View(), w.Router()
	shown := v.Databases(w.claim.Job)
	isOurs := func(database string) bool { return w.Named || len(shown) == 0 || slices.Contains(shown, database) }
	var edit ledger.Edit
	for i := range s.Changes {
		c := &s.Changes[i]
		debts, marks := ledger.ForUnlogged(v, router, c)
		edit.Put = append(edit.Put, marks...)
		if isOurs(c.Table.Database) {
			for _, d := range debts {
				edit.Put = append(edit.Put, d)
			}
		}
	}
	// The debts come first, as a store may write only some of an edit.
	if err := w.write(ctx, edit); err != nil {
		return err
	}
	var awaited []ledger.Awaited
	for _, c := range s.Latest {
		a := ledger.Awaited{Stamp: ledger.Stamp{Time: c.Time, XID: c.Binlog.XID}, Database: c.Table.Database}
		for _, rule := range router.Rules(c.Table.Database, c.Table.Name) {
			a.Dimensions = append(a.Dimensions, rule.SinkTable)
		}
		if isOurs(c.Table.Database) {
			awaited = append(awaited, a)
		}
	}
	w.Tracker.Clocked(s.Through, s.CurrentAt)
	w.Tracker.AwaitOnly(isOurs) // Until the stream has shown a database, any may be its own.
	w.Tracker.Sighted(awaited, s.Through, time.Now())
	if len(edit.Put) > 0 || time.Since(w.savedAt) > bookmarkInterval || w.finishing() {
		bookmark, err := s.Bookmark()
		if err == nil {
			err = w.write(ctx, ledger.Edit{Bookmarks: map[string][]byte{w.claim.Job: bookmark}})
		}
		if err != nil {
			return err
		}
		w.savedAt = time.Now()
	}
	if last := w.currentAt.Load(); last == nil || s.CurrentAt.After(*last) {
		w.currentAt.Store(&s.CurrentAt)
	}
	if s.Hurry != nil {
		w.hurry.Store(&s.Hurry)
	}
	w.anchor()
	w.blind.Store(false)
	w.update(func(s *Status) { s.Unwatched = nil })
	return nil
}
