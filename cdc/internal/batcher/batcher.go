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
	"github.com/dimflow/dimflow/internal/codec/merging"
	"github.com/dimflow/dimflow/internal/util/borrow"
	"github.com/dimflow/dimflow/internal/util/parallel"
)

// A batch ends with the record that reaches either bound or, if updates are left out, with its piece.
const (
	MaxRows  = 4096
	MaxBytes = 1 << 20
)

// Record is a line or a Kafka record. One with no text and no error is skipped.
type Record struct {
	Text []byte
	At   cdc.Position
	Err  error // why it cannot be read, if the source knows that already
}

func (r *Record) isMessage() bool { return len(r.Text) > 0 && r.Err == nil }

// isBeside reports whether two records are of one partition.
func (r *Record) isBeside(other *Record) bool {
	return r.At.Partition == other.At.Partition && r.At.Name == other.At.Name
}

func (r *Record) is(other *Record) bool {
	return r.At == other.At && len(r.Text) == len(other.Text) && (len(r.Text) == 0 || &r.Text[0] == &other.Text[0])
}

// Queue is the records that a source has yet to deliver. A record's text must stay
// as it is until Fill has taken it, or Close has returned.
type Queue interface {
	Len() int
	At(i int) Record

	// Due returns how many of them may go in the batch under way.
	Due() int
}

// Batcher builds one batch at a time. It is not safe for concurrent use.
type Batcher struct {
	// Explain, if not nil, may add to the decoder's error for a message.
	Explain func(message []byte, err error) error

	// Replaced counts the updates that the batches so far have left out.
	Replaced int64

	decoder cdc.Decoder
	needs
	carried *cdc.Selection // the last that a context brought
	ahead   lookahead
	copies  copier
	decoded []cdc.Change // of one record

	memory   borrow.Lender[cdc.Change]
	changes  []cdc.Change
	rejects  cdc.Rejects
	records  int
	size     int
	replaced map[*cdc.Table]int // updates, by their layout
	expected int                // changes, by the last few batches
	err      error

	held        []cdc.Change // the rest of a record that takes several batches
	barrier     bool         // this batch must be committed before the next
	uncommitted bool         // the last batch let the reader defer its commit
}

// New returns a batcher. Close it.
func New(decoder cdc.Decoder) *Batcher {
	return &Batcher{decoder: decoder, replaced: map[*cdc.Table]int{}, ahead: lookahead{pool: parallel.PoolOfClones(decoder)}}
}

// Close returns once no record is being decoded ahead. Any goroutine may call it.
func (b *Batcher) Close() { b.ahead.cancel() }

// Selection returns the one in force.
func (b *Batcher) Selection() *cdc.Selection { return &b.selection }

// Select holds from the next record on, even if that was decoded ahead.
func (b *Batcher) Select(selection cdc.Selection) {
	b.ahead.drop()
	b.selection = selection
}

// Begin starts a call of source's Next. It takes the selection that ctx carries, if that is a new one.
func (b *Batcher) Begin(ctx context.Context, source cdc.Source) {
	b.memory.Begin(ctx, source)
	if selection := cdc.SelectionOf(ctx); selection != nil && selection != b.carried {
		b.carried = selection
		b.Select(*selection)
	}
}

// Merge has the batches leave out updates under a policy, which may be nil. The source's
// queue must be all due, must lose records only by whole partitions, and must never reuse a text's memory.
func (b *Batcher) Merge(policy *merging.Policy) {
	if policy != b.policy {
		b.ahead.drop()
		b.policy = policy
	}
}

// Fill adds the first records that wait, until the batch is full. It returns how many the
// source must take off its queue, and how many of those were not skipped.
func (b *Batcher) Fill(waiting Queue) (taken, read int) {
	b.ahead.start(waiting, &b.needs)
	b.expected = min(b.expected, waiting.Due())
	for n := waiting.Due(); taken < n && !b.isFull(); taken++ {
		record := waiting.At(taken)
		if !b.add(&record) {
			break
		}
		if len(record.Text) > 0 {
			read++
		}
		if b.ahead.pass() { // The source must come back for the next piece to be started in time.
			return taken + 1, read
		}
	}
	return taken, read
}

// add returns false if the batch is full, and the next must start with the same record.
func (b *Batcher) add(record *Record) (done bool) {
	added, ready := b.ahead.take(record)
	var err error
	switch {
	case len(b.held) > 0:
		return b.addHeld()
	case record.Err != nil:
		b.reject(record, record.Err)
		return true
	case len(record.Text) == 0:
		return true
	case ready != nil:
		if err = ready.err; ready.replaced != nil {
			b.replaced[ready.replaced]++
		}
	default:
		added, err = b.copies.decode(b.decoder, b.decoded, record, &b.needs)
		b.decoded = added[:0]
		defer clear(added)
	}
	if err != nil {
		return b.refuse(record, err)
	}
	if b.firstAlone(added) < 0 {
		if b.changes == nil && len(added) > 0 {
			b.changes = b.memory.Make(min(b.expected+b.expected/16, MaxRows))
		}
		b.changes = append(b.changes, added...)
		b.records++
		b.size += len(record.Text)
		return true
	}
	if b.records > 0 || b.uncommitted {
		b.barrier = true
		return false
	}
	b.held = slices.Clone(added)
	return b.addHeld()
}

// refuse acts on the decoder's error.
func (b *Batcher) refuse(record *Record, err error) (done bool) {
	if b.Explain != nil {
		err = b.Explain(record.Text, err)
	}
	switch {
	case errors.Is(err, cdc.ErrDecoderConfig):
		b.err, b.barrier = fmt.Errorf("%s: %w", record.At, err), true
	case cdc.IsRetryable(err):
		b.barrier = true
	default:
		b.reject(record, err)
		return true
	}
	return false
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

func (n *needs) firstAlone(changes []cdc.Change) int {
	if n.selection.Alone == nil {
		return -1
	}
	for i := range changes {
		if changes[i].Op == cdc.OpUpdate && n.selection.Alone(&changes[i]) {
			return i
		}
	}
	return -1
}

func (b *Batcher) reject(record *Record, cause error) {
	b.rejects = append(b.rejects, &cdc.Reject{Position: record.At, Record: bytes.Clone(record.Text), Err: cause})
	b.records++
	b.size += len(record.Text)
}

func (b *Batcher) isFull() bool {
	return b.barrier || (len(b.changes)+len(b.rejects) >= MaxRows || b.size >= MaxBytes) && !b.ahead.isMerging()
}

// Take returns the batch and starts the next. backlog says whether more records wait.
func (b *Batcher) Take(backlog bool) cdc.Batch {
	batch := cdc.Batch{Changes: b.changes, Rejects: b.rejects, More: backlog && !b.barrier}
	b.changes, b.rejects, b.records, b.size, b.expected = nil, nil, 0, 0, max(len(b.changes), b.expected*7/8)
	b.barrier, b.uncommitted = false, batch.More
	b.memory.Lend(batch.Changes, batch.More)
	for table, updates := range b.replaced {
		b.Replaced += int64(updates)
		b.policy.Count(table, updates)
	}
	clear(b.replaced)
	return batch
}

// Committed notes that every batch taken so far is committed.
func (b *Batcher) Committed() { b.uncommitted = false }

// Rewind forgets a record that is partly delivered, as the input will start
// again from the last commit.
func (b *Batcher) Rewind() { b.held, b.uncommitted = nil, false }
