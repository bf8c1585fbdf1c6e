package kafkacdc

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// placer finds where each partition that the source takes up starts.
type placer struct {
	kafka   *topicClient
	state   *state
	startup Startup
}

// onOffsets places the partitions that the group has assigned.
func (p *placer) onOffsets(ctx context.Context, assigned map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	err := p.kafka.request(ctx, "find the group's offsets in Kafka", func(ctx context.Context) error {
		err := p.place(ctx, assigned[p.kafka.topic])
		if isExpelled(err) {
			return err
		}
		return classify(err)
	})
	if err != nil && ctx.Err() == nil && !isExpelled(err) {
		p.state.fail(err)
	}
	return assigned, err
}

// place gives an offset to the partitions that have none, and checks the others':
// franz-go moves a first offset that is out of range to the nearest end, and Once
// would not even fetch from one past the end.
func (p *placer) place(ctx context.Context, assigned map[int32]kgo.Offset) error {
	starts, err := p.kafka.list(ctx, p.kafka.admin.ListStartOffsets)
	if err != nil {
		return err
	}
	stable, err := p.kafka.list(ctx, p.kafka.admin.ListCommittedOffsets)
	if err != nil {
		return err
	}
	first, err := p.firstOffsets(ctx, assigned, starts, stable)
	if err != nil {
		return err
	}
	ends, err := p.kafka.list(ctx, p.kafka.admin.ListEndOffsets)
	if err != nil {
		return err
	}
	skips := false
	for id, offset := range assigned {
		if _, known := starts[id]; !known {
			return kerr.UnknownTopicOrPartition
		} else if at := offset.EpochOffset().Offset; at < 0 {
			assigned[id], skips = kgo.NewOffset().At(first[id]), skips || first[id] > 0
		} else if at < starts[id] || at > ends[id] {
			return p.kafka.lostRecords(fmt.Sprintf("in partition %d the group is at offset %d, and the log runs from %d to %d", id, at, starts[id], ends[id]))
		}
	}
	if skips && p.kafka.group != "" { // Expired offsets cannot be told from a new group's.
		p.kafka.logger.Warn("the group has no offsets, and starts past the topic's first record; "+
			"if it ran before, its offsets have expired: bootstrap the tables", "startup", p.startup.String())
	}
	p.state.update(func() {
		for id, offset := range assigned {
			p.state.progress.place(id, offset.EpochOffset(), stable[id])
		}
	})
	return nil
}

// firstOffsets returns where Startup puts the partitions that have no offset, and
// commits any answer that a restart might not arrive at again.
func (p *placer) firstOffsets(ctx context.Context, assigned map[int32]kgo.Offset, starts, stable offsets) (first offsets, err error) {
	if p.startup == StartEarliest() {
		return starts, nil
	}
	if first = stable; !p.startup.latest {
		first, err = p.kafka.list(ctx, func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
			return p.kafka.admin.ListOffsetsAfterMilli(ctx, max(0, p.startup.at.UnixMilli()), topics...)
		})
		for id := range first {
			first[id] = min(first[id], stable[id]) // An open transaction may yet commit.
		}
	}
	if err != nil || p.kafka.group == "" {
		return first, err
	}
	stored, err := p.kafka.groupOffsets(ctx)
	if err != nil || p.startup.latest && len(stored) > 0 {
		// Another member has just committed them, or the partitions are new.
		first = offsets{}
		for id, start := range starts {
			first[id] = max(start, stored[id])
		}
		return first, err
	}
	commits := map[int32]kgo.EpochOffset{}
	for id, offset := range first {
		// StartLatest commits other members' partitions too, so that none looks new to them.
		if at, ours := assigned[id]; p.startup.latest || ours && at.EpochOffset().Offset < 0 {
			commits[id] = kgo.EpochOffset{Epoch: -1, Offset: offset}
		}
	}
	return first, p.kafka.commit(ctx, commits)
}
