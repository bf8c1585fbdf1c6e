package cdc

import (
	"context"
	"errors"
	"time"
)

// Source is a stream of changes that its reader pulls. One goroutine calls its
// methods.
type Source interface {
	// Next waits for the next batch, which is bounded in rows and bytes. The
	// backlog makes the batch: an idle stream delivers one change at once. A
	// batch may be empty, when only the position or CurrentAt has moved.
	//
	// At the end of a finite stream it returns io.EOF. If ctx ends first it
	// returns ctx's error, loses nothing, and may be called again. It rides out
	// outages by itself, so any other error but [ErrRevoked] is final.
	Next(ctx context.Context) (Batch, error)

	// Commit records that everything Next has returned is durable, so that a
	// restart need not deliver it again.
	Commit(ctx context.Context) error
}

// Batch is what one call of [Source.Next] returns. It is the caller's to keep.
type Batch struct {
	Changes []Change

	// Rejects are the records among these that could not be read.
	Rejects Rejects

	// More says that a backlog follows, so a flush can wait and cover more.
	// When it is false the reader must flush and commit before it reads on.
	More bool

	// CurrentAt, if not zero, says that with this batch the source has
	// delivered all that it held at that time, snapshots included.
	CurrentAt time.Time

	// Through, if not zero, is a time on MySQL's own clock. With this batch the
	// source has delivered all that was committed before it, snapshots aside.
	Through time.Time

	// ExistedBy, if not zero, is a time at which the source already held these
	// changes. It bounds their commit, as Change.Time is only their statement's.
	ExistedBy time.Time

	// Lease, if not nil, ends when the source is about to lose the right to the
	// changes delivered since the last commit, as in a Kafka rebalance. No write
	// of them may start after that. The batches of one Claim have one lease, which
	// ends before another reader can have any of its parts, even with all committed.
	Lease context.Context

	// Claim is the part of the stream that this reader has, or nil if the source
	// cannot tell. It is a new pointer whenever that changes, or the reader goes
	// back to its last commit.
	Claim *Claim

	// Reached holds, for each of the claim's parts that this batch moves on, the
	// position of the next record.
	Reached []Position

	// State is for a source that wraps another to tell [RunConfig.Write] what
	// the batch was read under, such as one version of a broadcast state.
	State any
}

// ErrRevoked is returned once, by Next or Commit, after a [Batch.Lease] has
// ended with changes uncommitted; that call commits nothing. The reader must
// drop what it has not flushed and read on: those changes come again, to it or
// to their new owner.
var ErrRevoked = errors.New("cdc: the uncommitted changes were revoked")

// Selector is a [Source] that can be told what its reader needs.
type Selector interface {
	// Select replaces the selection. The goroutine that calls Next calls it.
	// Changes that the source has already read ahead are not selected again.
	Select(Selection)
}

// Selection is what a reader needs of a source. Its functions must be safe to
// call from several goroutines at once, and each may be nil.
type Selection struct {
	// Tables leaves out the tables that the reader would ignore, before their
	// rows cost anything to decode.
	Tables TableFilter

	// Alone picks the updates that are safe to replay only by themselves, such
	// as a key change with a partial image. Each comes in a batch of its own,
	// with everything before it committed, and is committed durably before
	// anything after it is delivered.
	Alone func(*Change) bool

	// Snapshot returns a tag for what the reader keeps of a table, or "" for
	// nothing. A source that can take snapshots takes one whenever the tag
	// differs from that of the table's last complete one, and keeps the tags in
	// its checkpoint. It forgets a tag that no longer matches.
	Snapshot func(database, table string) string

	// Again picks the tables to snapshot anew, though their tags match. It is
	// asked once, when the selection is made.
	Again TableFilter

	// Unlogged asks for [OpUnlogged] changes, from a source that can tell. The
	// reader then reads those rows again itself, and gets no snapshot for them.
	Unlogged bool

	// Every picks the tables whose every logged change the reader needs, so that neither
	// a snapshot nor an [OpUnlogged] may stand in for one. Nil picks none.
	Every TableFilter

	// Heals says that the reader can make up for changes that the stream has lost.
	// The source then goes on past a gap, and reports it in [Part.Gap].
	Heals bool

	// Receipt returns up to 200 bytes of ASCII for Commit to keep with a part's
	// position. It comes back in [Part.Receipt], so that a reader can tell whether
	// its store still holds what it held at that commit. A new receipt is kept even if
	// the position has not moved.
	Receipt func(part int32) string
}

type selectionKey struct{}

// WithSelection returns a context that carries a selection to the source whose
// Next gets it. That passes a wrapper which hides the source's Select.
func WithSelection(ctx context.Context, selection *Selection) context.Context {
	return context.WithValue(ctx, selectionKey{}, selection)
}

// SelectionOf returns the selection that ctx carries, or nil. A [Selector]'s
// Next selects it first, unless it is the pointer that it saw last.
func SelectionOf(ctx context.Context) *Selection {
	selection, _ := ctx.Value(selectionKey{}).(*Selection)
	return selection
}

// TableFilter reports whether a table is wanted. A nil filter wants them all.
type TableFilter func(database, table string) bool

// Wants applies the filter, which may be nil.
func (f TableFilter) Wants(database, table string) bool { return f == nil || f(database, table) }
