package main

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const partitions = 4

// newTopic returns a producer to a topic, which it makes if need be, and how many messages that holds.
func (r *rig) newTopic(ctx context.Context, topic string) (_ *kgo.Client, held int, _ error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.kafka), kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0))
	if err != nil {
		return nil, 0, err
	}
	admin := kadm.NewClient(client)
	if _, err := admin.CreateTopic(ctx, partitions, 1, nil, topic); err == nil {
		return client, 0, nil
	}
	ends, err := admin.ListEndOffsets(ctx, topic)
	if err == nil {
		err = ends.Error()
	}
	if err != nil {
		client.Close()
		return nil, 0, err
	}
	ends.Each(func(end kadm.ListedOffset) { held += int(end.Offset) })
	return client, held, nil
}

// fillTopic makes a topic of changes, keyed by id, unless an earlier run has.
func (r *rig) fillTopic(ctx context.Context, name string, changes int, change func(i int) (_ user, update bool)) (string, error) {
	return r.fillTopicWith(ctx, name, changes, func(i int) *kgo.Record {
		u, update := change(i)
		return &kgo.Record{Key: []byte(u.id()), Value: u.message("user_info", update)}
	})
}

func (r *rig) fillTopicWith(ctx context.Context, name string, changes int, record func(i int) *kgo.Record) (string, error) {
	topic := fmt.Sprintf("bench_%s_%d", name, changes)
	client, held, err := r.newTopic(ctx, topic)
	if err != nil {
		return "", err
	}
	defer client.Close()
	if held == changes {
		return topic, nil
	}
	if held > 0 { // An earlier run was interrupted.
		if _, err := kadm.NewClient(client).DeleteTopic(ctx, topic); err != nil {
			return "", err
		}
		return r.fillTopicWith(ctx, name, changes, record)
	}
	log.Printf("loading %s into Kafka", topic)
	produced := kgo.AbortingFirstErrPromise(client)
	for i := range changes {
		client.Produce(ctx, record(i), produced.Promise())
	}
	return topic, produced.Err()
}
