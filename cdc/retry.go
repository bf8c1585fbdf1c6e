package cdc

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/dimflow/dimflow/internal/util/pause"
)

// IsRetryable reports whether trying again can help. An error says so through
// a method "Retryable() bool"; the outermost one in the chain decides.
func IsRetryable(err error) bool {
	var r interface{ Retryable() bool }
	return errors.As(err, &r) && r.Retryable()
}

// Retryable marks err as one that may pass, such as an outage. It returns nil
// for nil.
func Retryable(err error) error {
	if err == nil {
		return nil
	}
	return verdict{error: err, retry: true}
}

type verdict struct {
	error
	retry bool
}

func (v verdict) Retryable() bool { return v.retry }
func (v verdict) Unwrap() error   { return v.error }

// RetryPolicy says how to ride out an outage. The zero value retries for ever.
type RetryPolicy struct {
	_ [0]func() // Not comparable, so that a field of any type can be added.

	// MinDelay is the first pause, which then doubles. The default is 100 ms.
	MinDelay time.Duration

	// MaxDelay is the longest pause. The default is 5 s.
	MaxDelay time.Duration

	// Limit is how long after the first failure to give up. Zero means never.
	// Giving up loses nothing: the position has not moved.
	Limit time.Duration
}

// Do calls attempt until it succeeds, fails in a way that is not retryable,
// passes the limit, or ctx ends. Each failure is logged as a warning about
// what, such as "write to the store", but a first one that comes within a
// second only for debugging, as it often passes at once. The logger may be nil.
func (p RetryPolicy) Do(ctx context.Context, logger *slog.Logger, what string, attempt func() error) error {
	delay, longest := p.MinDelay, p.MaxDelay
	if delay <= 0 {
		delay = 100 * time.Millisecond
	}
	if longest <= 0 {
		longest = max(delay, 5*time.Second)
	}
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	var firstFailure time.Time
	began := time.Now()
	for ; ; delay = min(2*delay, longest) {
		err := attempt()
		if !IsRetryable(err) {
			return err
		}
		level := slog.LevelWarn
		if firstFailure.IsZero() {
			if firstFailure = time.Now(); firstFailure.Sub(began) < time.Second {
				level = slog.LevelDebug
			}
		}
		if p.Limit > 0 && time.Since(firstFailure) >= p.Limit {
			return verdict{error: fmt.Errorf("%s: gave up after %v: %w", what, p.Limit, err)}
		}
		// The jitter keeps instances that failed together from returning together.
		wait := delay/2 + rand.N(delay/2+1)
		if logger != nil && ctx.Err() == nil {
			logger.Log(ctx, level, "cannot "+what+"; retrying", "in", wait.Round(time.Millisecond), "error", err)
		}
		if pause.For(ctx, wait) != nil {
			return verdict{error: fmt.Errorf("%s: %w, after: %w", what, ctx.Err(), err)}
		}
	}
}
