package kafkacdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/dimflow/dimflow/cdc"
)

const (
	defaultTopicLimit = 1_000_012 // max.message.bytes before Kafka 2.5, and less than since
	largestBatch      = 64 << 20
	batchOverhead     = 128 // more than a batch adds to its only record
	stallTimeout      = 2 * time.Second
)

// message is a record to send, with the hash that picks its partition.
type message struct {
	topic      string
	key, value []byte
	hash       int32
}

var murmur2 = kgo.StickyKeyPartitioner(nil).ForTopic("")

// hash is the Java client's hash of a key. It must never change, or a key's
// new records would overtake its old ones.
func (p *producer) hash(key []byte) int32 {
	p.hashed.Key = key
	return int32(murmur2.Partition(&p.hashed, math.MaxInt32))
}

// producer sends messages and waits for every in-sync replica to have them.
// It is not safe for concurrent use.
type producer struct {
	endpoint
	defaults []kgo.Opt

	// squeeze leaves it to the broker whether a batch fits, once it is compressed.
	squeeze bool

	client  *client // nil after a failure, as only a new one is sure to hold nothing
	missing map[string]*missingTopic
	limits  sync.Map     // an int32 for each topic that this client has found
	records []kgo.Record // of the last flight, to use again once that has landed
	dialErr atomic.Pointer[error]
	closed  bool

	hashed kgo.Record // saves hash an allocation; nothing else uses it, so hash may run beside send
}

func (p *producer) init(config string) error {
	if err := p.endpoint.init(config); err != nil {
		return err
	}
	return p.makeClient()
}

func (p *producer) makeClient() (err error) {
	p.limits.Clear()
	p.client, err = p.newClient(p.defaults, []kgo.Opt{
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.MaxBufferedRecords(math.MaxInt32), // What one send holds is bounded already.
		kgo.MaxBufferedBytes(0),
		kgo.WithHooks(p),
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 {
			if p.squeeze {
				return largestBatch
			}
			return cmp.Or(p.limit(topic), defaultTopicLimit)
		}),
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(func(string) func(*kgo.Record, int) int {
			return func(r *kgo.Record, partitions int) int { return int(r.Partition) % partitions }
		})),
	})
	return err
}

// OnBrokerConnect keeps the likely cause of a stall, which franz-go does not report.
func (p *producer) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	p.dialErr.Store(&err)
}

// limit returns 0 until the topic is found.
func (p *producer) limit(topic string) int32 {
	stored, _ := p.limits.Load(topic)
	limit, _ := stored.(int32)
	return limit
}

func tooLarge(size int, topic string, room int) error {
	return fmt.Errorf("the record has %d bytes, and topic %s takes %d: raise its max.message.bytes", size, topic, room)
}

// room returns the most bytes of key and value that a topic takes in a record.
func (p *producer) room(ctx context.Context, topic string) (int, error) {
	if p.closed {
		return 0, errClosed
	}
	if p.client == nil || p.limit(topic) == 0 {
		if err := p.request(ctx, "reach Kafka", func(ctx context.Context) error { return p.connect(ctx, topic) }); err != nil {
			return 0, err
		}
	}
	return int(p.limit(topic)) - batchOverhead, nil
}

// connect finds the topic, which the broker may create, and its size limit.
func (p *producer) connect(ctx context.Context, topic string) error {
	if p.client == nil {
		if err := p.makeClient(); err != nil {
			return err
		}
	}
	limit, err := p.find(ctx, topic)
	if err == nil {
		p.limits.Store(topic, int32(min(max(limit, 512), largestBatch)))
	}
	if p.missing == nil {
		p.missing = map[string]*missingTopic{}
	}
	p.missing[topic] = cmp.Or(p.missing[topic], &missingTopic{patience: orderedTopicPatience})
	if err = p.missing[topic].classify(topic, err); errors.Is(err, kerr.TopicAuthorizationFailed) {
		return fmt.Errorf("the user may not write topic %s: %w", topic, err)
	}
	return err
}

func (p *producer) find(ctx context.Context, topic string) (limit int64, err error) {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation, request.Topics = true, []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(ctx, p.client)
	if err == nil && len(response.Topics) > 0 {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if err != nil {
		return 0, err
	}
	return p.topicLimit(ctx, topic)
}

// topicLimit assumes Kafka's default if the user may not read the topic's settings.
func (p *producer) topicLimit(ctx context.Context, name string) (int64, error) {
	configs, err := kadm.NewClient(p.client.Client).DescribeTopicConfigs(ctx, name)
	for _, topic := range configs {
		err = cmp.Or(err, topic.Err)
		for _, c := range topic.Configs {
			if c.Key == "max.message.bytes" {
				return strconv.ParseInt(c.MaybeValue(), 10, 64)
			}
		}
	}
	if cdc.IsRetryable(classify(err)) {
		return 0, err
	}
	return defaultTopicLimit, nil
}

// send returns once the messages are durable. After an error none is sent any
// more, though some may have been, and their bytes must not be reused.
func (p *producer) send(ctx context.Context, messages []message) error {
	var sent *flight
	err := p.retry.Do(ctx, p.logger, "write to Kafka", func() error {
		if sent == nil {
			if err := p.findTopics(ctx, messages); err != nil {
				return err
			}
			sent = p.launch(ctx, messages)
		}
		// After a stall the same flight is awaited again, so an outage makes no duplicates.
		if err := p.await(ctx, sent); err != nil {
			return err
		}
		failure := sent.failure.Load()
		if failure == nil {
			return nil
		}
		p.disconnect()
		sent = nil
		if errors.Is(*failure, kerr.ClusterAuthorizationFailed) {
			return fmt.Errorf("the user may not write idempotently: grant Write on the topic and, before Kafka 2.8, "+
				"IdempotentWrite on the cluster (kafka-acls.sh --add --operation IdempotentWrite --cluster): %w", *failure)
		}
		return classify(*failure)
	})
	if err != nil {
		p.disconnect()
	}
	return err
}

func (p *producer) findTopics(ctx context.Context, messages []message) error {
	found := map[string]bool{}
	for i := range messages {
		if topic := messages[i].topic; (i == 0 || topic != messages[i-1].topic) && !found[topic] {
			if _, err := p.room(ctx, topic); err != nil {
				return err
			}
			found[topic] = true
		}
	}
	return nil
}

// flight counts the answers to one attempt.
type flight struct {
	answered atomic.Int64
	failure  atomic.Pointer[error] // the first
}

func (f *flight) answer(r *kgo.Record, err error) {
	if f.answered.Add(1); err != nil {
		f.failure.CompareAndSwap(nil, new(fmt.Errorf("topic %s: %w", r.Topic, err)))
	}
}

func (p *producer) launch(ctx context.Context, messages []message) *flight {
	p.records = slices.Grow(p.records[:0], len(messages))[:len(messages)]
	f, records := new(flight), p.records
	answer, now := f.answer, time.Now()
	for i, m := range messages {
		records[i] = kgo.Record{Topic: m.topic, Key: m.key, Value: m.value, Partition: m.hash, Timestamp: now}
		p.client.Produce(ctx, &records[i], answer)
	}
	return f
}

// await waits for a flight's answers for as long as they keep coming.
func (p *producer) await(ctx context.Context, f *flight) error {
	for {
		before := f.answered.Load()
		patience, cancel := context.WithTimeout(ctx, stallTimeout)
		err := p.client.Flush(patience)
		cancel()
		switch {
		case ctx.Err() != nil && (err != nil || f.failure.Load() != nil):
			return ctx.Err()
		case err == nil || f.failure.Load() != nil:
			return nil
		case f.answered.Load() == before:
			stall := errors.New("no record was acknowledged; the broker is down, or has too few in-sync replicas")
			if cause := p.dialErr.Load(); cause != nil && *cause != nil {
				stall = *cause
			}
			return cdc.Retryable(stall)
		}
	}
}

func (p *producer) disconnect() {
	if p.client != nil {
		p.client.close()
		p.client, p.records = nil, nil
	}
}

func (p *producer) close() {
	p.closed = true
	p.disconnect()
}
