package cdc

import "context"

// Sink stores changes. One goroutine calls its methods, and it rides out
// outages by itself for as long as ctx allows.
//
// Either method may return [Rejects] for single changes that it can never
// store, and has then accepted all the others. After any other error the sink
// holds nothing buffered, and may be used again.
//
// A sink should also have a method "Discard()", which drops what is buffered and
// returns once nothing is being written. [Run] calls it when a [Batch.Lease] ends.
// A sink that lacks it, or whose wrapper hides it, is never left holding a leased
// batch: its Write and Flush are one act, begun under the lease, which is slower.
type Sink interface {
	// Write accepts changes in order, and may buffer them. It must not modify
	// or keep the slice, though it may keep copies of its elements.
	Write(ctx context.Context, changes []Change) error

	// Flush returns once all earlier writes are durable. Once ctx has ended
	// it starts no write, and fails.
	Flush(ctx context.Context) error
}

// SinkFunc is a [Sink] with no buffer: the changes are durable once the
// function returns.
type SinkFunc func(ctx context.Context, changes []Change) error

// Write calls f.
func (f SinkFunc) Write(ctx context.Context, changes []Change) error { return f(ctx, changes) }

// Flush does nothing.
func (SinkFunc) Flush(context.Context) error { return nil }

// Discard does nothing.
func (SinkFunc) Discard() {}
