package dimcache

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/dimflow/dimflow/internal/util/pause"
)

// maxWaitingBytes bounds the keys that wait for their second delete. Past it,
// Apply waits for room.
const maxWaitingBytes = 16 << 20

// secondDeletes deletes keys again after a delay.
type secondDeletes struct {
	redis   *server
	delay   time.Duration
	logger  *slog.Logger
	room    *semaphore.Weighted
	retry   context.Context // a failed delete is repeated until it ends
	waiting errgroup.Group
}

// add queues those of the keys that Java readers fill.
func (d *secondDeletes) add(ctx context.Context, stale staleKeys) error {
	keys := slices.DeleteFunc(slices.Concat(stale.pairs, stale.plain), func(key string) bool {
		return strings.HasPrefix(key, sidePrefix) || strings.HasPrefix(key, indexPrefix) || strings.HasPrefix(key, publicationPrefix)
	})
	const goroutineBytes, stringHeader = 4 << 10, 16
	size := int64(goroutineBytes)
	for _, key := range keys {
		size = min(size+int64(len(key))+stringHeader, maxWaitingBytes)
	}
	if !d.room.TryAcquire(size) {
		if err := d.room.Acquire(ctx, size); err != nil {
			return err
		}
	}
	d.waiting.Go(func() error {
		defer d.room.Release(size)
		time.Sleep(d.delay)
		for {
			err := d.redis.deleteKeys(context.Background(), keys...)
			if err == nil || pause.For(d.retry, time.Second) != nil {
				return err
			}
			d.logger.Warn("cannot make the second delete; retrying", "error", err)
		}
	})
	return nil
}
