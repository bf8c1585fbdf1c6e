package kafkacdc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/internal/batcher"
)

// SourceConfig configures a [Source]. Brokers, Topic and Decoder are required.
type SourceConfig struct {
	// Brokers are the host:port of one or more brokers.
	Brokers []string

	// Topic is the topic to read. It must exist.
	Topic string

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

// Source is a [cdc.Source] and a [cdc.Selector] over a topic. It reads only
// records that are committed, and joins its group at the first call of Next.
//
// A partition is not handed to another member while anything delivered is
// uncommitted, unless the [cdc.Batch.Lease] has ended first.
type Source struct {
	endpoint
	group   string
	startup Startup
	once    bool
	client  *client
	admin   *kadm.Client
	grace   time.Duration // for a commit that a rebalance waits for
	trust   time.Duration // for which a heartbeat proves membership

	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	started bool
	batcher batcher.Batcher

	mu      sync.Mutex
	changed sync.Cond // anything below has
	progress
	membership
	err   error // final
	stats SourceStats
}

var errClosed = errors.New("kafkacdc: already closed")

// NewSource returns a source. Close it to leave the group.
func NewSource(config SourceConfig) (*Source, error) {
	s := &Source{
		endpoint: endpoint{config.Brokers, config.Topic, config.Options, config.Retry, config.Logger},
		group:    config.Group,
		startup:  config.Startup,
		once:     config.Once,
		batcher:  batcher.Batcher{Decoder: config.Decoder},
		progress: progress{owned: map[int32]*partition{}},
	}
	s.changed.L = &s.mu
	if err := s.init("SourceConfig"); err != nil {
		return nil, err
	}
	if config.Decoder == nil {
		return nil, errors.New("kafkacdc: SourceConfig.Decoder is required")
	}
	if err := s.makeClient(); err != nil {
		return nil, err
	}
	s.life, s.stop = context.WithCancel(context.Background())
	return s, nil
}

func (s *Source) makeClient() (err error) {
	sizer := new(fetchSizer)
	defaults := []kgo.Opt{
		kgo.FetchMaxBytes(firstFetchSize),
		kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.MaxDecompressBatchBytes(128 << 20),
	}
	fixed := []kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // Or the offset would stop short of a transaction's end.
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.WithHooks(sizer),
	}
	if s.group != "" {
		defaults, fixed = append(defaults, kgo.HeartbeatInterval(time.Second)), append(fixed, s.groupOptions()...)
	}
	if s.client, err = s.newClient(defaults, fixed); err != nil {
		return err
	}
	if s.client.OptValue(kgo.ConsumerGroup) != s.group || s.client.OptValue(kgo.ServerSideBalancer) == true || len(s.client.GetConsumeTopics()) > 0 {
		s.client.close()
		return errors.New("kafkacdc: SourceConfig.Options must not name a group or topics, or ask for kgo.ServerSideBalancer")
	}
	sizer.manage(s.client.Client)
	s.admin = kadm.NewClient(s.client.Client)
	session, rebalance := s.client.OptValue(kgo.SessionTimeout).(time.Duration), s.client.OptValue(kgo.RebalanceTimeout).(time.Duration)
	s.grace, s.trust = rebalance/4, min(session, rebalance)*9/10
	return nil
}

// Select implements [cdc.Selector]. It holds from the next call of Next on.
func (s *Source) Select(selection cdc.Selection) { s.batcher.Selection = selection }

// Next implements [cdc.Source]. On an idle topic it returns an empty batch about
// once a second, whose CurrentAt speaks for the partitions that this source reads.
func (s *Source) Next(ctx context.Context) (cdc.Batch, error) {
	s.batcher.SelectFrom(ctx)
	defer context.AfterFunc(ctx, func() { s.update(func() {}) })()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.started && s.err == nil {
		s.started = true
		s.workers.Go(s.watch)
	}
	for {
		switch {
		case s.takeRevocation():
			return cdc.Batch{}, cdc.ErrRevoked
		case s.err != nil:
			return cdc.Batch{}, s.err
		case ctx.Err() != nil:
			return cdc.Batch{}, ctx.Err()
		case s.leaving && s.lease != nil:
			return s.seal(s.batcher.Take(false)), nil
		case s.leaving || !s.isMember():
		case len(s.queue) > 0:
			if batch, ok := s.deliver(); ok {
				return batch, nil
			}
			continue
		case s.finished():
			return cdc.Batch{}, io.EOF
		case s.isCurrent():
			return s.seal(s.batcher.Take(s.lease != nil && s.backlog())), nil
		}
		s.changed.Wait()
	}
}

// deliver makes a batch of the queue's head. It unlocks while the user's code
// runs, and reports false if the records were revoked meanwhile.
func (s *Source) deliver() (cdc.Batch, bool) {
	first := s.lease == nil
	if first {
		s.lease = newLease(&s.confirmed)
	}
	records := s.queue
	s.mu.Unlock()
	taken, decoded := s.decode(records)
	s.mu.Lock()
	if s.checkLease(); s.revoked {
		s.batcher.Take(false)
		if first {
			s.takeRevocation() // The reader has nothing to drop.
		}
		return cdc.Batch{}, false
	}
	s.dequeue(taken)
	s.changed.Broadcast()
	batch := s.batcher.Take(!s.leaving && s.backlog())
	s.stats.Records += decoded
	s.stats.Changes += int64(len(batch.Changes))
	s.stats.Rejects += int64(len(batch.Rejects))
	return s.seal(batch), true
}

func (s *Source) decode(records []*kgo.Record) (taken int, decoded int64) {
	for ; taken < len(records) && !s.batcher.Full(); taken++ {
		r := records[taken]
		if len(r.Value) == 0 || r.Attrs.IsControl() {
			continue
		}
		if !s.batcher.Add(r.Value, cdc.Position{Medium: cdc.InTopic, Name: s.topic, Partition: r.Partition, Offset: r.Offset}) {
			break
		}
		decoded++
	}
	return taken, decoded
}

func (s *Source) seal(batch cdc.Batch) cdc.Batch {
	if s.lease != nil && s.group != "" {
		batch.Lease = s.lease
	}
	if s.isCurrent() {
		batch.CurrentAt, s.target = s.target.at, nil
	}
	return batch
}

// Commit implements [cdc.Source]. It returns once Kafka has stored the offsets.
func (s *Source) Commit(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.takeRevocation() {
		return cdc.ErrRevoked
	}
	if s.life.Err() != nil {
		return errClosed
	}
	if offsets := s.uncommitted(); len(offsets) > 0 && s.group != "" {
		lease := s.lease
		s.mu.Unlock()
		err := s.commitUnder(ctx, lease, offsets)
		s.mu.Lock()
		if isExpelled(err) {
			s.distrust()
		}
		if s.takeRevocation() {
			return cdc.ErrRevoked
		}
		if err != nil {
			return fmt.Errorf("group %s: %w", s.group, err)
		}
	}
	s.markCommitted()
	s.batcher.Committed()
	s.lease = nil
	s.changed.Broadcast()
	return nil
}

// Stats returns a snapshot. It is safe to call from any goroutine.
func (s *Source) Stats() SourceStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.Partitions, stats.Lag = len(s.owned), s.lag()
	return stats
}

// Close leaves the group and commits nothing. In an outage it takes a few seconds.
func (s *Source) Close() error {
	if s.life.Err() != nil {
		return nil
	}
	s.update(func() {
		s.stop()
		s.distrust()
		s.err, s.revoked = errClosed, false
	})
	s.workers.Wait()
	s.client.close()
	s.update(func() { s.stats.Reachable = false })
	return nil
}

// update changes the state, and wakes those who wait on it.
func (s *Source) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}

// fail ends the stream, unless it has ended already.
func (s *Source) fail(err error) {
	s.update(func() {
		if s.err == nil {
			s.err = fmt.Errorf("read from Kafka: %w", err)
		}
	})
}
