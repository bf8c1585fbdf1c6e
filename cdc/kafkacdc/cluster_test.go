package kafkacdc_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/cdctest"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
	"github.com/dimflow/dimflow/internal/testenv"
)

// A sink and two members run while two of three brokers are killed in turn. Each
// leads partitions at the time, and the first is also the group's coordinator.
func TestLeadersAreKilled(t *testing.T) {
	testenv.Long(t)
	servers := testenv.Private(t, "KAFKA_PROPERTIES=default.replication.factor=3 min.insync.replicas=2 "+
		"offsets.topic.replication.factor=3 offsets.topic.num.partitions=3")
	t.Cleanup(func() { servers.Kill("kafka2", "kafka3") })
	servers.Start("kafka", "kafka2", "kafka3")
	k, group := newTopicOn(t, servers.URL("kafka").Host, 6), ""
	eventually(t, "a group is found on the second broker", func() bool {
		group = testenv.Name("group")
		found := k.admin.FindGroupCoordinators(t.Context(), group)[group]
		return found.Err == nil && found.NodeID == 2
	})

	var gaps atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var members []*kafkacdc.Source
	var stores []*cdctest.Sink
	done := make(chan error, 3)
	for range 2 {
		source, store := k.source(func(c *kafkacdc.SourceConfig) { c.Group = group }), new(cdctest.Sink)
		source.Select(cdc.Selection{Heals: true})
		members, stores = append(members, source), append(stores, store)
		write := func(ctx context.Context, batch cdc.Batch) error {
			if slices.ContainsFunc(batch.Claim.Parts, func(p cdc.Part) bool { return p.Gap != "" }) {
				gaps.Add(1)
			}
			return store.Write(ctx, batch.Changes)
		}
		go func() { done <- cdc.Run(ctx, source, store, cdc.RunConfig{Write: write}) }()
	}

	var sent atomic.Int64
	var enough atomic.Bool
	sink := k.sink()
	go func() {
		var err error
		for err == nil && !enough.Load() {
			from := int(sent.Load())
			if err = sink.Write(ctx, inserts(from, from+20)); err == nil {
				err = sink.Flush(ctx)
			}
			sent.Add(20)
		}
		done <- err
	}()
	flows := func() {
		target := sent.Load() + 1000
		eventually(t, "both members read", func() bool {
			a, b := members[0].Stats(), members[1].Stats()
			return len(done) > 0 || sent.Load() > target && a.Changes+b.Changes > target && a.Partitions == 3 && b.Partitions == 3
		})
		if len(done) > 0 {
			require.FailNow(t, "it stopped", "%v", <-done)
		}
	}
	for _, victim := range []int32{2, 3} {
		eventually(t, "all replicas are in sync, and the victim leads some", func() bool {
			topics, err := k.admin.ListTopics(t.Context(), k.name)
			leads := false
			for _, p := range topics[k.name].Partitions {
				if leads = leads || p.Leader == victim; len(p.ISR) < 3 {
					return false
				}
			}
			return err == nil && leads
		})
		flows()
		servers.Kill(fmt.Sprint("kafka", victim))
		flows()
		servers.Start(fmt.Sprint("kafka", victim))
	}
	enough.Store(true)
	require.NoError(t, <-done)

	all := span(0, int(sent.Load()))
	eventually(t, "the members have stored every change", func() bool {
		found := slices.Concat(ids(stores[0].Changes()), ids(stores[1].Changes()))
		slices.Sort(found)
		return slices.Equal(all, slices.Compact(found))
	})
	stop()
	require.NoError(t, <-done)
	require.NoError(t, <-done)
	require.Zero(t, gaps.Load())

	last, kept := map[int32]int{}, []int{}
	for _, r := range k.records() {
		changes, err := newDecoder().Decode(nil, r.Value, nil)
		require.NoError(t, err)
		id := ids(changes)[0]
		require.GreaterOrEqual(t, id, last[r.Partition], "a partition is in order")
		last[r.Partition], kept = id, append(kept, id)
	}
	slices.Sort(kept)
	require.Equal(t, all, kept, "the topic has each change once")
}
