package cdc

import "context"

// Claim is the share of a stream that one reader has for a time. It must not
// be modified.
type Claim struct {
	// Job names the position that the source keeps, such as a Kafka group and its
	// topic. It is the same for every instance and run that shares the position,
	// and empty if the position ends with the process.
	Job string

	// Total is how many parts the stream has. Changes are ordered only within one.
	Total int

	// Direct says that the source reads the database itself: it takes snapshots,
	// and reports [OpUnlogged] changes.
	Direct bool

	// Parts are this reader's, in the order of their indexes.
	Parts []Part
}

// Part is a Kafka partition, or the whole of a binlog, as a reader took it up.
type Part struct {
	Index int32 // from 0, and a Position's Partition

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
