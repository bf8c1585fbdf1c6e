package dimcache

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

// tasks runs work that several callers wait for, which none of them may cancel.
type tasks struct {
	ctx     context.Context // ends at close
	cancel  context.CancelFunc
	mu      sync.RWMutex
	running sync.WaitGroup
}

func newTasks() *tasks {
	ctx, cancel := context.WithCancel(context.Background())
	return &tasks{ctx: ctx, cancel: cancel}
}

// start reports false, and does nothing, after close.
func (t *tasks) start(task func()) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.closed() {
		return false
	}
	t.running.Go(task)
	return true
}

func (t *tasks) closed() bool { return t.ctx.Err() != nil }

// explain names the cause of an error from work that Close or a timeout may have ended.
func (t *tasks) explain(ctx context.Context, timeout time.Duration, err error) error {
	switch {
	case err != nil && t.closed():
		return errClosed
	case err != nil && ctx.Err() != nil:
		return cdc.Retryable(fmt.Errorf("the store gave no answer within LoadTimeout (%v): %w", timeout, err))
	}
	return err
}

func (t *tasks) close() {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	t.running.Wait()
}

// batcher merges the requests that wait for a free slot into one call. A request
// never joins a call that has begun, so its answer is no older than itself.
type batcher[K, V any] struct {
	tasks *tasks
	slots chan struct{}                                    // one for each call that may run at once
	do    func(ctx context.Context, keys []K) ([]V, error) // one answer for each key

	// timeout, if set, bounds a batch, which then also ends with its last caller.
	timeout time.Duration

	mu   sync.Mutex
	open *batch[K, V]
}

type batch[K, V any] struct {
	keys    []K
	callers int
	cancel  context.CancelFunc

	done    chan struct{}
	answers []V
	err     error
}

func (b *batcher[K, V]) get(ctx context.Context, keys ...K) ([]V, error) {
	joined, offset := b.join(keys)
	if joined == nil {
		return nil, errClosed
	}
	select {
	case <-joined.done:
		if joined.err != nil {
			return nil, joined.err
		}
		return joined.answers[offset : offset+len(keys) : offset+len(keys)], nil
	case <-ctx.Done():
		b.leave(joined)
		if b.tasks.closed() {
			return nil, errClosed
		}
		return nil, ctx.Err()
	}
}

func (b *batcher[K, V]) join(keys []K) (joined *batch[K, V], offset int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open == nil || len(b.open.keys)+len(keys) > maxKeysPerCommand {
		next, ctx := &batch[K, V]{done: make(chan struct{}), cancel: func() {}}, b.tasks.ctx
		if b.timeout > 0 {
			ctx, next.cancel = context.WithTimeout(ctx, b.timeout)
		}
		if !b.tasks.start(func() { b.run(ctx, next) }) {
			next.cancel()
			return nil, 0
		}
		b.open = next
	}
	offset = len(b.open.keys)
	b.open.keys = append(b.open.keys, keys...)
	b.open.callers++
	return b.open, offset
}

func (b *batcher[K, V]) leave(left *batch[K, V]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if left.callers--; left.callers == 0 && b.timeout > 0 {
		if b.open == left {
			b.open = nil
		}
		left.cancel()
	}
}

func (b *batcher[K, V]) run(ctx context.Context, next *batch[K, V]) {
	defer close(next.done)
	defer next.cancel()
	select {
	case b.slots <- struct{}{}:
		defer func() { <-b.slots }()
	case <-ctx.Done():
	}
	b.mu.Lock()
	if b.open == next {
		b.open = nil
	}
	b.mu.Unlock()

	if next.err = ctx.Err(); next.err == nil {
		next.answers, next.err = b.do(ctx, next.keys)
	}
	next.err = b.tasks.explain(ctx, b.timeout, next.err)
}
