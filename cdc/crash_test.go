package cdc_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/cdctest"
)

// faulty strikes at the k-th call of any of its methods.
type faulty struct {
	*cdctest.Source
	sink    cdctest.Sink
	letters map[int64]bool
	k       int
	strike  func() error
}

func (f *faulty) tick(then func() error) error {
	if f.k--; f.k == 0 {
		if err := f.strike(); err != nil {
			return err
		}
	}
	return then()
}

func (f *faulty) Commit(ctx context.Context) error {
	return f.tick(func() error { return f.Source.Commit(ctx) })
}

func (f *faulty) Write(ctx context.Context, changes []cdc.Change) error {
	return f.tick(func() error { return f.sink.Write(ctx, changes) })
}

func (f *faulty) Flush(ctx context.Context) error {
	return f.tick(func() error { return f.sink.Flush(ctx) })
}

func (f *faulty) Discard() { f.sink.Discard() }

func (f *faulty) Put(_ context.Context, rejects []*cdc.Reject) error {
	return f.tick(func() error {
		for _, r := range rejects {
			f.letters[r.Position.Offset] = true
		}
		return nil
	})
}

// requireNothingLost expects each committed change to be stored or a dead letter.
func (f *faulty) requireNothingLost(t *testing.T) {
	stored := map[int64]bool{}
	for _, c := range f.sink.Changes() {
		stored[c.Position.Offset] = true
	}
	for line := range int64(f.Committed()) {
		require.NotEqual(t, stored[line+1], f.letters[line+1], "change %d, with %d calls to go", line+1, f.k)
	}
}

func TestRunLosesNothingAtAnyFault(t *testing.T) {
	var history, good []cdc.Change
	for i := range int64(40) {
		c := addPerson(i%7, fmt.Sprint(i))
		if i%5 == 4 {
			c.Op, c.Before = cdc.OpUpdate, c.After
		}
		if history = append(history, c); i%9 != 8 {
			good = append(good, c)
		}
	}
	for _, revoke := range []bool{false, true} {
		for k, struck := 1, true; struck; k++ {
			f := &faulty{Source: &cdctest.Source{BatchSize: 2}, k: k, letters: map[int64]bool{}}
			f.Add(history...)
			f.End()
			f.Select(cdc.Selection{Alone: func(*cdc.Change) bool { return true }}) // for many commits
			f.sink.Refuse = func(c *cdc.Change) error {
				if c.Position.Offset%9 == 0 {
					return errBroken
				}
				return nil
			}
			f.strike = func() error {
				if !revoke {
					return errBroken
				}
				f.Revoke()
				return nil
			}
			err := cdc.Run(t.Context(), f, f, cdc.RunConfig{DeadLetters: f})
			f.requireNothingLost(t)
			if struck = f.k <= 0; struck && !revoke {
				require.ErrorIs(t, err, errBroken)
				f.Restart()
				err = cdc.Run(t.Context(), f, f, cdc.RunConfig{DeadLetters: f})
			}
			require.NoError(t, err)
			require.Equal(t, len(history), f.Committed())
			f.requireNothingLost(t)
			require.Equal(t, cdctest.Replay(people, good), cdctest.Replay(people, f.sink.Changes()))
			require.True(t, struck || k > 50, "the run has only %d calls", k)
		}
	}
}
