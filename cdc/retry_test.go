package cdc_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
)

func outage() error { return cdc.Retryable(errBroken) }

func TestIsRetryable(t *testing.T) {
	require.NoError(t, cdc.Retryable(nil))
	require.False(t, cdc.IsRetryable(nil))
	require.False(t, cdc.IsRetryable(errBroken))
	require.True(t, cdc.IsRetryable(fmt.Errorf("write: %w", outage())))
	require.ErrorIs(t, outage(), errBroken)
}

func TestRetryBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		var times []time.Time
		require.NoError(t, cdc.RetryPolicy{}.Do(t.Context(), slog.New(slog.NewTextHandler(&log, nil)), "reach it", func() error {
			if times = append(times, time.Now()); len(times) < 10 {
				return outage()
			}
			return nil
		}))
		for i, ms := range []time.Duration{100, 200, 400, 800, 1600, 3200, 5000, 5000, 5000} {
			require.WithinRange(t, times[i+1], times[i].Add(ms*time.Millisecond/2), times[i].Add(ms*time.Millisecond))
		}
		require.Equal(t, 8, strings.Count(log.String(), `level=WARN msg="cannot reach it; retrying"`))
	})
}

func TestAFirstFailureIsAWarningOnlyIfItTookLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for took, warned := range map[time.Duration]bool{time.Millisecond: false, time.Second: true} {
			var log strings.Builder
			err := outage()
			require.NoError(t, cdc.RetryPolicy{}.Do(t.Context(), slog.New(slog.NewTextHandler(&log, nil)), "reach it", func() error {
				defer func() { err = nil }()
				time.Sleep(took)
				return err
			}))
			require.Equal(t, warned, log.Len() > 0)
		}
	})
}

func TestRetryEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		require.Equal(t, errBroken, cdc.RetryPolicy{}.Do(t.Context(), nil, "it", func() error { return errBroken }))
		require.Zero(t, time.Since(began))

		err := cdc.RetryPolicy{Limit: time.Minute}.Do(t.Context(), nil, "it", outage)
		require.EqualError(t, err, "it: gave up after 1m0s: broken")
		require.False(t, cdc.IsRetryable(err), "an outer policy must not start again")
		require.WithinRange(t, time.Now(), began.Add(time.Minute), began.Add(65*time.Second))

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		began = time.Now()
		err = cdc.RetryPolicy{}.Do(ctx, nil, "it", outage)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, errBroken)
		require.False(t, cdc.IsRetryable(err))
		require.Equal(t, time.Hour, time.Since(began))

		require.ErrorIs(t, cdc.RetryPolicy{}.Do(ctx, nil, "it", func() error { panic("no attempt may start") }), context.DeadlineExceeded)
	})
}
