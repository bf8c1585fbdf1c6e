package kafkacdc

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/internal/batcher"
)

// partition is how far a source is in a partition. Each offset is that of the
// next record: committed <= delivered <= queued.
type partition struct {
	placed  bool   // its first offset is known
	claimed bool   // the reader has been told of it, so it may be committed
	resumed bool   // committed is what the group has, and not only where to start
	gap     string // why records before committed are lost, until the next commit

	committed commit
	delivered kgo.EpochOffset
	reported  int64 // the last Batch.Reached
	queued    int64
	end       int64 // the last stable offset
}

// progress follows records from their fetch to their commit. It does no I/O.
type progress struct {
	owned      map[int32]*partition
	queue      []*kgo.Record // each with its partition's id as its Partition
	queueBytes int

	// rewinding says that franz-go is ahead of the queue, and must be set back.
	rewinding bool

	total int // of all the topics' partitions
	ends  endsHistory

	stops     offsets // where Once ends; nil otherwise
	elsewhere offsets // how far the group is known to have come, for Once
}

func newProgress() progress { return progress{owned: map[int32]*partition{}} }

// assign adds partitions whose first offsets are yet to be found.
func (p *progress) assign(ids []int32) {
	for _, id := range ids {
		p.owned[id] = new(partition)
	}
}

// observe notes the topic's ends. Once stops at the first.
func (p *progress) observe(now topicEnds, once bool) (grown bool) {
	if once && p.stops == nil {
		p.stops = now.ends
	}
	p.ends.add(now)
	for id, part := range p.owned {
		part.end = max(part.end, now.ends[id])
	}
	grown, p.total = len(now.ends) > p.total, max(p.total, len(now.ends))
	return grown
}

func (p *progress) place(id int32, part *partition, total int) {
	part.placed, part.delivered, part.queued = true, part.committed.EpochOffset, part.committed.Offset
	p.owned[id], p.total = part, max(p.total, total)
}

func (p *progress) allPlaced() bool { return p.reached(nil) }

// claim describes the partitions from the next record on.
func (p *progress) claim(job string, topics topics) *cdc.Claim {
	claim := &cdc.Claim{Job: job, Total: p.total, Topics: topics}
	for _, id := range slices.Sorted(maps.Keys(p.owned)) {
		part := p.owned[id]
		part.claimed, part.reported = true, part.delivered.Offset
		first := topics.position(id, part.delivered.Offset)
		resumed := part.resumed && part.delivered == part.committed.EpochOffset
		claim.Parts = append(claim.Parts, cdc.Part{Index: id, Start: first, Resumed: resumed, Receipt: part.committed.receipt, Gap: part.gap})
	}
	return claim
}

// takeReached returns the positions of the claim's parts that have moved since the last call.
func (p *progress) takeReached(claim *cdc.Claim) (moved []cdc.Position) {
	for _, claimed := range claim.Parts {
		if at, part := claimed.Start, p.owned[claimed.Index]; part.claimed && part.reported != part.delivered.Offset {
			at.Offset, part.reported = part.delivered.Offset, part.delivered.Offset
			moved = append(moved, at)
		}
	}
	return moved
}

func (p *progress) hasRoom() bool {
	return len(p.queue) < batcher.AheadBatches*batcher.MaxRows && p.queueBytes < batcher.AheadBatches*batcher.MaxBytes
}

// accept queues fetched records or, if they are from before a rewind, returns
// the offsets to go back to.
func (p *progress) accept(topics topics, fetches kgo.Fetches) (back map[int32]kgo.EpochOffset) {
	if !p.rewinding {
		fetches.EachPartition(func(f kgo.FetchTopicPartition) {
			p.enqueue(topics.id(f.Topic, f.Partition), f.Records, f.LastStableOffset)
		})
		return nil
	}
	p.rewinding, back = false, map[int32]kgo.EpochOffset{}
	for id, part := range p.owned {
		if part.placed {
			back[id] = part.committed.EpochOffset
		}
	}
	return back
}

// enqueue takes fetched records of one partition, up to where Once ends.
func (p *progress) enqueue(id int32, records []*kgo.Record, end int64) {
	part := p.owned[id]
	if part == nil || !part.placed {
		return
	}
	part.end = max(part.end, end)
	for _, r := range records {
		if p.stops != nil && r.Offset >= p.stops[id] {
			p.skip(id, part.queued, p.stops[id])
			return
		}
		if r.Offset >= part.queued {
			r.Partition = id
			p.queue = append(p.queue, r)
			p.queueBytes += len(r.Key) + len(r.Value)
			part.queued = r.Offset + 1
		}
	}
}

// starved returns where each partition stands that is short of its end, with nothing queued.
func (p *progress) starved() offsets {
	found := offsets{}
	for id, part := range p.owned {
		if part.placed && len(p.queue) == 0 && part.queued < p.wanted(id) {
			found[id] = part.queued
		}
	}
	return found
}

// skip moves a partition that is still at from over offsets that hold nothing to deliver.
func (p *progress) skip(id int32, from, to int64) {
	if part := p.owned[id]; part != nil && part.placed && part.queued == from && !p.rewinding && from < min(to, p.wanted(id)) {
		part.queued = min(to, p.wanted(id))
		p.queue = append(p.queue, &kgo.Record{Partition: id, Offset: part.queued - 1, LeaderEpoch: -1})
	}
}

// dequeue counts the first n records as delivered.
func (p *progress) dequeue(n int) {
	for i, r := range p.queue[:n] {
		p.queueBytes -= len(r.Key) + len(r.Value)
		if i == n-1 || p.queue[i+1].Partition != r.Partition {
			p.owned[r.Partition].delivered = kgo.EpochOffset{Epoch: r.LeaderEpoch, Offset: r.Offset + 1}
		}
	}
	clear(p.queue[:n])
	p.queue = p.queue[n:]
}

// uncommitted returns what a commit must store. receipts is nil if the reader keeps
// none; one that does must find its partitions resumed, though they never move.
func (p *progress) uncommitted(receipts map[int32]string) map[int32]commit {
	due := map[int32]commit{}
	for id, part := range p.owned {
		next := commit{part.delivered, receipts[id]}
		moved := part.delivered != part.committed.EpochOffset || part.gap != ""
		if part.claimed && (moved || receipts != nil && (!part.resumed || next != part.committed)) {
			due[id] = next
		}
	}
	return due
}

func (p *progress) commit(stored map[int32]commit) {
	for id, c := range stored {
		if part := p.owned[id]; part != nil && part.claimed {
			part.committed, part.resumed, part.gap = c, true, ""
		}
	}
}

// rewind goes back to the last commit.
func (p *progress) rewind() {
	for _, part := range p.owned {
		part.delivered, part.queued = part.committed.EpochOffset, part.committed.Offset
	}
	p.queue, p.queueBytes, p.rewinding = nil, 0, true
}

// drop forgets partitions, and what is queued of them.
func (p *progress) drop(ids []int32) {
	for _, id := range ids {
		delete(p.owned, id)
	}
	p.queue = slices.DeleteFunc(p.queue, func(r *kgo.Record) bool {
		if p.owned[r.Partition] != nil {
			return false
		}
		p.queueBytes -= len(r.Key) + len(r.Value)
		return true
	})
}

// wanted returns how far a partition is to be read, as of now.
func (p *progress) wanted(id int32) int64 {
	if p.stops != nil {
		return p.stops[id]
	}
	return p.owned[id].end
}

func (p *progress) backlog() bool {
	for id, part := range p.owned {
		if part.placed && part.delivered.Offset < p.wanted(id) {
			return true
		}
	}
	return false
}

// length is the sum of the topic's ends, as far as fetches and checks have shown them.
func (p *progress) length(checked offsets) (sum int64) {
	for id, end := range checked {
		if part := p.owned[id]; part != nil {
			end = max(end, part.end)
		}
		sum += end
	}
	return sum
}

func (p *progress) lag() (lag int64) {
	for _, part := range p.owned {
		if part.placed {
			lag += max(0, part.end-part.committed.Offset)
		}
	}
	return lag
}

// reached reports whether every owned partition is delivered up to ends.
func (p *progress) reached(ends offsets) bool {
	for id, part := range p.owned {
		if !part.placed || part.delivered.Offset < ends[id] {
			return false
		}
	}
	return true
}

// within reports whether no owned partition is delivered past ends.
func (p *progress) within(ends offsets) bool {
	for id, part := range p.owned {
		if part.delivered.Offset > ends[id] {
			return false
		}
	}
	return true
}

func (p *progress) isCurrent() bool { return len(p.ends) > 0 && p.reached(p.ends[0].ends) }

// takeCurrent returns a new time as of which all is delivered, or else zero. A
// source with no partitions knows of no such time.
func (p *progress) takeCurrent() time.Time {
	if at := p.ends.take(p.reached); len(p.owned) > 0 {
		return at
	}
	return time.Time{}
}

// finished reports whether Once is over. That its own partitions are done is
// not enough: a new member has none at first, and another may die.
func (p *progress) finished() bool {
	if p.stops == nil || !p.reached(p.stops) {
		return false
	}
	for id, stop := range p.stops {
		if p.owned[id] == nil && p.elsewhere[id] < stop {
			return false
		}
	}
	return true
}
