// Package pause is a sleep that a context can end.
package pause

import (
	"context"
	"time"
)

// For waits for d, or until ctx ends, and returns ctx's error.
func For(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
