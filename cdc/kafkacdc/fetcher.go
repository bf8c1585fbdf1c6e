package kafkacdc

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"net"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/cdc/internal/batcher"
)

// fetcher fills the queue. It has a goroutine of its own because a poll ignores
// its context while a rebalance waits, and the rebalance waits for the reader.
type fetcher struct {
	kafka         *topicClient
	state         *state
	sessionFailed func(error) error // judges the errors that are the group's
}

func (f *fetcher) run(ctx context.Context) {
	for failed := false; !failed && ctx.Err() == nil; {
		for _, failure := range f.poll(ctx).Errors() {
			if err := f.judge(failure); err != nil {
				f.state.fail(err)
				failed = true
			}
		}
	}
}

// poll queues one fetch. If that is from before a rewind, it sets franz-go back instead.
func (f *fetcher) poll(ctx context.Context) kgo.Fetches {
	s := f.state
	poll, end := context.WithCancel(ctx)
	defer end()
	s.view(func() {
		s.await(ctx, s.progress.hasRoom)
		if s.endPoll = end; s.progress.rewinding {
			end()
		}
	})
	// Even a poll that is interrupted holds rebalances off until they are allowed.
	defer f.kafka.client.AllowRebalance()
	fetches := f.kafka.client.PollRecords(poll, batcher.MaxRows)
	var back map[int32]kgo.EpochOffset
	s.update(func() { back = s.progress.accept(f.kafka.topics, fetches) })
	if len(back) > 0 {
		f.kafka.client.SetOffsets(byTopic(f.kafka.topics, back))
	}
	return fetches
}

// judge returns a poll's error if it ends the stream. Outages are left to the watcher.
func (f *fetcher) judge(failure kgo.FetchError) error {
	err := failure.Err
	if session, ok := errors.AsType[*kgo.ErrGroupSession](err); ok {
		return f.sessionFailed(session.Err)
	}
	_, truncated := errors.AsType[*kgo.ErrDataLoss](err)
	_, tooLarge := errors.AsType[*kgo.ErrDecompressTooLarge](err)
	_, network := errors.AsType[net.Error](err)
	_, hungUp := errors.AsType[*kgo.ErrFirstReadEOF](err)
	switch {
	case errors.Is(err, context.Canceled):
		return nil
	case errors.Is(err, kerr.UnknownTopicID):
		return f.kafka.lostTopic(failure.Topic, "topic "+failure.Topic+" was deleted")
	case truncated, errors.Is(err, kerr.OffsetOutOfRange):
		id := f.kafka.topics.id(failure.Topic, failure.Partition)
		return f.kafka.lostRecords(id, fmt.Sprintf("%s: %v", f.kafka.topics.describe(id), err))
	case tooLarge:
		return fmt.Errorf("raise kgo.MaxDecompressBatchBytes, or have the producer send smaller batches: %w", err)
	case network, hungUp, kgo.IsRetryableBrokerErr(err), kerr.IsRetriable(err) && !errors.Is(err, kerr.CorruptMessage):
		f.kafka.logger.Warn("cannot fetch from Kafka; retrying", "partition", failure.Partition, "error", err)
		return nil
	default:
		return fmt.Errorf("%s partition %d: %w", failure.Topic, failure.Partition, err)
	}
}

const (
	fetchMemory    = 4 << 20 // that the fetches from all brokers should unpack to
	recordOverhead = 200     // franz-go's memory for a record, besides its bytes
	minFetchSize   = 8 << 10
	maxFetchSize   = 1 << 20
	firstFetchSize = 32<<10 + 1 // odd, to tell it from a size that a user has set
)

// fetchSizer bounds the memory of fetches. Kafka limits their compressed size,
// and change JSON can unpack to fifty times that, so no fixed limit suits all.
type fetchSizer struct {
	client  atomic.Pointer[kgo.Client]
	brokers atomic.Uint64 // a bit for each that has sent records
	size    atomic.Int64
}

func (f *fetchSizer) manage(c *kgo.Client) {
	if c.OptValue(kgo.FetchMaxBytes) == int32(firstFetchSize) {
		f.size.Store(firstFetchSize)
		f.client.Store(c)
	}
}

// OnFetchBatchRead shrinks the limit at once, and grows it by degrees.
func (f *fetchSizer) OnFetchBatchRead(broker kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	c := f.client.Load()
	if c == nil || batch.NumRecords == 0 {
		return
	}
	bit := uint64(1) << (uint32(broker.NodeID) % 64)
	share := int64(max(fetchMemory/bits.OnesCount64(f.brokers.Or(bit)|bit), fetchMemory/4))
	fits := share * int64(batch.CompressedBytes) / int64(batch.UncompressedBytes+batch.NumRecords*recordOverhead)
	size := max(minFetchSize, min(fits, f.size.Load()+int64(batch.CompressedBytes), maxFetchSize))
	f.size.Store(size)
	c.UpdateFetchMaxBytes(int32(size), maxFetchSize)
}
