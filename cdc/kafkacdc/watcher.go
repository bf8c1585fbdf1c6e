package kafkacdc

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/dimflow/dimflow/internal/util/pause"
)

const (
	watchInterval  = time.Second
	glanceInterval = 100 * time.Millisecond
)

// watcher asks Kafka for the topic's ends. franz-go retries fetches in silence,
// so this is what notices an outage, and what keeps the lag true while the
// reader does not read.
type watcher struct {
	kafka  *topicClient
	state  *state
	placer *placer
	once   bool

	missing  missingTopic
	topicIDs map[string]kadm.TopicID
	stalled  offsets // the partitions that were short of their ends at the last check
	taken    []int32 // by a source with no group

	length int64     // of all partitions
	grewAt time.Time // when that last changed
}

// run checks until ctx or the stream ends, and calls found after each good check.
func (w *watcher) run(ctx context.Context, found func()) {
	for ; ctx.Err() == nil; w.rest(ctx) {
		err := w.kafka.request(ctx, "reach Kafka", func(ctx context.Context) error {
			err := w.check(ctx)
			w.state.update(func() { w.state.stats.Reachable = err == nil })
			return w.missing.classify(w.kafka.topic, err)
		})
		if err != nil {
			if ctx.Err() == nil {
				w.state.fail(err)
			}
			return
		}
		found()
	}
}

// rest waits for the next check. While records flow it asks for the ends more often, if the
// reader keeps receipts: that one tells others how far it has come, and they are waiting.
func (w *watcher) rest(ctx context.Context) {
	for until := time.Now().Add(watchInterval); time.Now().Before(until) && pause.For(ctx, glanceInterval) == nil; {
		var awaited bool
		w.state.view(func() {
			if length := w.state.progress.length(w.state.partitions); length != w.length {
				w.length, w.grewAt = length, time.Now()
			}
			awaited = w.state.receipts && !w.once && w.state.stats.Reachable
		})
		if awaited && time.Since(w.grewAt) < 2*watchInterval {
			w.glance(ctx)
		}
	}
}

// glance leaves failures, and new partitions, to the next check.
func (w *watcher) glance(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, watchInterval)
	defer cancel()
	asked := time.Now()
	ends, err := w.kafka.list(ctx, w.kafka.admin.ListCommittedOffsets)
	w.state.update(func() {
		if err == nil && len(ends) == w.state.progress.total {
			w.state.progress.observe(topicEnds{asked, ends, time.Now()}, false)
		}
	})
}

func (w *watcher) check(ctx context.Context) error {
	asked := time.Now()
	ends, err := w.kafka.list(ctx, w.kafka.admin.ListCommittedOffsets)
	if err != nil {
		return err
	}
	topics, err := w.kafka.admin.ListTopics(ctx, w.kafka.topics...)
	if err != nil {
		return err
	}
	// In a topic that was deleted and made again, the old offsets may well be in range.
	for name, topic := range topics {
		first := cmp.Or(w.topicIDs[name], topic.ID)
		if w.topicIDs[name] = first; cmp.Or(topic.ID, first) != first {
			return w.kafka.lostTopic(name, "topic "+name+" has a new id")
		}
	}
	w.state.update(func() {
		w.state.partitions = ends
		if w.state.progress.observe(topicEnds{asked, ends, time.Now()}, w.once) {
			w.state.lease.retire()                // The claim's Total has changed.
			w.kafka.client.ForceMetadataRefresh() // It does not block.
		}
	})
	if w.kafka.group == "" {
		err = w.takePartitions(ctx, ends)
	} else if w.once {
		err = w.checkOthers(ctx)
	}
	if err != nil {
		return err
	}
	return w.skipEmptyOffsets(ctx, topics)
}

// takePartitions has a source with no group read those that it does not yet.
func (w *watcher) takePartitions(ctx context.Context, ends offsets) error {
	var ids []int32
	w.state.view(func() {
		ids = slices.DeleteFunc(slices.Collect(maps.Keys(ends)), func(id int32) bool { return w.state.progress.owned[id] != nil })
	})
	if len(ids) == 0 {
		return nil
	}
	added, err := w.placer.place(ctx, ids)
	if err != nil {
		return err
	}
	w.placer.startup = StartEarliest() // A partition that is added later is read whole.
	w.state.update(func() { w.state.lease.join("the only reader") })
	w.taken = slices.AppendSeq(w.taken, maps.Keys(added))
	w.kafka.client.AddConsumePartitions(byTopic(w.kafka.topics, added))
	return nil
}

// dropPartitions comes before the client is closed. franz-go takes an added partition up
// when its metadata comes, even during Close, and would then start to fetch again.
func (w *watcher) dropPartitions() {
	taken := map[string][]int32{}
	for _, id := range w.taken {
		topic, partition := w.kafka.topics.split(id)
		taken[topic] = append(taken[topic], partition)
	}
	w.kafka.client.RemoveConsumePartitions(taken)
}

// checkOthers finds how far the other members are, which Once waits for.
func (w *watcher) checkOthers(ctx context.Context) error {
	done, err := w.kafka.list(ctx, w.kafka.admin.ListStartOffsets)
	if err != nil {
		return err
	}
	stored, err := w.kafka.groupOffsets(ctx)
	if err == nil {
		for id, c := range stored {
			done[id] = c.Offset
		}
		w.state.update(func() { w.state.progress.elsewhere = done })
	}
	return err
}

// skipEmptyOffsets moves on the partitions that have stood still short of their
// end. What is left of them may be aborted or compacted away, and franz-go passes
// over that without a word.
func (w *watcher) skipEmptyOffsets(ctx context.Context, topics kadm.TopicDetails) error {
	before := w.stalled
	w.state.view(func() { w.stalled = w.state.progress.starved() })
	for id, from := range w.stalled {
		if last, ok := before[id]; !ok || last != from {
			continue
		}
		to, err := w.kafka.nextRecord(ctx, topics, id, from)
		if err != nil {
			return err
		}
		w.state.update(func() { w.state.progress.skip(id, from, to) })
	}
	return nil
}
