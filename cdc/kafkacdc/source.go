package kafkacdc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/internal/batcher"
	"github.com/dimflow/dimflow/internal/codec/merging"
)

// SourceConfig configures a [Source]. Brokers, Topic and Decoder are required.
type SourceConfig struct {
	// Brokers are the host:port of one or more brokers.
	Brokers []string

	// Topic is the topic to read. It must exist.
	Topic string

	// MoreTopics are read beside Topic, as one stream. They may be added, removed
	// and reordered from one run to the next: only Topic is in the [cdc.Claim.Job].
	MoreTopics []string

	// Group is the consumer group, which keeps the offsets and shares out the
	// partitions. If it is empty, the source reads them all and stores nothing.
	Group string

	// Decoder reads each record's value. A record with none, a tombstone, is skipped.
	Decoder cdc.Decoder

	// Startup is where to start if the group has no offsets. The default is [StartEarliest].
	Startup Startup

	// Once ends the stream at the last stable offsets that the topic had at the
	// first call of Next. In a group it ends when the other members, too, have
	// committed that far. The default is to follow the topic.
	Once bool

	// Options are passed to franz-go. Of note are kgo.SessionTimeout (45 s), for
	// which a dead member's partitions wait, and kgo.RebalanceTimeout (60 s), a
	// quarter of which a reader has to commit before it gives partitions up.
	Options []kgo.Opt

	// Retry is how to ride out an outage. The default is to retry for ever.
	Retry cdc.RetryPolicy

	// Logger is told of outages and rebalances. Nil is silent.
	Logger *slog.Logger
}

// SourceStats is a snapshot of a [Source]. What is delivered again counts again.
type SourceStats struct {
	Records     int64 // given to the decoder
	Changes     int64
	Rejects     int64
	Revocations int64 // leases that ended with changes uncommitted

	// Partitions is how many this source reads now.
	Partitions int

	// Lag is the offsets from the last commit to the last stable offset, over
	// those partitions. It is kept up while the reader is stuck or paused.
	Lag int64

	// Reachable says that Kafka answered the last check, which is made every
	// second from the first call of Next on.
	Reachable bool
}

// Source is a [cdc.Source] and a [cdc.Selector] over one or more topics. It reads only
// records that are committed, and joins its group at the first call of Next.
//
// A partition is not handed to another member while anything delivered is
// uncommitted, unless the [cdc.Batch.Lease] has ended first.
type Source struct {
	config   SourceConfig
	endpoint endpoint
	topics   topics
	state    *state
	session  *session
	batcher  *batcher.Batcher
	claim    *cdc.Claim // that the lease is on, or the last lease was

	askedToCommit bool // by the last batch, and it has not
}

var errClosed = errors.New("kafkacdc: already closed")

// NewSource returns a source. Close it to leave the group.
func NewSource(config SourceConfig) (_ *Source, err error) {
	e := endpoint{config.Brokers, config.Topic, config.Options, config.Retry, config.Logger}
	if err := e.init("SourceConfig"); err != nil {
		return nil, err
	}
	if config.Decoder == nil {
		return nil, errors.New("kafkacdc: SourceConfig.Decoder is required")
	}
	topics, err := newTopics(config)
	if err != nil {
		return nil, err
	}
	if len(topics) > 1 {
		e.logger = e.logger.With("more_topics", strings.Join(topics[1:], ","))
	}
	if config.Group != "" {
		e.logger = e.logger.With("group", config.Group)
	}
	s := &Source{config: config, endpoint: e, topics: topics, state: newState(e.logger), batcher: batcher.New(config.Decoder)}
	if s.session, err = newSession(e, topics, config, s.state); err != nil {
		return nil, err
	}
	return s, nil
}

// Select implements [cdc.Selector]. It holds from the next call of Next on.
func (s *Source) Select(selection cdc.Selection) { s.batcher.Select(selection) }

// Next implements [cdc.Source]. Every batch has a Claim, whose Job is
// "kafka:group/topic", and in a group one Lease for as long as the claim lasts.
//
// The topic's ends are asked for every second, and the batch that reaches them has
// CurrentAt set, so an idle topic gives an empty batch about once a second. That
// speaks for the claim's partitions, and is zero if there are none. Under Once
// nothing is read past the first ends, so CurrentAt stops when the topic grows.
func (s *Source) Next(ctx context.Context) (cdc.Batch, error) {
	s.batcher.Begin(ctx, s)
	s.batcher.Merge(merging.For(ctx, s))
	st, progress := s.state, &s.state.progress
	defer context.AfterFunc(ctx, st.wake)()
	st.mu.Lock()
	defer st.mu.Unlock()
	st.heals, st.receipts = s.batcher.Selection().Heals, s.batcher.Selection().Receipt != nil
	if st.err == nil {
		s.session.start()
	}
	for {
		switch st.enforce(); {
		case !errors.Is(st.err, errClosed) && s.acknowledge():
			return cdc.Batch{}, cdc.ErrRevoked
		case st.err != nil:
			return cdc.Batch{}, st.err
		case s.batcher.Err() != nil:
			return cdc.Batch{}, s.batcher.Err()
		case ctx.Err() != nil:
			return cdc.Batch{}, ctx.Err()
		case st.broken != nil:
			s.replaceSession()
			continue
		case s.askedToCommit && progress.allPlaced() && st.lease.prolong():
			s.newClaim() // Or a reader that never commits would never get an added partition.
			return s.take(), nil
		case st.lease.phase == phaseClosing:
			return s.take(), nil // It asks for the commit.
		case st.openLease():
			s.newClaim()
			return s.take(), nil
		case !st.lease.held():
		case len(progress.queue) > 0:
			if s.decodeQueue() {
				return s.take(), nil
			}
			continue
		case progress.isCurrent():
			return s.take(), nil
		case progress.finished():
			return cdc.Batch{}, io.EOF
		}
		st.changed.Wait()
	}
}

// replaceSession starts afresh after a loss. It needs the lock.
func (s *Source) replaceSession() {
	st := s.state
	if st.unlocked(s.session.close); st.err != nil {
		return
	}
	next, err := s.session.successor(s.config, st)
	if st.err = err; err == nil {
		s.session = next
		next.start()
	}
}

// newClaim describes the partitions of a new lease. It needs the lock.
func (s *Source) newClaim() {
	job := ""
	if s.config.Group != "" {
		job = "kafka:" + s.config.Group + "/" + s.config.Topic
	}
	s.claim = s.state.progress.claim(job, s.topics)
	s.batcher.Rewind() // A record that is partly delivered may have gone with its partition.
	if s.state.progress.backlog() {
		s.state.lease.use() // Its commit can wait for the records.
	}
}

// acknowledge reports, once, that the lease was revoked. It needs the lock.
func (s *Source) acknowledge() bool {
	if !s.state.lease.acknowledge() {
		return false
	}
	s.batcher.Rewind()
	s.state.changed.Broadcast()
	return true
}

// decodeQueue fills the batch from the queue's head. It unlocks while the user's
// code runs, and reports false if the records were revoked meanwhile.
func (s *Source) decodeQueue() bool {
	st := s.state
	st.lease.use()
	records := waiting{st.progress.queue, s}
	var taken, decoded int
	st.unlocked(func() { taken, decoded = s.batcher.Fill(records) })
	if !st.lease.held() {
		s.batcher.Take(false)
		return false
	}
	st.progress.dequeue(taken)
	st.stats.Records += int64(decoded)
	st.changed.Broadcast()
	return true
}

// waiting is the queue as a [batcher.Queue].
type waiting struct {
	records []*kgo.Record
	source  *Source
}

func (w waiting) Len() int { return len(w.records) }
func (w waiting) Due() int { return len(w.records) }

func (w waiting) At(i int) batcher.Record {
	r := w.records[i]
	record := batcher.Record{At: w.source.topics.position(r.Partition, r.Offset)}
	if !r.Attrs.IsControl() {
		record.Text = r.Value
	}
	return record
}

// take returns the batch. It needs the lock, and a lease that is held.
func (s *Source) take() cdc.Batch {
	st := s.state
	replaced := s.batcher.Replaced
	batch := s.batcher.Take(st.lease.phase == phaseDirty && st.progress.backlog())
	st.stats.Changes += int64(len(batch.Changes)) + s.batcher.Replaced - replaced
	st.stats.Rejects += int64(len(batch.Rejects))
	s.askedToCommit = !batch.More
	batch.ExistedBy = st.progress.ends.existedBy(st.progress.within, time.Now())
	batch.Claim, batch.Reached, batch.CurrentAt = s.claim, st.progress.takeReached(s.claim), st.progress.takeCurrent()
	if s.config.Group != "" {
		batch.Lease = st.context
	}
	return batch
}

// Commit implements [cdc.Source]. It returns once Kafka has stored the offsets, each
// with its [cdc.Selection.Receipt] as the metadata.
func (s *Source) Commit(ctx context.Context) (err error) {
	st, receipts := s.state, s.receipts()
	st.update(func() {
		if errors.Is(st.err, errClosed) {
			err = errClosed
			return
		}
		var due map[int32]commit
		if st.lease.held() {
			due = st.progress.uncommitted(receipts)
		}
		if lease := st.context; len(due) > 0 && s.config.Group != "" {
			st.lease.use() // A rebalance must wait for a receipt too.
			st.unlocked(func() { err = s.session.member.commit(ctx, lease, due) })
		}
		switch {
		case s.acknowledge():
			err = cdc.ErrRevoked
		case err != nil:
			err = fmt.Errorf("group %s: %w", s.config.Group, err)
		default:
			maps.DeleteFunc(st.losses, func(id int32, _ loss) bool { _, past := due[id]; return past })
			st.progress.commit(due)
			st.lease.commit()
			s.batcher.Committed()
			s.askedToCommit = false
		}
	})
	return err
}

func (s *Source) receipts() map[int32]string {
	receipt := s.batcher.Selection().Receipt
	if receipt == nil || s.claim == nil {
		return nil
	}
	receipts := make(map[int32]string, len(s.claim.Parts))
	for _, part := range s.claim.Parts {
		receipts[part.Index] = receipt(part.Index)
	}
	return receipts
}

// Stats returns a snapshot. It is safe to call from any goroutine.
func (s *Source) Stats() (stats SourceStats) {
	s.state.view(func() {
		stats = s.state.stats
		stats.Partitions, stats.Lag = len(s.state.progress.owned), s.state.progress.lag()
	})
	return stats
}

// Close leaves the group and commits nothing. In an outage it takes a few seconds.
func (s *Source) Close() error {
	st, open := s.state, false
	st.update(func() {
		open, st.err = !errors.Is(st.err, errClosed), errClosed
		st.lease.join("")
	})
	if open {
		s.session.close()
		s.batcher.Close()
		st.update(func() { st.stats.Reachable = false })
	}
	return nil
}
