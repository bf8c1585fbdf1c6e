package broadcast_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/dimflow/dimflow/broadcast"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func waits(t *testing.T, state *broadcast.State[string]) bool {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	_, err := state.Wait(ctx)
	return errors.Is(err, context.DeadlineExceeded)
}

func TestReadersWaitUntilTheStateIsCurrent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		state, writer := broadcast.NewState[string](broadcast.StateConfig{MaxAge: time.Minute})
		assert.True(t, waits(t, state), "before the first version")
		writer.Set("a", time.Now())
		assert.False(t, waits(t, state))

		time.Sleep(time.Minute)
		assert.True(t, waits(t, state), "too old")
		writer.Confirm(time.Now())
		assert.False(t, waits(t, state))

		writer.Hold()
		assert.True(t, waits(t, state), "held")
		writer.Set("b", time.Now())
		writer.Close(nil)
		writer.Set("ignored", time.Now())
		time.Sleep(time.Hour)
		version, err := state.Wait(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "b", version.Value)
		assert.Equal(t, uint64(2), version.Number)
	})
}

func TestWhileEndsWhenTheVersionMayNotBeUsed(t *testing.T) {
	for name, c := range map[string]struct {
		event func(*broadcast.Writer[string])
		ends  bool
	}{
		"confirmed": {func(w *broadcast.Writer[string]) { w.Confirm(time.Now()) }, false},
		"replaced":  {func(w *broadcast.Writer[string]) { w.Set("b", time.Now()) }, true},
		"held":      {(*broadcast.Writer[string]).Hold, true},
		"failed":    {func(w *broadcast.Writer[string]) { w.Close(assert.AnError) }, true},
		"too old":   {func(*broadcast.Writer[string]) { time.Sleep(time.Minute) }, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			state, writer := broadcast.NewState[string](broadcast.StateConfig{MaxAge: time.Minute})
			writer.Set("a", time.Now())
			version, _ := state.Load()
			during, cancel := state.While(t.Context(), version)
			defer cancel()
			c.event(writer)
			if name != "too old" {
				assert.Equal(t, c.ends, during.Err() != nil, "%s: before the writer returns", name)
			}
			after, cancel := state.While(t.Context(), version)
			defer cancel()
			synctest.Wait()
			assert.Equal(t, c.ends, during.Err() != nil, name)
			assert.Equal(t, c.ends, after.Err() != nil, name)
		})
	}
}

func TestTheWritersErrorReachesReaders(t *testing.T) {
	state, writer := broadcast.NewState[string](broadcast.StateConfig{})
	go writer.Close(assert.AnError)
	_, err := state.Wait(t.Context())
	assert.ErrorIs(t, err, assert.AnError)

	state, writer = broadcast.NewState[string](broadcast.StateConfig{})
	writer.Close(nil)
	_, err = state.Wait(t.Context())
	assert.ErrorContains(t, err, "closed before it had a value")
}

func TestABatchSeesOneVersionAndKeepsItsOrder(t *testing.T) {
	type result struct{ element, version int }
	state, writer := broadcast.NewState[int](broadcast.StateConfig{})
	var lastOfKey [7]int // Unguarded: the race detector fails if two workers share a key.
	join, err := broadcast.NewJoin(state, broadcast.JoinConfig[int, int, result]{
		Workers: 3,
		Key:     func(_ int, n *int) string { return strconv.Itoa(*n % 7) },
		Process: func(_ context.Context, _, version int, n *int, dst []result) ([]result, error) {
			assert.Less(t, lastOfKey[*n%7], *n)
			lastOfKey[*n%7] = *n
			writer.Set(version+1, time.Now())
			for range *n % 3 {
				dst = append(dst, result{*n, version})
			}
			return dst, nil
		},
	})
	require.NoError(t, err)
	writer.Set(0, time.Now())
	for round := range 20 {
		var batch []int
		want := []result{{-1, -1}}
		for n := round*100 + 1; n <= round*100+100; n++ {
			batch = append(batch, n)
			for range n % 3 {
				want = append(want, result{n, round})
			}
		}
		got, err := join.Process(t.Context(), []result{{-1, -1}}, batch)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestWorkersRunInParallel(t *testing.T) {
	state, writer := broadcast.NewState[int](broadcast.StateConfig{})
	writer.Set(0, time.Now())
	var arrived sync.WaitGroup
	var once [2]sync.Once
	arrived.Add(2)
	join, err := broadcast.NewJoin(state, broadcast.JoinConfig[int, int, int]{
		Workers: 2,
		Key:     func(_ int, n *int) string { return strconv.Itoa(*n) },
		Process: func(_ context.Context, worker, _ int, n *int, dst []int) ([]int, error) {
			once[worker].Do(arrived.Done)
			arrived.Wait() // One worker alone would never get past this.
			return append(dst, *n), nil
		},
	})
	require.NoError(t, err)
	batch := make([]int, 100)
	for i := range batch {
		batch[i] = i
	}
	got, err := join.Process(t.Context(), nil, batch)
	require.NoError(t, err)
	assert.Equal(t, batch, got)
}

func TestAnErrorFailsTheWholeBatch(t *testing.T) {
	for _, workers := range []int{1, 4} {
		state, writer := broadcast.NewState[int](broadcast.StateConfig{})
		writer.Set(0, time.Now())
		join, err := broadcast.NewJoin(state, broadcast.JoinConfig[int, int, int]{
			Workers: workers,
			Key:     func(_ int, n *int) string { return strconv.Itoa(*n) },
			Process: func(_ context.Context, _, _ int, n *int, dst []int) ([]int, error) {
				if *n == 3 {
					return dst, assert.AnError
				}
				return append(dst, *n), nil
			},
		})
		require.NoError(t, err)
		got, err := join.Process(t.Context(), []int{9}, []int{1, 2, 3, 4})
		assert.ErrorIs(t, err, assert.AnError)
		assert.Equal(t, []int{9}, got)
	}
}

func TestNewJoinNamesTheBadField(t *testing.T) {
	state, _ := broadcast.NewState[int](broadcast.StateConfig{})
	config := broadcast.JoinConfig[int, int, int]{Workers: 2}
	_, err := broadcast.NewJoin(state, config)
	assert.ErrorContains(t, err, "Process")
	config.Process = func(context.Context, int, int, *int, []int) ([]int, error) { return nil, nil }
	_, err = broadcast.NewJoin(state, config)
	assert.ErrorContains(t, err, "Key")
}
