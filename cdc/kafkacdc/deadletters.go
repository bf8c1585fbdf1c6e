package kafkacdc

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/internal/deadletter"
)

// DeadLettersConfig configures [DeadLetters]. Brokers and Topic are required.
type DeadLettersConfig struct {
	// Brokers are the host:port of one or more brokers.
	Brokers []string

	// Topic is the topic to write. If it is missing, the broker creates it or,
	// if that is switched off, the first Put fails.
	Topic string

	// Options are passed to franz-go. The default compression is gzip.
	Options []kgo.Opt

	// Retry is how to ride out an outage. The default is to retry for ever.
	Retry cdc.RetryPolicy

	// Logger is told of outages. Nil is silent.
	Logger *slog.Logger
}

// DeadLetters is a [cdc.DeadLetters] in a topic. A record's value is the JSON
// object that package jsonl keeps in a file, and its key is the position. Letters
// from one partition or file stay in order. It is safe for concurrent use.
//
// A letter is larger than its record, so it is compressed to fit. One that
// still does not fit is an error, and is never cut short.
type DeadLetters struct {
	busy     *semaphore.Weighted
	producer producer
}

// NewDeadLetters returns dead letters in a topic. Close them when they are done with.
func NewDeadLetters(config DeadLettersConfig) (*DeadLetters, error) {
	d := &DeadLetters{busy: semaphore.NewWeighted(1), producer: producer{
		endpoint: endpoint{config.Brokers, config.Topic, config.Options, config.Retry, config.Logger},
		defaults: []kgo.Opt{kgo.ProducerBatchCompression(kgo.GzipCompression())},
		squeeze:  true,
	}}
	if err := d.producer.init("DeadLettersConfig"); err != nil {
		return nil, err
	}
	return d, nil
}

// Put returns once all in-sync replicas have the rejects.
func (d *DeadLetters) Put(ctx context.Context, rejects []*cdc.Reject) error {
	if err := d.busy.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.busy.Release(1)
	for len(rejects) > 0 {
		room, err := d.producer.room(ctx, d.producer.topic)
		if err != nil {
			return err
		}
		letters := d.pack(rejects, room)
		err = d.producer.send(ctx, letters)
		if errors.Is(err, kerr.MessageTooLarge) {
			return fmt.Errorf("the letter for %v has %d bytes, and does not fit even compressed: raise the topic's max.message.bytes, or keep the dead letters in a file: %w",
				rejects[0].Position, len(letters[0].value), err)
		} else if err != nil {
			return err
		}
		rejects = rejects[len(letters):]
	}
	return nil
}

// pack returns the letters for as many rejects as are sure to fit in one batch,
// and for at least one.
func (d *DeadLetters) pack(rejects []*cdc.Reject, room int) (letters []message) {
	for _, r := range rejects {
		origin := fmt.Appendf(nil, "%s\x00%d", r.Position.Name, r.Position.Partition)
		m := message{topic: d.producer.topic, key: []byte(r.Position.String()), value: deadletter.Append(nil, r), hash: d.producer.hash(origin)}
		if room -= len(m.key) + len(m.value) + batchOverhead; room < 0 && len(letters) > 0 {
			break
		}
		letters = append(letters, m)
	}
	return letters
}

// Close waits for a Put that is under way, and closes the connections.
func (d *DeadLetters) Close() error {
	_ = d.busy.Acquire(context.Background(), 1) // It cannot fail.
	defer d.busy.Release(1)
	d.producer.close()
	return nil
}
