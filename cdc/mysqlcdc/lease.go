package mysqlcdc

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

// ownership is the time for which no other process can be reading under a shared
// checkpoint. Its store extends that, and its source takes leases from it.
type ownership struct {
	from time.Time // when the last owner's lease has surely ended; it is set once

	mu      sync.Mutex
	until   time.Time
	problem error // why it was last not extended; if that is not retryable, it never will be
	current *lease
}

// lease ends when its ownership lapses, and stays so though that is extended later.
type lease struct {
	context.Context
	end   context.CancelFunc
	timer *time.Timer
	of    *ownership
}

// Err reads the clock, as a process that wakes from a freeze may ask before any timer has run.
func (l *lease) Err() error {
	l.of.expire()
	return l.Context.Err()
}

func (l *lease) Done() <-chan struct{} {
	l.of.expire()
	return l.Context.Done()
}

func (o *ownership) expire() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.holds()
}

// holds needs the lock. It ends the current lease if the time is up.
func (o *ownership) holds() bool {
	// Only the wall clock counts the time that a machine was suspended.
	if now := time.Now(); now.Before(o.until) && now.Round(0).Before(o.until) {
		return true
	}
	if o.current != nil {
		o.current.end()
		o.current.timer.Stop()
		o.current = nil
	}
	return false
}

// renew takes the outcome of an attempt to extend the ownership until some time.
func (o *ownership) renew(until time.Time, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.holds(); o.isOver() {
		return
	}
	if o.problem = err; err == nil {
		o.until = until
	} else if o.isOver() {
		o.until = time.Time{}
	}
	if o.holds() && o.current != nil {
		o.current.timer.Reset(time.Until(o.until))
	}
}

func (o *ownership) isOver() bool { return o.problem != nil && !cdc.IsRetryable(o.problem) }

// lease returns the lease in force, or says why there is none. The caller must have waited for from.
func (o *ownership) lease() (context.Context, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.holds() {
		if o.problem != nil {
			return nil, o.problem
		}
		return nil, cdc.Retryable(errors.New("its store has not answered in time"))
	}
	if o.current == nil {
		o.current = &lease{of: o, timer: time.AfterFunc(time.Until(o.until), o.expire)}
		o.current.Context, o.current.end = context.WithCancel(context.Background())
	}
	return o.current, nil
}
