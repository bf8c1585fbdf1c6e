package kafkacdc

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// session is a source's franz-go client, and the parts that talk through it.
type session struct {
	kafka   *topicClient
	member  *member
	fetcher *fetcher
	watcher *watcher

	stop    context.CancelFunc // nil until it starts
	workers sync.WaitGroup
	closing sync.Once
}

// newSession does not connect. It needs the lock, once others can reach the state.
func newSession(e endpoint, topics topics, config SourceConfig, shared *state) (_ *session, err error) {
	kafka := &topicClient{endpoint: e, topics: topics, group: config.Group}
	placer := &placer{kafka: kafka, state: shared, startup: config.Startup}
	s := &session{kafka: kafka, member: &member{kafka: kafka, state: shared}}
	s.fetcher = &fetcher{kafka: kafka, state: shared, sessionFailed: s.member.sessionFailed}
	s.watcher = &watcher{kafka: kafka, state: shared, placer: placer, once: config.Once, missing: missingTopic{patience: newTopicPatience}}
	s.watcher.topicIDs = map[string]kadm.TopicID{}

	sizer := new(fetchSizer)
	defaults := []kgo.Opt{kgo.FetchMaxBytes(firstFetchSize), kgo.FetchMaxWait(500 * time.Millisecond), kgo.MaxDecompressBatchBytes(128 << 20)}
	fixed := []kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // Or the offset would stop short of a transaction's end.
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.WithHooks(sizer),
	}
	if kafka.group != "" {
		defaults = append(defaults, kgo.HeartbeatInterval(time.Second))
		fixed = append(fixed,
			kgo.ConsumerGroup(kafka.group),
			kgo.DisableAutoCommit(),
			// This covers only the step from a poll to the queue. From there to the
			// commit onRevoked does the blocking, as it knows whether anything moves.
			kgo.BlockRebalanceOnPoll(),
			kgo.ConsumeStartOffset(kgo.NoResetOffset()),
			kgo.OnPartitionsAssigned(s.member.onAssigned),
			kgo.AdjustFetchOffsetsFn(placer.onOffsets),
			kgo.OnPartitionsRevoked(s.member.onRevoked),
			kgo.OnPartitionsLost(s.member.onLost),
		)
	}
	if kafka.client, err = kafka.newClient(defaults, fixed); err != nil {
		return nil, err
	}
	c := kafka.client.Client
	if c.OptValue(kgo.ConsumerGroup) != kafka.group || c.OptValue(kgo.ServerSideBalancer) == true || len(c.GetConsumeTopics()) > 0 {
		kafka.client.close()
		return nil, errors.New("kafkacdc: SourceConfig.Options must not name a group or topics, or ask for kgo.ServerSideBalancer")
	}
	sizer.manage(c)
	kafka.admin = kadm.NewClient(c)
	if kafka.group != "" {
		timeout, rebalance := c.OptValue(kgo.SessionTimeout).(time.Duration), c.OptValue(kgo.RebalanceTimeout).(time.Duration)
		s.member.grace = rebalance / 4
		shared.lease.trust, shared.lease.rejoin = min(timeout, rebalance)*9/10, rebalance*9/10
	}
	return s, nil
}

// start connects, unless it has already. It joins the group only once the topic is found.
func (s *session) start() {
	if s.stop != nil {
		return
	}
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	consume := sync.OnceFunc(func() {
		s.workers.Go(func() { s.fetcher.run(ctx) })
		if s.kafka.group != "" {
			s.workers.Go(func() { s.member.heartbeat(ctx) })
			s.kafka.client.AddConsumeTopics(s.kafka.topics...)
		}
	})
	s.workers.Go(func() { s.watcher.run(ctx, consume) })
}

func (s *session) close() {
	s.closing.Do(func() {
		if s.stop != nil {
			s.stop()
		}
		s.workers.Wait()
		s.watcher.dropPartitions()
		s.kafka.client.close()
	})
}

// successor returns the session that takes the place of a closed one after a loss.
// Only a new client is sure to know nothing of a topic that was made anew. It needs the lock.
func (s *session) successor(config SourceConfig, shared *state) (*session, error) {
	config.Startup = StartEarliest()
	next, err := newSession(s.kafka.endpoint, s.kafka.topics, config, shared)
	if err != nil {
		return nil, err
	}
	next.watcher.missing.patience = knownTopicPatience
	if next.watcher.topicIDs = s.watcher.topicIDs; shared.broken.whole {
		delete(next.watcher.topicIDs, shared.broken.topic)
	}
	next.watcher.placer.carried = map[int32]commit{}
	for id, part := range shared.progress.owned {
		if shared.losses[id].cause == "" {
			next.watcher.placer.carried[id] = part.committed
		}
	}
	shared.lease.join("")
	shared.progress, shared.broken = newProgress(), nil
	return next, nil
}
