package kafkacdc

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// offsets has an offset for each partition.
type offsets map[int32]int64

// commit is what a group keeps for a partition.
type commit struct {
	kgo.EpochOffset
	receipt string // the offset's metadata, whoever wrote it
}

// topicClient makes a source's requests about its topics and its group.
type topicClient struct {
	endpoint
	topics topics
	group  string
	client *client
	admin  *kadm.Client
}

// list calls one of kadm's List methods.
func (t *topicClient) list(ctx context.Context, ask func(context.Context, ...string) (kadm.ListedOffsets, error)) (offsets, error) {
	list, err := ask(ctx, t.topics...)
	found := offsets{}
	for _, topic := range t.topics {
		for partition, o := range list[topic] {
			found[t.topics.id(topic, partition)], err = o.Offset, cmp.Or(err, o.Err)
		}
		if err == nil && len(list[topic]) == 0 || errors.Is(err, kerr.UnknownTopicOrPartition) {
			return nil, unknownTopicError(topic)
		}
	}
	return found, err
}

func (t *topicClient) groupOffsets(ctx context.Context) (map[int32]commit, error) {
	stored, err := t.admin.FetchOffsets(ctx, t.group)
	found := map[int32]commit{}
	for _, topic := range t.topics {
		for partition, o := range stored[topic] {
			if err = cmp.Or(err, o.Err); o.At >= 0 {
				found[t.topics.id(topic, partition)] = commit{kgo.EpochOffset{Epoch: o.LeaderEpoch, Offset: o.At}, o.Metadata}
			}
		}
	}
	return found, err
}

func (t *topicClient) commit(ctx context.Context, commits map[int32]commit) (failure error) {
	to := map[int32]kgo.EpochOffset{}
	for id, c := range commits {
		to[id] = c.EpochOffset
	}
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for _, topic := range request.Topics {
			for i, p := range topic.Partitions {
				topic.Partitions[i].Metadata = new(commits[t.topics.id(topic.Topic, p.Partition)].receipt)
			}
		}
		return nil
	})
	done := func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
		if failure = err; err != nil {
			return
		}
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				failure = cmp.Or(failure, kerr.ErrorForCode(p.ErrorCode))
			}
		}
	}
	t.client.CommitOffsetsSync(ctx, byTopic(t.topics, to), done)
	return failure
}

// nextRecord returns an offset such that none from the given one up to it holds a record.
func (t *topicClient) nextRecord(ctx context.Context, details kadm.TopicDetails, id int32, from int64) (int64, error) {
	name, number := t.topics.split(id)
	where, ok := details[name].Partitions[number]
	if !ok || where.Leader < 0 {
		return 0, kerr.LeaderNotAvailable
	}
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = number, from, 64<<10
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel = 1 // read committed
	request.Topics = []kmsg.FetchRequestTopic{{Topic: name, TopicID: details[name].ID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	response, err := request.RequestWith(ctx, t.client.Broker(int(where.Leader)))
	if err != nil || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return from, err
	}
	options := kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: kgo.ReadCommitted(), Topic: name, Partition: number}
	fetched, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	switch {
	case fetched.Err != nil:
		return from, nil // The ordinary fetch meets it too, and reports it.
	case len(fetched.Records) > 0:
		return fetched.Records[0].Offset, nil
	default:
		return next, nil
	}
}
