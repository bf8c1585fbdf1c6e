package kafkacdc_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/cdctest"
	"github.com/dimflow/dimflow/cdc/internal/batcher"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
	"github.com/dimflow/dimflow/internal/testenv"
)

func TestSource(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"resumes from its commit":     resumesFromItsCommit,
		"without a group":             withoutAGroup,
		"when records existed":        whenRecordsExisted,
		"idle":                        idle,
		"bounds":                      bounds,
		"selection":                   selection,
		"selection through a wrapper": selectionThroughAWrapper,
		"bad records":                 badRecords,
		"latest":                      latest,
		"at a time":                   atATime,
		"transactions":                transactions,
		"once ignores later records":  onceIgnoresLaterRecords,
		"deleted records":             deletedRecords,
		"deleted while reading":       deletedWhileReading,
		"offset past the end":         offsetPastTheEnd,
		"missing topic":               missingTopic,
	})
}

func whenRecordsExisted(t *testing.T) {
	k := newTopic(t, 1)
	k.sendIDs(0, span(1, 3*batcher.MaxRows)...)
	sent, source := time.Now(), k.source(noGroup)
	next := func() (batch cdc.Batch) {
		for len(batch.Changes) == 0 {
			var err error
			batch, err = source.Next(deadline(t))
			require.NoError(t, err)
		}
		return batch
	}
	first := next()
	require.WithinRange(t, first.ExistedBy, sent, time.Now())
	for n := len(first.Changes); n < len(span(1, 3*batcher.MaxRows)); {
		batch := next()
		require.Equal(t, first.ExistedBy, batch.ExistedBy, "all of a backlog has one time")
		n += len(batch.Changes)
	}
	sent = time.Now()
	k.sendIDs(0, 0)
	require.True(t, next().ExistedBy.After(sent))
}

func resumesFromItsCommit(t *testing.T) {
	k := newTopic(t, 3)
	require.Empty(t, k.drain())
	k.sendIDs(0, 1, 2)
	k.sendIDs(2, 3)
	uncommitted := k.source()
	read(t, uncommitted, 3)
	require.NoError(t, uncommitted.Close())
	require.Empty(t, k.committed())
	require.Error(t, uncommitted.Commit(t.Context()))

	require.ElementsMatch(t, []int{1, 2, 3}, k.drain())
	require.Equal(t, map[int32]int64{0: 2, 2: 1}, k.committed())
	k.sendIDs(0, 4)
	require.Equal(t, []int{4}, k.drain())
	require.Empty(t, k.drain())

	require.NoError(t, k.admin.CommitAllOffsets(deadline(t), k.name, k.at(1)))
	require.Equal(t, []int{2, 4}, k.drain(), "the group is rewound")
}

func withoutAGroup(t *testing.T) {
	k := newTopic(t, 2)
	k.sendIDs(1, 1, 2)
	require.Equal(t, []int{1, 2}, k.drain(noGroup))
	source := k.source(noGroup)
	batch := read(t, source, 2)
	require.Nil(t, batch.Lease)
	require.Equal(t, k.name+" partition 1 offset 1", batch.Changes[1].Position.String())
	require.Equal(t, insert(2), string(batch.Changes[1].Record))

	_, err := k.admin.CreatePartitions(deadline(t), 1, k.name)
	require.NoError(t, err)
	k.awaitPartitions(3)
	k.sendBy(k.newClient(), 2, insert(3))
	require.Equal(t, []int{3}, ids(read(t, source, 1).Changes))
}

func idle(t *testing.T) {
	k := newTopic(t, 2)
	source, began := k.source(), time.Now()
	batch, err := source.Next(deadline(t))
	require.NoError(t, err)
	require.Empty(t, batch.Changes)
	require.WithinRange(t, batch.CurrentAt, began, time.Now())

	for id := range 3 {
		short, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		for err = nil; err == nil; {
			_, err = source.Next(short)
		}
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)

		k.sendIDs(1, id)
		batch := read(t, source, 1)
		require.Equal(t, []int{id}, ids(batch.Changes))
		require.False(t, batch.More)
		require.EqualValues(t, 1, source.Stats().Lag)
		require.NoError(t, source.Commit(deadline(t)))
	}
	require.Equal(t, kafkacdc.SourceStats{Records: 3, Changes: 3, Partitions: 2, Reachable: true}, source.Stats())
	k.sendIDs(0, span(0, 20_000)...)
	eventually(t, "the lag grows while nobody reads", func() bool { return source.Stats().Lag == 20_000 })
}

func bounds(t *testing.T) {
	const small, large = 10_000, 30
	k := newTopic(t, 1)
	k.sendIDs(0, span(0, small)...)
	for id := range large {
		k.send(0, fmt.Sprintf(`{"database":"d","table":"t","type":"insert","data":{"id":%d,"v":"%s"}}`, small+id, strings.Repeat("x", 200_000)))
	}
	source := k.source()
	var found []int
	for ctx := deadline(t); len(found) < small+large; {
		batch, err := source.Next(ctx)
		require.NoError(t, err)
		size := 0
		for _, c := range batch.Changes {
			size += len(c.Record)
		}
		require.LessOrEqual(t, len(batch.Changes), batcher.MaxRows)
		require.Less(t, size, batcher.MaxBytes+201_000)
		found = append(found, ids(batch.Changes)...)
		require.Equal(t, len(found) < small+large, batch.More)
	}
	require.Equal(t, span(0, small+large), found)
	require.NoError(t, source.Commit(deadline(t)))
	require.Equal(t, map[int32]int64{0: small + large}, k.committed())
}

func selection(t *testing.T) {
	k := newTopic(t, 1)
	other := func(id int) string { return strings.Replace(insert(id), `"t"`, `"other"`, 1) }
	move := `{"database":"d","table":"t","type":"update","data":{"id":3},"old":{"id":1}}`
	k.send(0, insert(1), other(2), move, other(4), insert(5))
	source := k.source(once)
	alone := func(*cdc.Change) bool { return true }
	source.Select(cdc.Selection{Alone: alone, Tables: func(_, table string) bool { return table == "t" }})

	expect := func(offset int64, want ...int) {
		batch := read(t, source, 1)
		require.Equal(t, want, ids(batch.Changes))
		require.False(t, batch.More)
		require.NoError(t, source.Commit(deadline(t)))
		require.Equal(t, map[int32]int64{0: offset}, k.committed())
	}
	expect(2, 1)
	expect(3, 3)
	source.Select(cdc.Selection{}) // It holds for what is fetched already.
	expect(5, 4, 5)
	for {
		batch, err := source.Next(deadline(t))
		if require.Empty(t, batch.Changes); err != nil {
			require.Equal(t, io.EOF, err)
			return
		}
	}
}

func selectionThroughAWrapper(t *testing.T) {
	k, sink := newTopic(t, 1), new(cdctest.Sink)
	k.send(0, strings.Replace(insert(1), `"t"`, `"other"`, 1), insert(2))
	ctx := cdc.WithSelection(deadline(t), &cdc.Selection{Tables: func(_, table string) bool { return table == "t" }})
	require.NoError(t, cdc.Run(ctx, struct{ cdc.Source }{k.source(once)}, sink, cdc.RunConfig{}))
	require.Equal(t, []int{2}, ids(sink.Changes()))
}

func badRecords(t *testing.T) {
	k := newTopic(t, 1)
	k.send(0, insert(1), "", `{"oops`, insert(2))
	found, err := k.runOnce()
	require.Equal(t, []int{1, 2}, found)
	var rejects cdc.Rejects
	require.ErrorAs(t, err, &rejects)
	require.Len(t, rejects, 1)
	require.ErrorContains(t, err, k.name+" partition 0 offset 2")
	require.Equal(t, `{"oops`, string(rejects[0].Record))
	require.Empty(t, k.committed())
}

func latest(t *testing.T) {
	k := newTopic(t, 2)
	k.sendIDs(0, 1, 2)
	require.Empty(t, k.drain(noGroup, startup(kafkacdc.StartLatest())))
	var log logs
	require.Empty(t, k.drain(startup(kafkacdc.StartLatest()), log.attach))
	require.True(t, log.has("starts past the topic's first record"))
	require.Equal(t, map[int32]int64{0: 2, 1: 0}, k.committed())

	_, err := k.admin.CreatePartitions(deadline(t), 1, k.name)
	require.NoError(t, err)
	k.awaitPartitions(3)
	k.sendIDs(0, 3)
	k.sendIDs(1, 4)
	k.sendBy(k.newClient(), 2, insert(5))
	require.ElementsMatch(t, []int{3, 4, 5}, k.drain(startup(kafkacdc.StartLatest())))
}

func atATime(t *testing.T) {
	k := newTopic(t, 2)
	noon := time.Now().Add(-time.Hour)
	for id, partition := range []int32{1, 0, 0, 0} {
		record := &kgo.Record{Partition: partition, Value: []byte(insert(id)), Timestamp: noon.Add(time.Duration(id-2) * time.Minute)}
		require.NoError(t, k.client.ProduceSync(deadline(t), record).FirstErr())
	}
	require.Equal(t, []int{2, 3}, k.drain(noGroup, startup(kafkacdc.StartAtTime(noon))))
	require.Equal(t, []int{2, 3}, k.drain(startup(kafkacdc.StartAtTime(noon))))
	require.Equal(t, map[int32]int64{0: 3, 1: 1}, k.committed())
	require.Empty(t, k.drain(startup(kafkacdc.StartAtTime(noon.Add(-time.Hour)))), "the group's offsets come first")
}

func transactions(t *testing.T) {
	k := newTopic(t, 1)
	begin := func(id int) (end func(kgo.TransactionEndTry)) {
		client := k.newClient(kgo.TransactionalID(testenv.Name("tx")), kgo.TransactionTimeout(5*time.Minute))
		require.NoError(t, client.BeginTransaction())
		k.sendBy(client, 0, insert(id))
		return func(how kgo.TransactionEndTry) { require.NoError(t, client.EndTransaction(deadline(t), how)) }
	}
	awaitStable := func(offset int64) {
		eventually(t, "the marker is written", func() bool {
			ends, _ := k.admin.ListCommittedOffsets(t.Context(), k.name)
			return ends[k.name][0].Offset == offset
		})
	}
	begin(1)(kgo.TryAbort)
	begin(2)(kgo.TryCommit)
	awaitStable(4)
	require.Equal(t, []int{2}, k.drain())
	require.Equal(t, map[int32]int64{0: 4}, k.committed(), "past the last marker")

	// The last stable offset follows an aborted record, whose marker lies beyond it.
	abort, commit := begin(3), begin(4)
	abort(kgo.TryAbort)
	k.sendIDs(0, 5)
	awaitStable(5)
	require.Empty(t, k.drain())
	require.Equal(t, map[int32]int64{0: 5}, k.committed())

	commit(kgo.TryCommit)
	awaitStable(9)
	require.Equal(t, []int{4, 5}, k.drain())
}

func onceIgnoresLaterRecords(t *testing.T) {
	k := newTopic(t, 2)
	k.sendIDs(0, span(0, 10_000)...)
	source := k.source(once)
	found := ids(read(t, source, 1).Changes)
	k.sendIDs(0, -1)
	k.sendIDs(1, -2)
	require.NoError(t, cdc.Run(deadline(t), source, cdc.SinkFunc(func(_ context.Context, changes []cdc.Change) error {
		found = append(found, ids(changes)...)
		return nil
	}), cdc.RunConfig{}))
	require.Equal(t, span(0, 10_000), found)
	require.NoError(t, source.Close())
	require.ElementsMatch(t, []int{-1, -2}, k.drain())
}

func (k *topic) at(offset int64) (offsets kadm.Offsets) {
	offsets.AddOffset(k.name, 0, offset, -1)
	return offsets
}

func (k *topic) deleteBefore(offset int64) {
	deleted, err := k.admin.DeleteRecords(deadline(k.t), k.at(offset))
	require.NoError(k.t, err)
	require.NoError(k.t, deleted.Error())
}

func deletedRecords(t *testing.T) {
	k := newTopic(t, 1)
	k.sendIDs(0, 1, 2)
	k.deleteBefore(2)
	require.Empty(t, k.drain(), "a new group takes what there is")
	k.sendIDs(0, 3)
	require.Equal(t, []int{3}, k.drain())

	k.sendIDs(0, 4, 5)
	k.deleteBefore(4)
	found, err := k.runOnce()
	require.Empty(t, found)
	require.ErrorIs(t, err, kerr.OffsetOutOfRange)
	require.ErrorContains(t, err, "the group is at offset 3, and the log runs from 4 to 5")
	require.ErrorContains(t, err, "--reset-offsets")
}

func deletedWhileReading(t *testing.T) {
	const total = 60_000
	k := newTopic(t, 1)
	k.sendIDs(0, span(0, total)...)
	for _, source := range []cdc.Source{k.source(), k.source(noGroup)} {
		read(t, source, 1)
		defer func() {
			err := cdc.Run(deadline(t), source, discard, cdc.RunConfig{})
			require.ErrorIs(t, err, kerr.OffsetOutOfRange)
			require.ErrorContains(t, err, "bootstrap")
		}()
	}
	k.deleteBefore(total - 1)
}

func offsetPastTheEnd(t *testing.T) {
	k := newTopic(t, 1)
	k.sendIDs(0, 1)
	require.NoError(t, k.admin.CommitAllOffsets(deadline(t), k.name, k.at(7)))
	_, err := k.runOnce()
	require.ErrorIs(t, err, kerr.OffsetOutOfRange)
}

func missingTopic(t *testing.T) {
	k := newTopic(t, 1)
	_, err := k.runOnce(func(c *kafkacdc.SourceConfig) { c.Topic += "_typo" })
	require.ErrorContains(t, err, k.name+"_typo does not exist: check its name, or create it")
	require.False(t, cdc.IsRetryable(err))
}
