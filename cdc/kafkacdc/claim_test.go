package kafkacdc_test

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
)

func TestClaim(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"receipts":                          receipts,
		"added partitions":                  addedPartitions,
		"an idle lease ends first":          idleLeaseEndsFirst,
		"a member with no partitions":       memberWithNoPartitions,
		"a start waits for the reader":      startWaitsForTheReader,
		"current with once":                 currentWithOnce,
		"a record in pieces is handed over": recordInPiecesIsHandedOver,
		"a gap at the start":                gapAtTheStart,
		"a gap while reading":               func(t *testing.T) { gapWhileReading(t) },
		"a gap with no group":               func(t *testing.T) { gapWhileReading(t, noGroup) },
		"a new topic":                       func(t *testing.T) { gapOfANewTopic(t) },
		"a new topic with no group":         func(t *testing.T) { gapOfANewTopic(t, noGroup) },
	})
}

func (k *topic) position(partition int32, offset int64) cdc.Position {
	return cdc.Position{Medium: cdc.InTopic, Name: k.name, Partition: partition, Offset: offset}
}

// until reads and commits up to the first batch that is wanted, which it does not commit.
func until(t *testing.T, source cdc.Source, wanted func(cdc.Batch) bool) cdc.Batch {
	t.Helper()
	for ctx := deadline(t); ; {
		batch, err := source.Next(ctx)
		if err == nil {
			if require.NotNil(t, batch.Claim); wanted(batch) {
				return batch
			}
			err = source.Commit(ctx)
		}
		if !errors.Is(err, cdc.ErrRevoked) {
			require.NoError(t, err)
		}
	}
}

func parts(n int) func(cdc.Batch) bool {
	return func(b cdc.Batch) bool { return len(b.Claim.Parts) == n }
}

func selecting(source *kafkacdc.Source, selection cdc.Selection) *kafkacdc.Source {
	source.Select(selection)
	return source
}

func receipts(t *testing.T) {
	k := newTopic(t, 2)
	k.sendIDs(0, 1, 2, 3)
	foreign := kadm.Offsets{k.name: {0: {Topic: k.name, At: 1, LeaderEpoch: -1, Metadata: "another's 学科"}}}
	require.NoError(t, k.admin.CommitAllOffsets(deadline(t), k.name, foreign))
	receipt := "first"
	selection := cdc.Selection{Receipt: func(part int32) string { return receipt + string('0'+part) }}
	source := selecting(k.source(), selection)
	first := read(t, source, 2)
	require.Equal(t, &cdc.Claim{Job: "kafka:" + k.name + "/" + k.name, Total: 2, Topics: []string{k.name}, Parts: []cdc.Part{
		{Start: k.position(0, 1), Resumed: true, Receipt: "another's 学科"}, {Index: 1, Start: k.position(1, 0)},
	}}, first.Claim)
	require.Equal(t, []cdc.Position{k.position(0, 3)}, first.Reached)
	require.NoError(t, source.Commit(deadline(t)))

	now := time.Now()
	idle := until(t, source, func(b cdc.Batch) bool { return b.CurrentAt.After(now) })
	require.Same(t, first.Claim, idle.Claim)
	require.Same(t, first.Lease, idle.Lease)
	require.Empty(t, idle.Reached)
	receipt = "second"
	require.NoError(t, source.Commit(deadline(t)))
	require.NoError(t, source.Close())
	require.Error(t, first.Lease.Err())

	require.Equal(t, []cdc.Part{
		{Start: k.position(0, 3), Resumed: true, Receipt: "second0"}, {Index: 1, Start: k.position(1, 0), Resumed: true, Receipt: "second1"},
	}, until(t, k.source(), parts(2)).Claim.Parts)
}

func addedPartitions(t *testing.T) {
	k := newTopic(t, 1)
	k.sendIDs(0, 1)
	source, alone := k.source(), k.source(noGroup)
	first := read(t, source, 1)
	require.Empty(t, read(t, alone, 1).Claim.Job)
	require.NoError(t, errors.Join(source.Commit(deadline(t)), alone.Commit(deadline(t))))
	_, err := k.admin.CreatePartitions(deadline(t), 1, k.name)
	require.NoError(t, err)
	for _, source := range []cdc.Source{source, alone} {
		claim := until(t, source, parts(2)).Claim
		require.Equal(t, 2, claim.Total)
		require.Equal(t, k.position(0, 1), claim.Parts[0].Start)
	}
	require.Error(t, first.Lease.Err())
	require.Zero(t, source.Stats().Revocations)
}

func idleLeaseEndsFirst(t *testing.T) {
	k := newTopic(t, 2)
	first := k.source(options(kgo.RebalanceTimeout(time.Hour)))
	both := until(t, first, parts(2))
	require.NoError(t, first.Commit(deadline(t)))
	require.NoError(t, both.Lease.Err())
	taken := until(t, k.source(), parts(1))
	require.Error(t, both.Lease.Err())
	kept := until(t, first, parts(1))
	require.NoError(t, kept.Lease.Err())
	require.NotEqual(t, taken.Claim.Parts[0].Index, kept.Claim.Parts[0].Index)
}

func memberWithNoPartitions(t *testing.T) {
	k := newTopic(t, 1)
	first := k.source()
	owner := until(t, first, parts(1))
	second := k.source()
	empty := until(t, second, parts(0))
	require.Equal(t, 1, empty.Claim.Total)
	again := until(t, second, parts(0))
	require.Same(t, empty.Claim, again.Claim)
	require.Zero(t, again.CurrentAt)
	require.Same(t, owner.Claim, until(t, first, parts(1)).Claim, "a rebalance that moves nothing changes nothing")
}

func startWaitsForTheReader(t *testing.T) {
	for _, start := range []kafkacdc.Startup{kafkacdc.StartLatest(), kafkacdc.StartAtTime(time.Now().Add(time.Hour))} {
		k := newTopic(t, 1)
		k.sendIDs(0, 1, 2)
		source := selecting(k.source(startup(start)), cdc.Selection{Receipt: func(int32) string { return "" }})
		require.Equal(t, []cdc.Part{{Start: k.position(0, 2)}}, until(t, source, parts(1)).Claim.Parts)
		require.Empty(t, k.committed())
		require.NoError(t, source.Commit(deadline(t)))
		require.Equal(t, map[int32]int64{0: 2}, k.committed())
	}
}

func currentWithOnce(t *testing.T) {
	k := newTopic(t, 1)
	source := k.source(once)
	require.NotZero(t, until(t, source, parts(1)).CurrentAt, "even an empty topic gives a batch")
	now := time.Now()
	eventually(t, "CurrentAt moves on after the end", func() bool {
		batch, err := source.Next(t.Context())
		return (err == nil || errors.Is(err, io.EOF)) && batch.CurrentAt.After(now)
	})
}

// twice reads each record as two updates.
type twice struct{ cdc.Decoder }

func (d twice) Decode(dst []cdc.Change, message []byte, tables cdc.TableFilter) ([]cdc.Change, error) {
	one, err := d.Decoder.Decode(nil, message, tables)
	for _, c := range one {
		c.Op, c.Before = cdc.OpUpdate, c.After
		dst = append(dst, c, c)
	}
	return dst, err
}

// The rest of a record must not pass for another partition's record, which would be lost.
func recordInPiecesIsHandedOver(t *testing.T) {
	k := newTopic(t, 2)
	eager := options(kgo.Balancers(kgo.RangeBalancer()))
	first := k.source(eager, func(c *kafkacdc.SourceConfig) { c.Decoder = twice{c.Decoder} })
	first.Select(cdc.Selection{Alone: func(*cdc.Change) bool { return true }})
	k.sendIDs(1, 1)
	require.Equal(t, []int{1}, ids(read(t, first, 1).Changes))
	require.NoError(t, first.Commit(deadline(t)))

	second := k.source(eager)
	until(t, second, parts(1))
	require.NoError(t, second.Close())
	// A rebalance between two pieces would rightly bring the first piece again.
	eventually(t, "the first has both partitions back", func() bool { return first.Stats().Partitions == 2 })
	var found []int
	k.sendIDs(0, 2)
	until(t, first, func(b cdc.Batch) bool {
		found = append(found, ids(b.Changes)...)
		return first.Stats().Records == 2
	})
	require.ElementsMatch(t, []int{1, 1, 2, 2}, found, "the record comes again whole")
}

func gapAtTheStart(t *testing.T) {
	k := newTopic(t, 1)
	k.sendIDs(0, 1)
	k.drain()
	k.sendIDs(0, 2, 3)
	k.deleteBefore(3)
	want := []cdc.Part{{Start: k.position(0, 3), Gap: "in partition 0 the group is at offset 1, and the log runs from 3 to 3"}}
	for _, commit := range []bool{false, true} { // It is told again until it commits.
		source := selecting(k.source(startup(kafkacdc.StartLatest())), cdc.Selection{Heals: true})
		require.Equal(t, want, until(t, source, parts(1)).Claim.Parts)
		if commit {
			require.NoError(t, source.Commit(deadline(t)))
		}
		require.NoError(t, source.Close())
	}
	k.sendIDs(0, 4)
	require.Equal(t, []int{4}, k.drain())
}

func hasGap(b cdc.Batch) bool { return len(b.Claim.Parts) > 0 && b.Claim.Parts[0].Gap != "" }

func gapWhileReading(t *testing.T, tweaks ...tweak) {
	const total = 60_000
	k := newTopic(t, 2)
	k.sendIDs(1, -1)
	source := selecting(k.source(tweaks...), cdc.Selection{Heals: true})
	read(t, source, 1)
	require.NoError(t, source.Commit(deadline(t)))
	k.sendIDs(0, span(0, total)...)
	k.deleteBefore(total - 1)

	claim := until(t, source, hasGap).Claim
	require.Equal(t, k.position(0, total-1), claim.Parts[0].Start)
	require.Equal(t, cdc.Part{Index: 1, Start: k.position(1, 1), Resumed: true}, claim.Parts[1])
	require.Equal(t, []int{total - 1}, ids(read(t, source, 1).Changes))
	require.NoError(t, source.Commit(deadline(t)))
}

func gapOfANewTopic(t *testing.T, tweaks ...tweak) {
	k := newTopic(t, 1)
	k.sendIDs(0, 1, 2, 3)
	source := selecting(k.source(tweaks...), cdc.Selection{Heals: true})
	read(t, source, 3)
	k.makeAnew()
	k.sendIDs(0, 4, 5, 6, 7)
	if err := source.Commit(deadline(t)); !errors.Is(err, cdc.ErrRevoked) { // It may land on the new topic.
		require.NoError(t, err)
	}

	require.Equal(t, k.position(0, 0), until(t, source, hasGap).Claim.Parts[0].Start)
	require.Equal(t, []int{4, 5, 6, 7}, ids(read(t, source, 4).Changes))
	require.NoError(t, source.Commit(deadline(t)))
}

// slowRequests leaves time for metadata to come while a client closes.
type slowRequests struct{}

func (slowRequests) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	switch kmsg.Key(key) {
	case kmsg.Metadata:
		time.Sleep(50 * time.Millisecond)
	case kmsg.Fetch:
		time.Sleep(400 * time.Millisecond)
	default:
	}
}

// The race detector is the judge: a client that takes the partition up while it closes starts to fetch again.
func TestCloseJustAfterAPartitionIsAdded(t *testing.T) {
	t.Parallel()
	k := newTopic(t, 1)
	k.sendIDs(0, 1)
	source := k.source(noGroup, options(kgo.WithHooks(slowRequests{})))
	read(t, source, 1)
	require.NoError(t, source.Commit(deadline(t)))
	_, err := k.admin.CreatePartitions(deadline(t), 1, k.name)
	require.NoError(t, err)
	until(t, source, parts(2))
	require.NoError(t, source.Close())
}
