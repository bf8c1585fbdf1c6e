package cdc

import (
	"context"
	"slices"
)

// Claim is the share of a stream that one reader has for a time. It must not
// be modified.
type Claim struct {
	// Job names the position that the source keeps, such as a Kafka group and its
	// first topic. It is the same for every instance and run that shares the position,
	// and empty if the position ends with the process.
	Job string

	// Total is how many parts the stream has. Changes are ordered only within one.
	Total int

	// Direct says that the source reads the database itself: it takes snapshots,
	// and reports [OpUnlogged] changes.
	Direct bool

	// Topics are those that a Kafka source reads, whichever reader has their partitions.
	Topics []string

	// Parts are this reader's, in the order of their indexes.
	Parts []Part
}

// Index returns the index of the part that a position is in, whichever reader has
// it. It returns false for a topic that is not in the stream.
func (c *Claim) Index(p Position) (int32, bool) {
	if len(c.Topics) == 0 {
		return p.Partition, true
	}
	place := slices.Index(c.Topics, p.Name)
	return int32(place)<<20 + p.Partition, place >= 0
}

// Part is a Kafka partition, or the whole of a binlog, as a reader took it up.
type Part struct {
	// Index counts from 0, and is a Position's Partition. Each topic before its own adds 1<<20.
	Index int32

	// Start is the position of the first record to come under the claim.
	Start Position

	// Resumed says that Start is a committed position, and Receipt is what was
	// kept with it, if anything: see [Selection.Receipt].
	Resumed bool
	Receipt string

	// Gap, if not empty, says why changes before Start are lost: see [Selection.Heals].
	Gap string
}

type claimKey struct{}

// claimed is what a source's batches have said of its claim.
type claimed struct {
	claim   *Claim
	current bool
}

func (c *claimed) follow(batch *Batch) {
	c.claim, c.current = batch.Claim, c.current && c.claim == batch.Claim || !batch.CurrentAt.IsZero()
}

// ClaimOf returns the [Batch.Claim] under which [Run] calls a sink's Write or Flush
// with ctx, or nil. It also reports whether the source has caught up under that
// claim, so that all that came again after a restart has come. Use it only during the call.
func ClaimOf(ctx context.Context) (claim *Claim, caughtUp bool) {
	if c, ok := ctx.Value(claimKey{}).(*claimed); ok {
		return c.claim, c.current
	}
	return nil, false
}
