package kafkacdc

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/cdc"
)

func records(partition int32, offsets ...int64) (made []*kgo.Record) {
	for _, offset := range offsets {
		made = append(made, &kgo.Record{Partition: partition, Offset: offset, Value: []byte("x")})
	}
	return made
}

func commitAt(offset int64, receipt string) commit {
	return commit{kgo.EpochOffset{Offset: offset}, receipt}
}

// placed returns the progress of a source that has n partitions, each from offset 0.
func placed(n int32) *progress {
	p := &progress{owned: map[int32]*partition{}}
	for id := range n {
		p.place(id, new(partition), int(n))
	}
	p.claim("", topics{"t"})
	return p
}

func TestProgressCommitsOnlyWhatIsDelivered(t *testing.T) {
	p := placed(2)
	p.enqueue(0, records(0, 0, 1, 2), 3)
	p.enqueue(1, records(1, 0), 1)
	p.enqueue(2, records(2, 0), 1) // It is not this source's.
	p.dequeue(2)
	due := p.uncommitted(nil)
	require.Equal(t, map[int32]commit{0: commitAt(2, "")}, due)
	p.commit(due)
	require.EqualValues(t, 2, p.lag())

	p.drop([]int32{1})
	require.Equal(t, records(0, 2), p.queue)
	p.dequeue(1)
	p.rewind()
	stale := kgo.Fetches{{Topics: []kgo.FetchTopic{{Partitions: []kgo.FetchPartition{{Records: records(0, 3)}}}}}}
	require.Equal(t, map[int32]kgo.EpochOffset{0: {Offset: 2}}, p.accept(topics{"t"}, stale))
	require.Empty(t, p.queue)
	require.Empty(t, p.uncommitted(nil))
	require.Zero(t, p.queueBytes)
}

func TestProgressEndsOnceAtTheFirstEnds(t *testing.T) {
	p := placed(1)
	p.observe(topicEnds{at: second(1), ends: offsets{0: 3, 1: 2}}, true)
	p.observe(topicEnds{at: second(2), ends: offsets{0: 9, 1: 9}}, true)
	p.enqueue(0, records(0, 0, 5), 9)
	p.dequeue(len(p.queue))
	require.EqualValues(t, 3, p.owned[0].delivered.Offset, "past the empty offsets, and no further")
	require.Equal(t, second(1), p.takeCurrent())
	require.False(t, p.finished(), "another member has not")
	p.elsewhere = offsets{1: 2}
	require.True(t, p.finished())
}

func TestProgressCommitsNoPartitionThatTheReaderHasNotSeen(t *testing.T) {
	p := placed(1)
	p.place(1, &partition{committed: commitAt(7, ""), gap: "lost"}, 2)
	require.Equal(t, map[int32]commit{0: commitAt(0, "r")}, p.uncommitted(map[int32]string{0: "r"}))
	require.Equal(t, "lost", p.claim("", topics{"t"}).Parts[1].Gap)
	due := p.uncommitted(nil)
	require.Equal(t, map[int32]commit{1: commitAt(7, "")}, due)
	p.commit(due)
	require.Equal(t, cdc.Part{Index: 1, Start: topics{"t"}.position(1, 7), Resumed: true}, p.claim("", topics{"t"}).Parts[1])
}

// The topic gains a record a second, and the reader stays the same way behind.
func TestCurrentAtKeepsComingBehindABacklog(t *testing.T) {
	for lag, least := range map[int]int{60: 4900, 3 * maxEnds: 450} {
		p, told := placed(1), 0
		for now := 1; now <= 5000; now++ {
			p.observe(topicEnds{at: second(now), ends: offsets{0: int64(now)}}, false)
			if now > lag {
				p.enqueue(0, records(0, int64(now-lag-1)), 0)
				p.dequeue(1)
			}
			if at := p.takeCurrent(); !at.IsZero() {
				require.Equal(t, second(now-lag), at)
				told++
			}
			require.LessOrEqual(t, len(p.ends), maxEnds)
		}
		require.Greater(t, told, least)
	}
}

func TestWhereAPartitionStarts(t *testing.T) {
	cut := loss{cause: "cut short", from: 12, to: 14}
	for name, test := range map[string]struct {
		stored, start int64 // none is -1
		lost          loss
		resumed       bool
		gap           string
	}{
		"no offset":                          {stored: -1, start: 15},
		"at the log's start":                 {stored: 10, start: 10, resumed: true},
		"at its end":                         {stored: 20, start: 20, resumed: true},
		"before it":                          {stored: 9, start: 10, gap: "in partition 0 the group is at offset 9, and the log runs from 10 to 20"},
		"past it":                            {stored: 21, start: 10, gap: "in partition 0 the group is at offset 21, and the log runs from 10 to 20"},
		"a loss, and no offset":              {stored: -1, lost: cut, start: 10, gap: cut.cause},
		"a loss, and our own late commit":    {stored: 14, lost: cut, start: 10, gap: cut.cause},
		"a loss, and a later owner's commit": {stored: 17, lost: cut, start: 17, resumed: true},
	} {
		s := survey{topics: topics{"t"}, stored: map[int32]commit{}, first: offsets{0: 15}, starts: offsets{0: 10}, ends: offsets{0: 20}}
		if test.stored >= 0 {
			s.stored[0] = commitAt(test.stored, "")
		}
		part := s.start(0, test.lost)
		require.Equal(t, []any{test.start, test.resumed, test.gap}, []any{part.committed.Offset, part.resumed, part.gap}, name)
	}
}
