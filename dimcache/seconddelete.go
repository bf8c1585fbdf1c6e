package dimcache

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/dimflow/dimflow/internal/util/pause"
)

// maxWaitingBytes bounds the keys that wait for their second delete. Past it,
// Apply waits for room.
const maxWaitingBytes = 16 << 20

// secondDeletes deletes keys again after a delay.
type secondDeletes struct {
	redis  *server
	delay  time.Duration
	logger *slog.Logger
	room   *semaphore.Weighted

	mu    sync.Mutex
	queue []delayedKeys
}

type delayedKeys struct {
	due  time.Time
	keys []string
	size int64
}

func newSecondDeletes(redis *server, delay time.Duration, logger *slog.Logger) *secondDeletes {
	return &secondDeletes{redis: redis, delay: delay, logger: logger, room: semaphore.NewWeighted(maxWaitingBytes)}
}

// add queues those of the keys that Java readers fill.
func (d *secondDeletes) add(ctx context.Context, stale staleKeys) error {
	var batch delayedKeys
	for _, key := range slices.Concat(stale.pairs, stale.plain) {
		if !strings.HasPrefix(key, sidePrefix) && !strings.HasPrefix(key, indexPrefix) && !strings.HasPrefix(key, publicationPrefix) {
			const stringHeader = 16
			batch.keys = append(batch.keys, key)
			batch.size = min(batch.size+int64(len(key))+stringHeader, maxWaitingBytes)
		}
	}
	if !d.room.TryAcquire(batch.size) {
		if err := d.room.Acquire(ctx, batch.size); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	batch.due = time.Now().Add(d.delay)
	d.queue = append(d.queue, batch)
	return nil
}

func (d *secondDeletes) run(ctx context.Context) {
	for ctx.Err() == nil {
		found, err := d.deleteOldest(ctx)
		if err != nil && ctx.Err() == nil {
			d.logger.Warn("cannot make the second delete; retrying", "error", err)
			_ = pause.For(ctx, time.Second)
		} else if !found {
			_ = pause.For(ctx, d.delay) // What is added meanwhile is due no sooner.
		}
	}
}

// drain makes all the deletes that wait. It must not overlap run.
func (d *secondDeletes) drain() error {
	for {
		if found, err := d.deleteOldest(context.Background()); !found || err != nil {
			return err
		}
	}
}

func (d *secondDeletes) deleteOldest(ctx context.Context) (found bool, err error) {
	d.mu.Lock()
	if len(d.queue) == 0 {
		d.mu.Unlock()
		return false, nil
	}
	batch := d.queue[0]
	d.mu.Unlock()

	if err := pause.For(ctx, time.Until(batch.due)); err != nil {
		return true, err
	}
	if err := d.redis.delete(ctx, staleKeys{plain: batch.keys}); err != nil {
		return true, err
	}
	d.room.Release(batch.size)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queue[0] = delayedKeys{}
	d.queue = d.queue[1:]
	return true, nil
}
