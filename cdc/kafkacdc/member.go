package kafkacdc

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/dimflow/dimflow/cdc"
)

// member keeps the source in its group, and tells the lease what the group does.
type member struct {
	kafka        *topicClient
	state        *state
	grace        time.Duration             // for a commit that a rebalance waits for
	failingSince atomic.Pointer[time.Time] // of attempts to join
}

func (m *member) onAssigned(_ context.Context, c *kgo.Client, added map[string][]int32) {
	id, _ := c.GroupMetadata()
	m.failingSince.Store(nil)
	m.state.update(func() {
		m.state.lease.join(id)
		m.state.progress.assign(m.kafka.topics.ids(added))
	})
	if len(m.kafka.topics.ids(added)) > 0 {
		m.kafka.logger.Info("partitions were assigned", "partitions", added)
	}
}

// onRevoked holds partitions back until all that was delivered is committed.
// Failing that it ends the lease, and waits for the reader's write to return.
func (m *member) onRevoked(ctx context.Context, _ *kgo.Client, revoked map[string][]int32) {
	s, ids := m.state, m.kafka.topics.ids(revoked)
	if len(ids) == 0 {
		return
	}
	s.update(func() {
		s.lease.handingOver = true
		s.lease.retire()
		s.changed.Broadcast()
		if !s.awaitFor(ctx, m.grace, func() bool { return !s.lease.held() }) {
			m.kafka.logger.Warn("a rebalance cannot wait any longer; giving up what is uncommitted", "waited", m.grace)
			s.lease.revoke()
			s.awaitFor(ctx, m.grace, func() bool { return s.lease.phase == phaseNone || s.err != nil })
		}
		s.progress.drop(ids)
		if s.lease.handingOver = false; s.err == nil {
			m.kafka.logger.Info("partitions were handed over", "partitions", revoked)
		}
	})
}

func (m *member) onLost(context.Context, *kgo.Client, map[string][]int32) {
	m.state.update(func() {
		m.state.lease.join("")
		m.state.enforce() // The reader may be decoding the queue that drop would edit.
		m.state.progress.drop(slices.Collect(maps.Keys(m.state.progress.owned)))
	})
}

// sessionFailed returns the error after which franz-go tries to join again, if it is final.
func (m *member) sessionFailed(err error) error {
	m.failingSince.CompareAndSwap(nil, new(time.Now()))
	since, limit := m.failingSince.Load(), m.kafka.retry.Limit
	switch {
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		return fmt.Errorf("group %s is in use by another kind of consumer: stop that one, or pick another group: %w", m.kafka.group, err)
	case !cdc.IsRetryable(classify(err)):
		return fmt.Errorf("join group %s: %w", m.kafka.group, err)
	case limit > 0 && since != nil && time.Since(*since) >= limit:
		return fmt.Errorf("join group %s: gave up after %v: %w", m.kafka.group, limit, err)
	}
	m.kafka.logger.Warn("cannot stay in the group; joining again", "error", err)
	return nil
}

// heartbeat keeps proof that the source is still a member. franz-go sends
// heartbeats too, but tells of them only once the partitions are long gone.
func (m *member) heartbeat(ctx context.Context) {
	s := m.state
	s.mu.Lock()
	defer s.mu.Unlock()
	expiry := time.AfterFunc(s.lease.trust, s.wake)
	defer expiry.Stop()
	for ctx.Err() == nil && s.await(ctx, func() bool { return s.lease.member != "" }) {
		id, trust, sent := s.lease.member, s.lease.trust, time.Now()
		var err error
		s.unlocked(func() { err = m.sendHeartbeat(ctx, id, trust/2) })
		switch {
		case err == nil, errors.Is(err, kerr.RebalanceInProgress):
			s.lease.confirm(id, sent, time.Now(), err != nil)
			expiry.Reset(time.Until(s.lease.until))
		case errors.Is(err, kerr.UnknownMemberID) && id == s.lease.member:
			s.lease.distrust()
		}
		s.changed.Broadcast()
		interval := trust / 8
		if err != nil {
			interval = min(interval, 250*time.Millisecond)
		}
		s.awaitFor(ctx, interval, func() bool { return s.lease.member != id })
	}
}

func (m *member) sendHeartbeat(ctx context.Context, id string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group, request.MemberID = m.kafka.group, id
	_, request.Generation = m.kafka.client.GroupMetadata()
	response, err := request.RequestWith(ctx, m.kafka.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

// commit stores offsets, for as long as both ctx and the lease last.
func (m *member) commit(ctx, lease context.Context, to map[int32]commit) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(lease, cancel)()
	return m.kafka.request(ctx, "commit offsets to Kafka", func(ctx context.Context) error {
		err := m.kafka.commit(ctx, to)
		m.state.update(func() {
			switch {
			case isExpelled(err):
				m.state.lease.distrust()
			case err != nil && m.state.err != nil:
				err = m.state.err // A topic that is gone would be retried for ever.
			default:
				err = classify(err)
			}
		})
		return err
	})
}
