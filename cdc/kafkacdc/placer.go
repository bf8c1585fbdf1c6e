package kafkacdc

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// placer finds where each partition that the source takes up starts.
type placer struct {
	kafka   *topicClient
	state   *state
	startup Startup

	// carried stands in for the group's offsets, for a source with no group that
	// has started a new session.
	carried map[int32]commit
}

// onOffsets places the partitions that the group has assigned.
func (p *placer) onOffsets(ctx context.Context, assigned map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	var ids []int32
	for topic, partitions := range assigned {
		for partition := range partitions {
			ids = append(ids, p.kafka.topics.id(topic, partition))
		}
	}
	err := p.kafka.request(ctx, "find the group's offsets in Kafka", func(ctx context.Context) error {
		placed, err := p.place(ctx, ids)
		if isExpelled(err) {
			return err
		}
		maps.Copy(assigned, byTopic(p.kafka.topics, placed))
		return classify(err)
	})
	if err != nil && ctx.Err() == nil && !isExpelled(err) {
		p.state.fail(err)
	}
	return assigned, err
}

// place adds partitions to the progress, and returns where franz-go is to fetch them.
func (p *placer) place(ctx context.Context, ids []int32) (map[int32]kgo.Offset, error) {
	topic, err := p.survey(ctx, ids)
	if err != nil {
		return nil, err
	}
	placed := map[int32]kgo.Offset{}
	p.state.update(func() {
		parts, skips := map[int32]*partition{}, false
		for _, id := range ids {
			part := topic.start(id, p.state.losses[id])
			if part.gap != "" && !p.state.heals {
				err = p.kafka.lostRecords(id, part.gap)
				return
			} else if part.gap != "" {
				p.kafka.logger.Warn("records are lost; going on from the earliest that is left", "cause", part.gap)
			}
			parts[id], skips = part, skips || !part.resumed && part.committed.Offset > 0
		}
		// Expired offsets cannot be told from a new group's, but by a reader that has its own record.
		if skips && p.kafka.group != "" && !p.state.heals {
			p.kafka.logger.Warn("the group has no offsets, and starts past the topic's first record; "+
				"if it ran before, its offsets have expired: bootstrap the tables", "startup", p.startup.String())
		}
		for id, part := range parts {
			p.state.progress.place(id, part, len(topic.starts))
			p.state.lease.retire() // The claim has changed.
			placed[id] = kgo.NewOffset().At(part.committed.Offset).WithEpoch(part.committed.Epoch)
		}
	})
	return placed, err
}

// survey is what Kafka says of the topics when partitions are taken up.
type survey struct {
	topics               topics
	stored               map[int32]commit
	first                offsets // where Startup puts a partition that has no commit
	starts, stable, ends offsets // of the log
}

// start decides where a partition starts. It checks the range, because franz-go
// moves a first offset that is out of range to the nearest end, and Once would not
// even fetch from one past the end.
func (s *survey) start(id int32, lost loss) *partition {
	stored, resumed := s.stored[id]
	part := &partition{committed: commit{EpochOffset: kgo.EpochOffset{Epoch: -1, Offset: s.starts[id]}}, end: s.stable[id]}
	switch {
	case lost.cause != "" && (!resumed || lost.from <= stored.Offset && stored.Offset <= lost.to):
		part.gap = lost.cause
	case !resumed:
		part.committed.Offset = s.first[id]
	case stored.Offset < s.starts[id] || stored.Offset > s.ends[id]:
		part.gap = fmt.Sprintf("in %s the group is at offset %d, and the log runs from %d to %d",
			s.topics.describe(id), stored.Offset, s.starts[id], s.ends[id])
	default:
		part.committed, part.resumed = stored, true
	}
	return part
}

func (p *placer) survey(ctx context.Context, ids []int32) (_ *survey, err error) {
	s, kafka := &survey{topics: p.kafka.topics, stored: p.carried}, p.kafka
	if kafka.group != "" {
		if s.stored, err = kafka.groupOffsets(ctx); err != nil {
			return nil, err
		}
	}
	if s.starts, err = kafka.list(ctx, kafka.admin.ListStartOffsets); err != nil {
		return nil, err
	}
	if s.stable, err = kafka.list(ctx, kafka.admin.ListCommittedOffsets); err != nil {
		return nil, err
	}
	if s.ends, err = kafka.list(ctx, kafka.admin.ListEndOffsets); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(ids, func(id int32) bool { _, listed := s.starts[id]; return !listed }) {
		return nil, kerr.UnknownTopicOrPartition
	}
	if s.first, err = p.firstOffsets(ctx, s); err != nil {
		return nil, err
	}
	return s, p.commitFirst(ctx, s, ids)
}

func (p *placer) firstOffsets(ctx context.Context, s *survey) (offsets, error) {
	switch {
	case p.startup == StartEarliest(), p.startup.latest && len(s.stored) > 0: // The others are new, and read whole.
		return s.starts, nil
	case p.startup.latest:
		return s.stable, nil
	}
	first, err := p.kafka.list(ctx, func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
		return p.kafka.admin.ListOffsetsAfterMilli(ctx, max(0, p.startup.at.UnixMilli()), topics...)
	})
	for id := range first {
		first[id] = min(first[id], s.stable[id]) // An open transaction may yet commit.
	}
	return first, err
}

// commitFirst commits the first offsets that a restart might not arrive at again.
// For a reader with receipts that is left to Commit: a crash in between would hide
// from it that the group had no offsets.
func (p *placer) commitFirst(ctx context.Context, s *survey, ids []int32) error {
	var receipts bool
	p.state.view(func() { receipts = p.state.receipts })
	if receipts || p.kafka.group == "" || p.startup == StartEarliest() || p.startup.latest && len(s.stored) > 0 {
		return nil
	}
	commits := map[int32]commit{}
	for id, offset := range s.first {
		// StartLatest commits other members' partitions too, so that none looks new to them.
		if _, resumed := s.stored[id]; !resumed && (p.startup.latest || slices.Contains(ids, id)) {
			commits[id] = commit{EpochOffset: kgo.EpochOffset{Epoch: -1, Offset: offset}}
		}
	}
	return p.kafka.commit(ctx, commits)
}
