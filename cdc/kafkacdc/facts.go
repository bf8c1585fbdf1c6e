package kafkacdc

import (
	"context"
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/cdc"
)

// factBytes is how much a [Facts] buffers before it starts to send, while it takes more.
const factBytes = 1 << 20

// FactsConfig configures [Facts]. Brokers is required.
type FactsConfig struct {
	// Brokers are the host:port of one or more brokers.
	Brokers []string

	// Options are passed to franz-go. Its default compression is Snappy.
	Options []kgo.Opt

	// Source, if the job reads Kafka, is its source. Add then fails for a topic
	// that the source reads, unless that is on another cluster.
	Source *Source

	// Retry is how to ride out an outage. The default is to retry for ever.
	Retry cdc.RetryPolicy

	// Logger is told of outages. Nil is silent.
	Logger *slog.Logger
}

// Facts writes the DIM job's facts to any topics, as records with no key. It is a
// dimjob.FactSink, and one goroutine calls its methods. If a topic is missing, the
// broker creates it or, if that is switched off, Add fails after 10 s.
type Facts struct {
	producer producer       // is the sender's while there is one
	rooms    map[string]int // by topic
	feedback feedbackGuard

	filling, spare parcel
	sent           chan error // nil unless the spare parcel is being sent
	abort          context.CancelFunc
}

// parcel is messages, and the text that they point into.
type parcel struct {
	text     []byte
	messages []message
}

// NewFacts returns a writer of facts. Close it when it is done with.
func NewFacts(config FactsConfig) (*Facts, error) {
	f := &Facts{rooms: map[string]int{}, feedback: newFeedbackGuard(config.Source)}
	f.producer.endpoint = endpoint{config.Brokers, "", config.Options, config.Retry, config.Logger}
	if err := f.producer.initBrokers("FactsConfig"); err != nil {
		return nil, err
	}
	if err := f.producer.makeClient(); err != nil {
		return nil, err
	}
	return f, nil
}

// Add buffers a copy of a message, for the partition that the Java client's hash of row
// picks. It returns [cdc.Rejects] if the message is larger than the topic takes. The
// sending may go on under ctx until Flush or Discard.
func (f *Facts) Add(ctx context.Context, topic string, row, value []byte) (err error) {
	room, known := f.rooms[topic]
	if !known {
		if room, err = f.findRoom(ctx, topic); err != nil {
			f.Discard()
			return err
		}
	}
	if len(value) > room {
		return cdc.Rejects{{Err: tooLarge(len(value), topic, room)}}
	}
	p := &f.filling
	if p.text == nil {
		p.text = make([]byte, 0, factBytes+factBytes/16)
	}
	p.text = append(p.text, value...)
	p.messages = append(p.messages, message{topic: topic, value: slices.Clip(p.text[len(p.text)-len(value):]), hash: f.producer.hash(row)})
	if len(p.text) < factBytes && len(p.messages) < bufferRecords {
		return nil
	}
	return f.dispatch(ctx)
}

func (f *Facts) findRoom(ctx context.Context, topic string) (room int, err error) {
	if err = f.wait(); err != nil {
		return 0, err
	}
	if err = f.feedback.check(ctx, &f.producer.endpoint, topic); err != nil {
		return 0, err
	}
	if room, err = f.producer.room(ctx, topic); err == nil {
		f.rooms[topic] = room
	}
	return room, err
}

// dispatch starts to send what is buffered. One parcel at a time is under way, so a retry keeps the order.
func (f *Facts) dispatch(ctx context.Context) error {
	if err := f.wait(); err != nil || len(f.filling.messages) == 0 {
		return err
	}
	full, sent := f.filling, make(chan error, 1)
	f.filling, f.spare, f.sent = parcel{f.spare.text[:0], f.spare.messages[:0]}, full, sent
	ctx, f.abort = context.WithCancel(ctx)
	go func() { sent <- f.producer.send(ctx, full.messages) }()
	return nil
}

// wait returns once nothing is being sent. After an error nothing is buffered either.
func (f *Facts) wait() error {
	if f.sent == nil {
		return nil
	}
	err := <-f.sent
	f.abort()
	if f.sent = nil; err != nil {
		f.filling, f.spare = parcel{}, parcel{} // franz-go may still read their bytes.
	}
	return err
}

// Flush returns once all in-sync replicas have every message.
func (f *Facts) Flush(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		f.Discard()
		return err
	}
	if err := f.dispatch(ctx); err != nil {
		return err
	}
	return f.wait()
}

// Discard drops what is not flushed, and returns once nothing is being sent.
func (f *Facts) Discard() {
	if f.sent != nil {
		f.abort()
		_ = f.wait() // The messages will come again.
	}
	f.filling = parcel{}
}

// Close drops what is not flushed, and closes the connections.
func (f *Facts) Close() error {
	f.Discard()
	clear(f.rooms)
	f.producer.close()
	return nil
}
