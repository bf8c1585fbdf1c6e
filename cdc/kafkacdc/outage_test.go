package kafkacdc_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
	"github.com/dimflow/dimflow/internal/testenv"
)

func TestOutage(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"at the start":          outageAtTheStart,
		"during a commit":       outageDuringACommit,
		"past the limit":        outagePastTheLimit,
		"during a flush":        outageDuringAFlush,
		"a flush is given up":   flushIsGivenUp,
		"the broker is killed":  brokerIsKilled,
		"the topic is made new": topicIsMadeNew,
	})
}

func outageAtTheStart(t *testing.T) {
	k := newTopic(t, 1)
	k.sendIDs(0, 1)
	link, log, written := k.newLink(), new(logs), newStore()
	link.SetDown(true)
	source := k.source(options(link.option()), log.attach)
	start(t, source, written)
	eventually(t, "it warns", func() bool { return log.has("cannot reach Kafka; retrying") })
	require.False(t, source.Stats().Reachable)
	link.SetDown(false)
	eventually(t, "it recovers", func() bool { return written.count() == 1 && source.Stats().Reachable })
}

func outageDuringACommit(t *testing.T) {
	k := newTopic(t, 1)
	k.sendIDs(0, 1)
	link, log := k.newLink(), new(logs)
	source := k.source(options(link.option()), log.attach)
	read(t, source, 1)
	link.SetDown(true)

	short, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	require.Error(t, source.Commit(short))

	done := make(chan error, 1)
	go func() { done <- source.Commit(deadline(t)) }()
	eventually(t, "it warns", func() bool { return log.has("cannot commit offsets to Kafka; retrying") && !source.Stats().Reachable })
	link.SetDown(false)
	require.NoError(t, <-done)
	require.Equal(t, map[int32]int64{0: 1}, k.committed())
}

func outagePastTheLimit(t *testing.T) {
	k := newTopic(t, 1)
	link := k.newLink()
	source := k.source(options(link.option()), func(c *kafkacdc.SourceConfig) { c.Retry.Limit = time.Second })
	_, err := source.Next(deadline(t))
	require.NoError(t, err)
	link.SetDown(true)
	require.ErrorContains(t, cdc.Run(deadline(t), source, newStore(), cdc.RunConfig{}), "gave up after 1s")
}

func outageDuringAFlush(t *testing.T) {
	k := newTopic(t, 1)
	link, log := k.newLink(), new(logs)
	sink := k.sink(func(c *kafkacdc.SinkConfig) { c.Options, c.Logger = append(c.Options, link.option()), log.logger() })
	write(t, sink, inserts(0, 10)...)
	link.silent.Store(true)
	require.NoError(t, sink.Write(deadline(t), inserts(10, 20)))
	done := make(chan error, 1)
	go func() { done <- sink.Flush(deadline(t)) }()
	eventually(t, "it warns", func() bool { return log.has("cannot write to Kafka; retrying") })
	require.Empty(t, done)
	link.restore()
	require.NoError(t, <-done)
	require.Equal(t, span(0, 20), k.drain(noGroup))
}

func flushIsGivenUp(t *testing.T) {
	k := newTopic(t, 1)
	link := k.newLink()
	sink := k.sink(func(c *kafkacdc.SinkConfig) { c.Options = append(c.Options, link.option()) })
	write(t, sink, inserts(0, 1)...)
	link.silent.Store(true)
	require.NoError(t, sink.Write(deadline(t), inserts(1, 2)))
	short, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, sink.Flush(short), context.DeadlineExceeded)
	link.restore()
	write(t, sink, inserts(2, 3)...)
	require.Equal(t, []int{0, 2}, k.drain(noGroup), "what was given up is not sent later")
}

// brokerIsKilled has a broker of its own, so it also tries what needs other settings.
func brokerIsKilled(t *testing.T) {
	servers := testenv.Private(t, "KAFKA_PROPERTIES=auto.create.topics.enable=false log.cleaner.backoff.ms=200").Start("kafka")
	broker := servers.URL("kafka").Host
	k, written := newTopicOn(t, broker, 3), newStore()
	source, sink := k.source(), k.sink()
	stop := start(t, source, written)
	write(t, sink, inserts(0, 1000)...)
	eventually(t, "it flows", func() bool { return written.count() == 1000 })
	namesake := newTopic(t, 1)
	_, err := k.admin.CreateTopic(deadline(t), 1, -1, nil, namesake.name)
	require.NoError(t, err)
	require.NoError(t, addFactTo(t, broker, namesake), "a source's topic may have a namesake on another cluster")

	servers.Kill("kafka")
	require.NoError(t, sink.Write(deadline(t), inserts(1000, 2000)))
	done := make(chan error, 1)
	go func() { done <- sink.Flush(t.Context()) }()
	eventually(t, "the source notices", func() bool { return !source.Stats().Reachable })
	servers.Start("kafka")
	require.NoError(t, <-done)
	eventually(t, "it flows again", func() bool {
		stats := source.Stats()
		return written.count() == 2000 && stats.Reachable && stats.Partitions == 3 && stats.Lag == 0
	})
	require.NoError(t, stop())
	require.Len(t, k.drain(noGroup), 2000, "the sink makes no duplicates")

	together(t, map[string]func(*testing.T){
		"compaction": func(t *testing.T) { compaction(t, broker) },
		"a sink's topic is missing": func(t *testing.T) {
			sink := newTopicOn(t, broker, 1).sink(func(c *kafkacdc.SinkConfig) { c.Topic, c.Retry.MaxDelay = "typo", 300*time.Millisecond })
			require.ErrorContains(t, sink.Write(deadline(t), inserts(0, 1)), "topic typo does not exist")
		},
	})
}

func compaction(t *testing.T, broker string) {
	k := newTopicOn(t, broker, 1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0")
	sink := k.sink()
	for _, id := range []int{1, 2, 1, 2, 3} {
		write(t, sink, inserts(id, id+1)...)
		time.Sleep(20 * time.Millisecond)
	}
	eventually(t, "the log is compacted", func() bool { return len(k.drain(noGroup)) == 3 })
	require.Equal(t, []int{1, 2, 3}, k.drain())
	require.Equal(t, map[int32]int64{0: 5}, k.committed())
}

func topicIsMadeNew(t *testing.T) {
	k := newTopic(t, 1)
	k.sendIDs(0, 1, 2, 3)
	source := k.source()
	read(t, source, 3)
	require.NoError(t, source.Commit(deadline(t)))
	k.makeAnew()
	k.sendIDs(0, 4, 5, 6, 7)
	written := newStore()
	err := cdc.Run(deadline(t), source, written, cdc.RunConfig{})
	require.ErrorContains(t, err, "made anew")
	require.Contains(t, []int{0, 4}, written.count(), "it never goes on from the old offset")
}
