package mysqlcdc

import (
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/borrow"
)

// A batch ends at these sizes, or with the chunk that passes them.
const (
	batchRows  = 2048
	batchBytes = 1 << 20
)

// batcher holds the batch under way, and what the reader owes for the earlier ones.
type batcher struct {
	cdc.Batch
	memory   borrow.Lender[cdc.Change]
	bytes    int
	lastSize int
	hasChunk bool // of a snapshot, so the next is worth a moment's wait
	sealed   bool // it must go now, and be committed
	moved    bool // the cursor has, since the last batch
	promised bool // the last batch said More, so this one must not wait

	unsaved  bool // a crash would deliver something again
	mustSave bool // the next commit must be durable
	warned   bool // the reader has had its chance to commit before a lone change
}

func (b *batcher) add(c *cdc.Change) { b.addLike(c, c.Before.Size()+c.After.Size()) }

// addLike adds a copy of c, and returns it to be given rows of that size.
func (b *batcher) addLike(c *cdc.Change, size int) *cdc.Change {
	if b.Changes == nil {
		b.Changes = b.memory.Make(min(b.lastSize+b.lastSize/8+1, batchRows))
	}
	b.Changes, b.bytes = append(b.Changes, *c), b.bytes+size
	return &b.Changes[len(b.Changes)-1]
}

// addRows adds a copy of a change for each row, at the offsets after its own.
func (b *batcher) addRows(read cdc.Change, rows []cdc.Row) {
	if n := len(b.Changes) + len(rows) + 1; n > cap(b.Changes) {
		b.Changes = append(b.memory.Make(n+n/8), b.Changes...)
	}
	for _, read.After = range rows {
		read.Position.Offset++
		b.add(&read)
	}
	b.hasChunk = true
}

func (b *batcher) isFull() bool {
	return b.sealed || len(b.Changes) >= batchRows || b.bytes >= batchBytes
}

// isolate seals the batch, and reports whether a change that must be alone can go in it.
func (b *batcher) isolate() bool {
	ready := len(b.Changes) == 0 && (b.warned || !b.unsaved)
	b.warned, b.sealed, b.mustSave = !ready, true, true
	return ready
}

// take ends the batch, and starts the next.
func (b *batcher) take(backlog bool) cdc.Batch {
	batch := b.Batch
	batch.More = backlog && !b.sealed
	b.memory.Lend(batch.Changes, batch.More)
	*b = batcher{
		memory: b.memory, lastSize: len(batch.Changes), promised: batch.More,
		unsaved: b.unsaved || len(batch.Changes) > 0, mustSave: b.mustSave, warned: b.warned,
	}
	return batch
}
