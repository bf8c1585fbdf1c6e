package kafkacdc

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// offsets has an offset for each partition.
type offsets map[int32]int64

// topicClient makes a source's requests about its topic and its group.
type topicClient struct {
	endpoint
	group  string
	client *client
	admin  *kadm.Client
}

// list calls one of kadm's List methods.
func (t *topicClient) list(ctx context.Context, ask func(context.Context, ...string) (kadm.ListedOffsets, error)) (offsets, error) {
	list, err := ask(ctx, t.topic)
	found := offsets{}
	for id, o := range list[t.topic] {
		found[id], err = o.Offset, cmp.Or(err, o.Err)
	}
	if err == nil && len(found) == 0 {
		err = kerr.UnknownTopicOrPartition
	}
	return found, err
}

func (t *topicClient) groupOffsets(ctx context.Context) (offsets, error) {
	stored, err := t.admin.FetchOffsets(ctx, t.group)
	found := offsets{}
	for id, o := range stored[t.topic] {
		if err = cmp.Or(err, o.Err); o.At >= 0 {
			found[id] = o.At
		}
	}
	return found, err
}

func (t *topicClient) commit(ctx context.Context, to map[int32]kgo.EpochOffset) (failure error) {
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
	t.client.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{t.topic: to}, done)
	return failure
}

// nextRecord returns an offset such that none from the given one up to it holds a record.
func (t *topicClient) nextRecord(ctx context.Context, topic kadm.TopicDetail, id int32, from int64) (int64, error) {
	where, ok := topic.Partitions[id]
	if !ok || where.Leader < 0 {
		return 0, kerr.LeaderNotAvailable
	}
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = id, from, 64<<10
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel = 1 // read committed
	request.Topics = []kmsg.FetchRequestTopic{{Topic: t.topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	response, err := request.RequestWith(ctx, t.client.Broker(int(where.Leader)))
	if err != nil || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return from, err
	}
	options := kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: kgo.ReadCommitted(), Topic: t.topic, Partition: id}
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

// lostRecords returns the error for records that are due and that Kafka no longer has.
func (t *topicClient) lostRecords(cause string) error {
	remedy := "start again"
	if t.group != "" {
		remedy = "reset the offsets of group " + t.group + " (kafka-consumer-groups.sh --reset-offsets) or use a new group"
	}
	return lossError(fmt.Sprintf("an offset in %s is out of range, as records were deleted unread or the topic was made anew (%s): "+
		"%s, then bootstrap the tables to make up for what is lost", t.topic, cause, remedy))
}

// lossError matches kerr.OffsetOutOfRange, which is never retried.
type lossError string

func (e lossError) Error() string { return string(e) }
func (lossError) Unwrap() error   { return kerr.OffsetOutOfRange }
