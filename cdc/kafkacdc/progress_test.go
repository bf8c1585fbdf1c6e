package kafkacdc

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func records(partition int32, offsets ...int64) (made []*kgo.Record) {
	for _, offset := range offsets {
		made = append(made, &kgo.Record{Partition: partition, Offset: offset, Value: []byte("x")})
	}
	return made
}

// placed returns the progress of a source that has n partitions, each from offset 0.
func placed(n int32) *progress {
	p := &progress{owned: map[int32]*partition{}}
	for id := range n {
		p.place(id, kgo.EpochOffset{}, 0)
	}
	return p
}

func TestProgressCommitsOnlyWhatIsDelivered(t *testing.T) {
	p := placed(2)
	p.enqueue(0, records(0, 0, 1, 2), 3)
	p.enqueue(1, records(1, 0), 1)
	p.enqueue(2, records(2, 0), 1) // It is not this source's.
	p.dequeue(2)
	require.Equal(t, map[int32]kgo.EpochOffset{0: {Offset: 2}}, p.uncommitted())
	p.commit()
	require.EqualValues(t, 2, p.lag())

	p.drop([]int32{1})
	require.Equal(t, records(0, 2), p.queue)
	p.dequeue(1)
	p.rewind()
	stale := kgo.Fetches{{Topics: []kgo.FetchTopic{{Partitions: []kgo.FetchPartition{{Records: records(0, 3)}}}}}}
	require.Equal(t, map[int32]kgo.EpochOffset{0: {Offset: 2}}, p.accept(stale))
	require.Empty(t, p.queue)
	require.Empty(t, p.uncommitted())
	require.Zero(t, p.queueBytes)
}

func TestProgressEndsOnceAtTheFirstEnds(t *testing.T) {
	p := placed(1)
	p.observe(topicEnds{second(1), offsets{0: 3, 1: 2}}, true)
	p.observe(topicEnds{second(2), offsets{0: 9, 1: 9}}, true)
	p.enqueue(0, records(0, 0, 5), 9)
	p.dequeue(len(p.queue))
	require.EqualValues(t, 3, p.owned[0].delivered.Offset, "past the empty offsets, and no further")
	require.Equal(t, second(1), p.takeCurrent())
	require.False(t, p.finished(), "another member has not")
	p.elsewhere = offsets{1: 2}
	require.True(t, p.finished())
}
