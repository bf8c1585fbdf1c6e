package kafkacdc

import (
	"fmt"
	"slices"

	"github.com/dimflow/dimflow/cdc"
)

// topicStride is what each topic before a partition's own adds to its [cdc.Part.Index].
const topicStride = 1 << 20

// maxTopics keeps an index within an int32.
const maxTopics = 2000

// topics are those that a source reads. Within a source a partition is known by
// its id, which is its [cdc.Part.Index], so that only requests have to name topics.
type topics []string

func newTopics(config SourceConfig) (topics, error) {
	all := topics{config.Topic}
	for _, name := range config.MoreTopics {
		switch {
		case !topicName.MatchString(name):
			return nil, fmt.Errorf("kafkacdc: each of SourceConfig.MoreTopics %s", topicNameRule)
		case slices.Contains(all, name):
			return nil, fmt.Errorf("kafkacdc: topic %s is named twice", name)
		case len(all) == maxTopics:
			return nil, fmt.Errorf("kafkacdc: a source reads at most %d topics", maxTopics)
		}
		all = append(all, name)
	}
	return all, nil
}

func (t topics) id(topic string, partition int32) int32 {
	return int32(slices.Index(t, topic))*topicStride + partition
}

func (t topics) ids(partitions map[string][]int32) (ids []int32) {
	for topic, numbers := range partitions {
		for _, partition := range numbers {
			ids = append(ids, t.id(topic, partition))
		}
	}
	return ids
}

func (t topics) split(id int32) (topic string, partition int32) {
	return t[id/topicStride], id % topicStride
}

func (t topics) position(id int32, offset int64) cdc.Position {
	topic, partition := t.split(id)
	return cdc.Position{Medium: cdc.InTopic, Name: topic, Partition: partition, Offset: offset}
}

// describe names a partition for people, with its topic if there are several.
func (t topics) describe(id int32) string {
	topic, partition := t.split(id)
	if len(t) == 1 {
		return fmt.Sprintf("partition %d", partition)
	}
	return fmt.Sprintf("%s partition %d", topic, partition)
}

// byTopic returns values as franz-go takes them.
func byTopic[V any](t topics, values map[int32]V) map[string]map[int32]V {
	grouped := map[string]map[int32]V{}
	for id, value := range values {
		topic, partition := t.split(id)
		if grouped[topic] == nil {
			grouped[topic] = map[int32]V{}
		}
		grouped[topic][partition] = value
	}
	return grouped
}
