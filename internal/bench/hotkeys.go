package main

import "context"

const hotKeyCount = 1000

func hotKeys(ctx context.Context, r *rig) ([]side, error) {
	changes := r.scaled(1_000_000)
	change := func(i int) (user, bool) { return newUser(i%hotKeyCount + 1).withStatus(i), true }
	topic, err := r.fillTopic(ctx, "hot", changes, change)
	if err != nil {
		return nil, err
	}
	var last []user
	for i := changes - hotKeyCount; i < changes; i++ {
		u, _ := change(i)
		last = append(last, u)
	}
	return []side{
		r.kafkaToPhoenix("dimsink", r.phoenixURL(), topic, changes, hotKeyCount, last),
		// The partitions need not advance alike, so it may have seen the keys of only one.
		r.flinkDim("flink", topic, r.scaled(30_000), 1, hotKeyCount/(2*partitions)),
	}, r.warmPhoenix(ctx)
}
