package cdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/dimflow/dimflow/internal/util/borrow"
	"github.com/dimflow/dimflow/internal/util/existed"
)

// RunConfig tunes [Run]. The zero value is safe.
type RunConfig struct {
	// DeadLetters takes the records that cannot be read or stored. If it is
	// nil, such a record stops Run with [Rejects]: the rest of its batch is
	// written, and nothing more is committed.
	DeadLetters DeadLetters

	// Write, if not nil, is called in place of the sink's Write, with each batch
	// whole, empty ones too. It is for a sink that needs more than the changes.
	Write func(ctx context.Context, batch Batch) error

	// FlushInterval is the longest that a backlog defers a flush and a commit,
	// and so about what a crash replays. The default is 1 s. An idle stream is
	// flushed at once.
	FlushInterval time.Duration

	// ShutdownTimeout is how long the last flush and commit may take once the
	// context has ended. The default is 30 s.
	ShutdownTimeout time.Duration

	// OnCommit, if not nil, is told of each commit, on Run's goroutine.
	OnCommit func(Commit)

	// Logger is told of dead letters and revoked changes. Nil is silent.
	Logger *slog.Logger
}

// Commit describes the work that one commit made final.
type Commit struct {
	Changes     int           // given to the sink
	DeadLetters int           // put in the dead letters
	FlushTime   time.Duration // that the sink's Flush took
	Newest      time.Time     // the last change's Time, or zero if there was none
}

// Run moves changes from source to sink. It writes, flushes, stores the dead
// letters and only then commits, so a crash at any point loses nothing.
//
// It returns nil when the source or ctx has ended and all that was read is
// committed. It closes neither the source nor the sink.
func Run(ctx context.Context, source Source, sink Sink, config RunConfig) error {
	if config.FlushInterval < 0 || config.ShutdownTimeout < 0 {
		return errors.New("cdc: RunConfig.FlushInterval and ShutdownTimeout must not be negative")
	}
	config.FlushInterval = cmp.Or(config.FlushInterval, time.Second)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	work, stop := outlive(ctx, cmp.Or(config.ShutdownTimeout, 30*time.Second))
	defer stop()

	r := runner{RunConfig: config, source: source, sink: sink}
	r.work = context.WithValue(r.existed.In(work), claimKey{}, &r.claimed)
	r.discarder, _ = sink.(interface{ Discard() })
	if config.Write == nil {
		ctx = borrow.From(ctx, source)
	}
	for {
		done, err := r.step(ctx)
		if errors.Is(err, ErrRevoked) {
			if r.pending.Changes > 0 {
				r.Logger.Info("changes were revoked before their commit, and will come again", "changes", r.pending.Changes)
			}
			r.discard()
			err = nil
		}
		if err != nil {
			r.discard()
			return err
		}
		if done {
			return nil
		}
	}
}

// outlive returns a context that ends a grace period after ctx does.
func outlive(ctx context.Context, grace time.Duration) (context.Context, func()) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		timer := time.AfterFunc(grace, cancel)
		context.AfterFunc(longer, func() { timer.Stop() })
	})
	return longer, func() { stop(); cancel() }
}

// runner holds what has been read since the last commit.
type runner struct {
	RunConfig
	source    Source
	sink      Sink
	discarder interface{ Discard() } // the sink, or nil if it cannot drop its buffer
	work      context.Context

	flushBy time.Time // zero while nothing waits for a commit
	lease   context.Context
	term    context.Context // ends with lease or work
	endTerm func()
	pending Commit
	claimed claimed
	existed existed.Bound
}

func (r *runner) step(ctx context.Context) (done bool, err error) {
	if ctx.Err() != nil {
		return true, r.commit()
	}
	if !r.flushBy.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, r.flushBy)
		defer cancel()
	}
	batch, err := r.source.Next(ctx)
	switch {
	case err == nil:
		return false, r.write(batch)
	case errors.Is(err, ErrRevoked):
		return false, err
	case err == io.EOF: //nolint:errorlint // A wrapped EOF is a broken connection, not the stream's end.
		err = r.commit()
		return !errors.Is(err, ErrRevoked), err // Revoked changes come again.
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return false, r.commit()
	default:
		if r.flushBy.IsZero() {
			return true, err
		}
		if commitErr := r.commit(); !errors.Is(commitErr, ErrRevoked) {
			err = errors.Join(err, commitErr)
		}
		return true, err
	}
}

func (r *runner) write(batch Batch) error {
	r.claimed.follow(&batch)
	r.existed.Raise(batch.ExistedBy)
	if batch.Lease != nil {
		r.hold(batch.Lease)
	}
	if r.flushBy.IsZero() {
		r.flushBy = time.Now().Add(r.FlushInterval)
	}
	rejects := batch.Rejects
	if n := len(batch.Changes); n > 0 {
		r.pending.Changes += n
		r.pending.Newest = batch.Changes[n-1].Time
	}
	err := r.leased(func(ctx context.Context) error { return r.writeSink(ctx, batch, &rejects) })
	if err != nil {
		return err
	}
	if len(rejects) > 0 && r.DeadLetters == nil {
		if err := r.flush(&rejects); err != nil && !errors.Is(err, ErrRevoked) {
			return err
		}
	}
	if err := r.setAside(rejects); err != nil {
		return err
	}
	if batch.More && time.Now().Before(r.flushBy) {
		return nil
	}
	return r.commit()
}

// writeSink leaves nothing leased in a sink that cannot discard. A later flush
// would write it over the rows of the changes' new owner.
func (r *runner) writeSink(ctx context.Context, batch Batch, rejects *Rejects) (err error) {
	if r.Write != nil {
		err = r.Write(ctx, batch)
	} else if len(batch.Changes) > 0 {
		err = r.sink.Write(ctx, batch.Changes)
	}
	if err = rejects.Collect(err); err != nil || r.lease == nil || r.discarder != nil {
		return err
	}
	return r.flushSink(ctx, rejects)
}

func (r *runner) flush(rejects *Rejects) error {
	return r.leased(func(ctx context.Context) error { return r.flushSink(ctx, rejects) })
}

func (r *runner) flushSink(ctx context.Context, rejects *Rejects) error {
	defer func(start time.Time) { r.pending.FlushTime += time.Since(start) }(time.Now())
	return rejects.Collect(r.sink.Flush(ctx))
}

func (r *runner) commit() error {
	var rejects Rejects
	if err := r.flush(&rejects); err != nil {
		return err
	}
	if err := r.setAside(rejects); err != nil {
		return err
	}
	if err := r.source.Commit(r.work); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	if r.OnCommit != nil {
		r.OnCommit(r.pending)
	}
	r.reset()
	return nil
}

// setAside makes rejects durable in the dead letters, or returns them if there are none.
func (r *runner) setAside(rejects Rejects) error {
	if len(rejects) == 0 || r.DeadLetters == nil {
		return rejects.Err()
	}
	if err := r.leased(func(ctx context.Context) error { return r.DeadLetters.Put(ctx, rejects) }); err != nil {
		return fmt.Errorf("store dead letters: %w", err)
	}
	r.pending.DeadLetters += len(rejects)
	r.Logger.Warn("records went to the dead letters", "count", len(rejects), "first", rejects[0].Error())
	return nil
}

// leased runs f for no longer than the source has the right to the changes. Its
// context lasts until the commit, so that a sink can go on writing between calls.
func (r *runner) leased(f func(context.Context) error) error {
	if r.lease == nil {
		return f(r.work)
	}
	err := cmp.Or(r.lease.Err(), r.term.Err()) // A lease may look at the clock only when it is asked.
	if err == nil {
		err = f(r.term)
	}
	if err != nil && r.lease.Err() != nil {
		return ErrRevoked
	}
	return err
}

// hold makes lease the one in force.
func (r *runner) hold(lease context.Context) {
	if r.lease != nil && lease.Done() == r.lease.Done() {
		return
	}
	r.release()
	r.lease = lease
	// The lease is the parent, so that its end is seen at once, not a moment later.
	ctx, cancel := context.WithCancel(lease)
	stop := context.AfterFunc(r.work, cancel)
	r.term, r.endTerm = valuesFrom{Context: ctx, values: r.work}, func() { stop(); cancel() }
}

func (r *runner) release() {
	if r.lease != nil {
		r.endTerm()
		r.lease = nil
	}
}

func (r *runner) discard() {
	if r.discarder != nil {
		r.discarder.Discard()
	}
	r.reset()
}

func (r *runner) reset() {
	r.release()
	r.flushBy, r.pending = time.Time{}, Commit{}
}

// valuesFrom is a context with one context's lifetime and another's values.
type valuesFrom struct {
	context.Context
	values context.Context
}

func (c valuesFrom) Value(key any) any {
	if v := c.Context.Value(key); v != nil {
		return v
	}
	return c.values.Value(key)
}
