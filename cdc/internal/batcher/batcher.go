// Package batcher turns the records of a file or a topic into batches that are
// bounded and that honour a reader's selection.
package batcher

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dimflow/dimflow/cdc"
)

// A batch ends with the record that reaches either bound.
const (
	MaxRows  = 4096
	MaxBytes = 1 << 20
)

const blockSize = 32 << 10

// Batcher builds one batch at a time. It is not safe for concurrent use.
type Batcher struct {
	Decoder   cdc.Decoder
	Selection cdc.Selection

	carried *cdc.Selection // the last that a context brought
	changes []cdc.Change
	rejects cdc.Rejects
	records int
	size    int
	block   []byte
	err     error

	held        []cdc.Change // the rest of a record that takes several batches
	barrier     bool         // this batch must be committed before the next
	uncommitted bool         // the last batch let the reader defer its commit
}

// SelectFrom takes the selection that ctx carries, if it is a new one.
func (b *Batcher) SelectFrom(ctx context.Context) {
	if selection := cdc.SelectionOf(ctx); selection != nil && selection != b.carried {
		b.carried, b.Selection = selection, *selection
	}
}

// Add decodes a record into the batch, and keeps no reference to it. If it
// returns false the batch is full, and the next must start with the same record.
func (b *Batcher) Add(record []byte, at cdc.Position) (done bool) {
	if len(b.held) > 0 {
		return b.addHeld()
	}
	start := len(b.changes)
	changes, err := b.Decoder.Decode(b.changes, record, b.Selection.Tables)
	switch {
	case err == nil:
	case errors.Is(err, cdc.ErrDecoderConfig):
		b.err, b.barrier = fmt.Errorf("%s: %w", at, err), true
		return false
	case cdc.IsRetryable(err):
		b.barrier = true
		return false
	default:
		b.Reject(record, at, err)
		return true
	}
	added := changes[start:]
	b.stamp(added, record, at)
	if b.firstAlone(added) < 0 {
		b.changes = changes
		b.records++
		b.size += len(record)
		return true
	}
	defer clear(added)
	if b.records > 0 || b.uncommitted {
		b.barrier = true
		return false
	}
	b.held = slices.Clone(added)
	b.changes = nil // Not the array that is about to be cleared.
	return b.addHeld()
}

// Err returns why the input cannot be read past the last batch, if it cannot.
func (b *Batcher) Err() error { return b.err }

// addHeld adds one change that must be alone, or all those before the next such.
func (b *Batcher) addHeld() (done bool) {
	n := b.firstAlone(b.held)
	if n < 0 {
		n = len(b.held)
	}
	n = max(n, 1)
	b.changes, b.held = append(b.changes, b.held[:n]...), b.held[n:]
	b.barrier = true
	return len(b.held) == 0
}

func (b *Batcher) firstAlone(changes []cdc.Change) int {
	if b.Selection.Alone == nil {
		return -1
	}
	for i := range changes {
		if changes[i].Op == cdc.OpUpdate && b.Selection.Alone(&changes[i]) {
			return i
		}
	}
	return -1
}

// stamp gives changes a copy of their record. Were they to share the input's
// buffer, a few buffered changes would keep all their unwanted neighbours alive.
func (b *Batcher) stamp(changes []cdc.Change, record []byte, at cdc.Position) {
	if len(changes) == 0 {
		return
	}
	if len(record) > blockSize/4 {
		record = bytes.Clone(record)
	} else {
		if cap(b.block)-len(b.block) < len(record) {
			b.block = make([]byte, 0, blockSize)
		}
		b.block = append(b.block, record...)
		record = slices.Clip(b.block[len(b.block)-len(record):])
	}
	for i := range changes {
		changes[i].Position, changes[i].Record = at, record
	}
}

// Reject adds a record that cannot be read, and keeps no reference to it.
func (b *Batcher) Reject(record []byte, at cdc.Position, cause error) {
	b.rejects = append(b.rejects, &cdc.Reject{Position: at, Record: bytes.Clone(record), Err: cause})
	b.records++
	b.size += len(record)
}

// Full reports whether the batch must be taken before anything more is added.
func (b *Batcher) Full() bool {
	return b.barrier || len(b.changes)+len(b.rejects) >= MaxRows || b.size >= MaxBytes
}

// Take returns the batch and starts the next. backlog says whether more records wait.
func (b *Batcher) Take(backlog bool) cdc.Batch {
	batch := cdc.Batch{Rejects: b.rejects, More: backlog && !b.barrier}
	if len(b.changes) > 0 {
		batch.Changes = slices.Clone(b.changes)
		clear(b.changes)
	}
	b.changes, b.rejects, b.records, b.size = b.changes[:0], nil, 0, 0
	b.barrier, b.uncommitted = false, batch.More
	return batch
}

// Committed notes that every batch taken so far is committed.
func (b *Batcher) Committed() { b.uncommitted = false }

// Rewind forgets a record that is partly delivered, as the input will start
// again from the last commit.
func (b *Batcher) Rewind() { b.held, b.uncommitted = nil, false }
