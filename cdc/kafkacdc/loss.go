package kafkacdc

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// lossError is for records that are due and that Kafka no longer has. It matches
// kerr.OffsetOutOfRange, which is never retried.
type lossError struct {
	id                  int32
	whole               bool // the topic was made anew, so all its partitions are lost
	topic, group, cause string
}

func (t *topicClient) lostRecords(id int32, cause string) error {
	topic, _ := t.topics.split(id)
	return &lossError{id: id, topic: topic, group: t.group, cause: cause}
}

func (t *topicClient) lostTopic(topic, cause string) error {
	return &lossError{id: t.topics.id(topic, 0), whole: true, topic: topic, group: t.group, cause: cause}
}

func (e *lossError) Error() string {
	remedy := "start again"
	if e.group != "" {
		remedy = "reset the offsets of group " + e.group + " (kafka-consumer-groups.sh --reset-offsets) or use a new group"
	}
	return fmt.Sprintf("an offset in %s is out of range, as records were deleted unread or the topic was made anew (%s): "+
		"%s, then bootstrap the tables to make up for what is lost", e.topic, e.cause, remedy)
}

func (*lossError) Unwrap() error { return kerr.OffsetOutOfRange }

// loss is a gap in one partition that the reader has yet to commit past. It is kept
// from one session to the next, because an offset in a log that was cut short or
// made anew may well be in range again.
type loss struct {
	cause string

	// from and to bound the commits that this source may have made before it knew.
	// Any other is a later owner's, who has dealt with the gap.
	from, to int64
}

// losses returns what an error means for each partition that it is about.
func (e *lossError) losses(p *progress, known offsets) map[int32]loss {
	found := map[int32]loss{}
	for _, id := range slices.AppendSeq(slices.Collect(maps.Keys(known)), maps.Keys(p.owned)) {
		if id != e.id && (!e.whole || id/topicStride != e.id/topicStride) {
			continue
		}
		found[id] = loss{cause: e.cause, from: math.MaxInt64}
		if part := p.owned[id]; part != nil && part.placed {
			found[id] = loss{cause: e.cause, from: part.committed.Offset, to: part.delivered.Offset}
		}
	}
	return found
}
