package cdc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
)

type step = func(context.Context) (cdc.Batch, error)

// stage plays source, sink and dead letters, and notes the calls that it gets.
type stage struct {
	steps []step
	on    map[string]func(context.Context) error // each runs once, at the next such call
	calls []string
}

func (s *stage) call(ctx context.Context, name string) error {
	s.calls = append(s.calls, name)
	f := s.on[name]
	if delete(s.on, name); f != nil {
		return f(ctx)
	}
	return nil
}

func (s *stage) Next(ctx context.Context) (cdc.Batch, error) {
	if len(s.steps) == 0 {
		s.calls = append(s.calls, "end")
		return cdc.Batch{}, io.EOF
	}
	next := s.steps[0]
	s.steps = s.steps[1:]
	return next(ctx)
}

func (s *stage) Commit(ctx context.Context) error                { return s.call(ctx, "commit") }
func (s *stage) Write(ctx context.Context, _ []cdc.Change) error { return s.call(ctx, "write") }

func (s *stage) Put(ctx context.Context, rejects []*cdc.Reject) error {
	return s.call(ctx, fmt.Sprint("put", len(rejects)))
}

func (s *stage) Flush(ctx context.Context) error { return s.call(ctx, "flush") }
func (s *stage) Discard()                        { s.calls = append(s.calls, "drop") }

type hooks = map[string]func(context.Context) error

func give(batch cdc.Batch) step {
	batch.Changes = []cdc.Change{addPerson(1, "a")}
	return func(context.Context) (cdc.Batch, error) { return batch, nil }
}

func failNext(err error) step {
	return func(context.Context) (cdc.Batch, error) { return cdc.Batch{}, err }
}

func failWith(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func hang(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }

func hangNext(ctx context.Context) (cdc.Batch, error) { return cdc.Batch{}, hang(ctx) }

var errBroken = errors.New("broken")

func TestRunOrder(t *testing.T) {
	bad := cdc.Rejects{{Err: errors.New("bad")}}
	last, more := give(cdc.Batch{}), give(cdc.Batch{More: true})
	ended, end := context.WithCancel(t.Context())
	end()
	for name, test := range map[string]struct {
		stage       stage
		deadLetters bool
		calls       string
		err         error
	}{
		"an empty stream commits": {calls: "end flush commit"},
		"an idle stream commits each batch": {
			stage: stage{steps: []step{last, last}}, calls: "write flush commit write flush commit end flush commit"},
		"a backlog shares a commit": {
			stage: stage{steps: []step{more, more, last}}, calls: "write write write flush commit end flush commit"},
		"a backlog that does not come": {
			stage: stage{steps: []step{more, hangNext}}, calls: "write flush commit end flush commit"},
		"a failed write": {
			stage: stage{steps: []step{last}, on: hooks{"write": failWith(errBroken)}}, calls: "write drop", err: errBroken},
		"a failed flush": {
			stage: stage{steps: []step{last}, on: hooks{"flush": failWith(errBroken)}}, calls: "write flush drop", err: errBroken},
		"a failed commit": {
			stage: stage{steps: []step{last}, on: hooks{"commit": failWith(errBroken)}}, calls: "write flush commit drop", err: errBroken},
		"a failed source keeps what it gave": {
			stage: stage{steps: []step{more, failNext(errBroken)}}, calls: "write flush commit drop", err: errBroken},
		"a wrapped EOF is a failure": {
			stage: stage{steps: []step{failNext(fmt.Errorf("read: %w", io.EOF))}}, calls: "drop", err: io.EOF},
		"an unreadable record stops it": {
			stage: stage{steps: []step{give(cdc.Batch{Rejects: bad, More: true})}}, calls: "write flush drop", err: bad[0]},
		"a change refused by Write stops it": {
			stage: stage{steps: []step{more}, on: hooks{"write": failWith(bad)}}, calls: "write flush drop", err: bad[0]},
		"a change refused by Flush stops it": {
			stage: stage{steps: []step{last}, on: hooks{"flush": failWith(bad)}}, calls: "write flush drop", err: bad[0]},
		"dead letters come before the commit": {
			stage:       stage{steps: []step{give(cdc.Batch{Rejects: bad})}, on: hooks{"write": failWith(bad), "flush": failWith(bad)}},
			deadLetters: true, calls: "write put2 flush put1 commit end flush commit"},
		"failed dead letters": {
			stage:       stage{steps: []step{give(cdc.Batch{Rejects: bad})}, on: hooks{"put1": failWith(errBroken)}},
			deadLetters: true, calls: "write put1 drop", err: errBroken},
		"revoked by Next": {
			stage: stage{steps: []step{more, failNext(cdc.ErrRevoked), last}}, calls: "write drop write flush commit end flush commit"},
		"revoked by Commit": {
			stage: stage{steps: []step{last}, on: hooks{"commit": failWith(cdc.ErrRevoked)}}, calls: "write flush commit drop end flush commit"},
		"revoked at the stream's end": {
			stage: stage{steps: []step{more, failNext(io.EOF), last}, on: hooks{"commit": failWith(cdc.ErrRevoked)}},
			calls: "write flush commit drop write flush commit end flush commit"},
		"no write starts after the lease": {
			stage: stage{steps: []step{give(cdc.Batch{Lease: ended}), failNext(cdc.ErrRevoked)}}, calls: "drop drop end flush commit"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, config := &test.stage, cdc.RunConfig{}
				if test.deadLetters {
					config.DeadLetters = s
				}
				require.ErrorIs(t, cdc.Run(t.Context(), s, s, config), test.err)
				require.Equal(t, test.calls, strings.Join(s.calls, " "))
			})
		})
	}
}

func TestRunEndsAStuckFlushWithTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{}
		lease, end := context.WithTimeout(context.Background(), time.Minute) //nolint:usetesting // A lease has none of the caller's values.
		defer end()
		s := &stage{
			// The lease covers all since the last commit, also if a later batch has none.
			steps: []step{give(cdc.Batch{Lease: lease, More: true}), give(cdc.Batch{}), failNext(cdc.ErrRevoked)},
			on: hooks{"flush": func(ctx context.Context) error {
				require.Equal(t, "value", ctx.Value(key{}))
				return hang(ctx)
			}},
		}
		require.NoError(t, cdc.Run(context.WithValue(t.Context(), key{}, "value"), s, s, cdc.RunConfig{}))
		require.Equal(t, "write write flush drop drop end flush commit", strings.Join(s.calls, " "))
	})
}

// careless is a sink that ignores its context, and has no Discard.
type careless struct {
	leased   func() bool
	buffered int
	late     int // changes that it wrote with no lease
	written  int
}

func (c *careless) Write(_ context.Context, changes []cdc.Change) error {
	c.buffered += len(changes)
	return nil
}

func (c *careless) Flush(context.Context) error {
	if !c.leased() {
		c.late += c.buffered
	}
	c.written, c.buffered = c.written+c.buffered, 0
	return nil
}

func TestRunLeavesNothingLeasedInASinkThatCannotDiscard(t *testing.T) {
	lease, end := context.WithCancel(t.Context())
	defer end()
	revoke := func(context.Context) (cdc.Batch, error) { end(); return cdc.Batch{}, cdc.ErrRevoked }
	source := &stage{steps: []step{give(cdc.Batch{Lease: lease, More: true}), give(cdc.Batch{More: true}), revoke}}
	sink := &careless{leased: func() bool { return lease.Err() == nil }}
	require.NoError(t, cdc.Run(t.Context(), source, sink, cdc.RunConfig{}))
	require.Zero(t, sink.late)
	require.Equal(t, 2, sink.written)
}

func TestRunFlushesAWrappedSinkWithEachLeasedBatch(t *testing.T) {
	for lease, calls := range map[context.Context]string{
		nil:         "write write flush commit end flush commit",
		t.Context(): "write flush write flush flush commit end flush commit",
	} {
		s := &stage{steps: []step{give(cdc.Batch{Lease: lease, More: true}), give(cdc.Batch{Lease: lease})}}
		require.NoError(t, cdc.Run(t.Context(), s, struct{ cdc.Sink }{s}, cdc.RunConfig{FlushInterval: time.Hour}))
		require.Equal(t, calls, strings.Join(s.calls, " "))
	}
}

func TestRunCommitsAnEndlessBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &stage{}
		for range 10 {
			s.steps = append(s.steps, func(ctx context.Context) (cdc.Batch, error) {
				time.Sleep(time.Second)
				return give(cdc.Batch{More: true})(ctx)
			})
		}
		var sizes []int
		config := cdc.RunConfig{FlushInterval: 2500 * time.Millisecond, OnCommit: func(c cdc.Commit) { sizes = append(sizes, c.Changes) }}
		require.NoError(t, cdc.Run(t.Context(), s, s, config))
		require.Equal(t, []int{4, 4, 2}, sizes)
	})
}

func TestRunReportsCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		change := addPerson(1, "a")
		change.Time = time.Now()
		batch := cdc.Batch{Changes: []cdc.Change{addPerson(2, "b"), change}, Rejects: cdc.Rejects{{Err: errBroken}}}
		s := &stage{
			steps: []step{func(context.Context) (cdc.Batch, error) { return batch, nil }},
			on:    hooks{"flush": func(ctx context.Context) error { time.Sleep(time.Second); return ctx.Err() }},
		}
		var commits []cdc.Commit
		require.NoError(t, cdc.Run(t.Context(), s, s, cdc.RunConfig{DeadLetters: s, OnCommit: func(c cdc.Commit) { commits = append(commits, c) }}))
		require.Equal(t, []cdc.Commit{{Changes: 2, DeadLetters: 1, FlushTime: time.Second, Newest: change.Time}, {}}, commits)
	})
}

func TestRunShutdown(t *testing.T) {
	for name, lease := range map[string]context.Context{"with no lease": nil, "with a lease": t.Context()} {
		run := func(t *testing.T, flushTime time.Duration) (string, error) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			if lease != nil {
				lease = t.Context()
			}
			s := &stage{steps: []step{give(cdc.Batch{More: true, Lease: lease}), hangNext}, on: hooks{"flush": func(ctx context.Context) error {
				select {
				case <-time.After(flushTime):
				case <-ctx.Done():
				}
				return ctx.Err()
			}}}
			err := cdc.Run(ctx, s, s, cdc.RunConfig{})
			return strings.Join(s.calls, " "), err
		}
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				calls, err := run(t, 29*time.Second)
				require.NoError(t, err)
				require.True(t, strings.HasPrefix(calls, "write flush commit"), calls)

				calls, err = run(t, 31*time.Second)
				require.ErrorIs(t, err, context.Canceled)
				require.Equal(t, "write flush drop", calls)
			})
		})
	}
}

func TestRunChecksItsConfig(t *testing.T) {
	require.ErrorContains(t, cdc.Run(t.Context(), nil, nil, cdc.RunConfig{FlushInterval: -1}), "FlushInterval")
}
