package kafkacdc

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/cdc"
)

// A sink sends, and waits, when it has buffered this much.
const (
	bufferBytes   = 4 << 20
	bufferRecords = 16 << 10
)

// SinkConfig configures a [Sink]. Brokers, Topic and Encoder are required.
type SinkConfig struct {
	// Brokers are the host:port of one or more brokers.
	Brokers []string

	// Topic is the topic to write. If it is missing, the broker creates it or,
	// if that is switched off, the first write fails.
	Topic string

	// Encoder makes each record's value and, if it is a [cdc.KeyEncoder], its key.
	Encoder cdc.Encoder

	// PartitionBy says which changes stay in order. The default is [ByKey].
	PartitionBy Partitioning

	// Tombstones follows each delete, and each change of key, with a record of the old
	// key and no value, as Debezium does, so that a compacted topic forgets the row.
	// It needs a [cdc.KeyEncoder].
	Tombstones bool

	// Options are passed to franz-go. Its default compression is Snappy.
	Options []kgo.Opt

	// Retry is how to ride out an outage. The default is to retry for ever.
	Retry cdc.RetryPolicy

	// Logger is told of outages. Nil is silent.
	Logger *slog.Logger
}

// SinkStats is a snapshot of a [Sink].
type SinkStats struct {
	Records int64 // that Kafka has acknowledged
	Bytes   int64 // of their keys and values, before compression
	Rejects int64
}

// Sink is a [cdc.Sink] that writes a record for each change. It buffers up to
// 4 MiB, and counts a record as durable once all in-sync replicas have it.
//
// Under [ByKey], an update of the primary key goes as a delete under the old
// key and an insert under the new, so that each key's history stays in order.
// If the images are partial, that would lose the columns that they leave out,
// and the update is rejected. So is a record larger than the topic takes.
type Sink struct {
	producer    producer
	encoder     cdc.Encoder
	keys        cdc.KeyEncoder // or nil
	partitionBy Partitioning
	tombstones  bool

	text     []byte // that the messages point into
	messages []message
	subject  []byte

	records, bytes, rejects atomic.Int64
}

var errPartialMove = errors.New("an update of the primary key with a partial row image cannot be kept in order by key: " +
	"partition by table, or set binlog_row_image=FULL")

// NewSink returns a sink. Close it when it is done with.
func NewSink(config SinkConfig) (*Sink, error) {
	switch {
	case config.Encoder == nil:
		return nil, errors.New("kafkacdc: SinkConfig.Encoder is required")
	case config.PartitionBy > ByDatabase:
		return nil, errors.New("kafkacdc: SinkConfig.PartitionBy must be ByKey, ByTable or ByDatabase")
	}
	s := &Sink{encoder: config.Encoder, partitionBy: config.PartitionBy, tombstones: config.Tombstones}
	if s.keys, _ = config.Encoder.(cdc.KeyEncoder); s.keys == nil && s.tombstones {
		return nil, errors.New("kafkacdc: SinkConfig.Tombstones needs an Encoder that makes record keys, such as Debezium's or Maxwell's")
	}
	s.producer.endpoint = endpoint{config.Brokers, config.Topic, config.Options, config.Retry, config.Logger}
	if err := s.producer.init("SinkConfig"); err != nil {
		return nil, err
	}
	return s, nil
}

// Write implements [cdc.Sink].
func (s *Sink) Write(ctx context.Context, changes []cdc.Change) error {
	room, err := s.producer.room(ctx, s.producer.topic)
	if err != nil {
		s.Discard()
		return err
	}
	if s.text == nil {
		// Were it to grow by steps, the messages would keep each outgrown array alive.
		s.text = make([]byte, 0, bufferBytes+bufferBytes/16)
	}
	var rejects cdc.Rejects
	for i := range changes {
		if err := s.add(&changes[i], room); err != nil {
			rejects = append(rejects, changes[i].Reject(err))
		}
		if len(s.text) >= bufferBytes || len(s.messages) >= bufferRecords {
			if err := s.Flush(ctx); err != nil {
				return err
			}
		}
	}
	s.rejects.Add(int64(len(rejects)))
	return rejects.Err()
}

// add buffers all of a change's records, or none.
func (s *Sink) add(c *cdc.Change, room int) (err error) {
	text, count := len(s.text), len(s.messages)
	undo := func() { s.text, s.messages = s.text[:text], s.messages[:count] }
	if !s.changesKey(c) {
		err = s.encode(c, room)
	} else if s.partitionBy == ByKey {
		err = s.encodeSplit(c, room)
	} else if err = s.encode(c, room); bytes.IndexByte(s.text[text:], '\n') >= 0 {
		undo() // A format may itself make two lines of a key change, and a record holds one.
		err = s.encodeSplit(c, room)
	} else if err == nil && s.tombstones && len(s.messages) > count {
		err = s.forgetOldKey(c, s.messages[count].hash)
	}
	if err != nil {
		undo()
	}
	return err
}

func (s *Sink) encodeSplit(c *cdc.Change, room int) error {
	removal, addition := split(c)
	if s.partitionBy == ByKey && addition.After.IsPartial() {
		return errPartialMove
	}
	if err := s.encode(&removal, room); err != nil {
		return err
	}
	return s.encode(&addition, room)
}

// forgetOldKey adds the tombstone for a key change that went as one record.
func (s *Sink) forgetOldKey(c *cdc.Change, hash int32) error {
	removal, _ := split(c)
	text, err := s.keys.AppendKey(s.text, &removal)
	if err == nil && len(text) > len(s.text) {
		s.text, s.messages = text, append(s.messages, message{topic: s.producer.topic, key: slices.Clip(text[len(s.text):]), hash: hash})
	}
	return err
}

// changesKey reports whether an update gives its row another key. If the table has
// none of its own, that is the encoder's.
func (s *Sink) changesKey(c *cdc.Change) bool {
	if len(c.Table.Key) > 0 || s.keys == nil || c.Op != cdc.OpUpdate || c.Before.IsZero() {
		return c.Changes(c.Table.Key)
	}
	keys, err := s.keys.AppendKey(s.subject[:0], c)
	n := len(keys)
	if err != nil || n == 0 {
		return false // An error comes again when it is encoded.
	}
	removal, _ := split(c)
	keys, err = s.keys.AppendKey(keys, &removal)
	s.subject = keys
	return err == nil && !bytes.Equal(keys[:n], keys[n:])
}

func (s *Sink) encode(c *cdc.Change, room int) error {
	start := len(s.text)
	text, err := s.encoder.Append(s.text, c)
	if err != nil || len(text) == start {
		return err
	}
	middle := len(text)
	if s.keys != nil {
		if text, err = s.keys.AppendKey(text, c); err != nil {
			return err
		}
	}
	s.text = text
	if size := len(text) - start; size > room {
		return tooLarge(size, s.producer.topic, room)
	}
	m := message{topic: s.producer.topic, value: slices.Clip(text[start:middle])}
	if len(text) > middle {
		m.key = slices.Clip(text[middle:])
	}
	s.subject = s.partitionBy.appendSubject(s.subject[:0], c, m.key)
	m.hash = s.producer.hash(s.subject)
	s.messages = append(s.messages, m)
	if s.tombstones && c.Op == cdc.OpDelete && m.key != nil {
		s.messages = append(s.messages, message{topic: s.producer.topic, key: m.key, hash: m.hash})
	}
	return nil
}

// Flush implements [cdc.Sink].
func (s *Sink) Flush(ctx context.Context) error {
	text, messages := s.text, s.messages
	s.text, s.messages = nil, nil
	if err := ctx.Err(); err != nil {
		return err
	}
	if len(messages) > 0 {
		if err := s.producer.send(ctx, messages); err != nil {
			return err
		}
	}
	s.records.Add(int64(len(messages)))
	size := 0
	for _, m := range messages {
		size += len(m.key) + len(m.value)
	}
	s.bytes.Add(int64(size))
	if cap(text) <= 2*bufferBytes {
		clear(messages)
		s.text, s.messages = text[:0], messages[:0]
	}
	return nil
}

// Discard drops what is not flushed.
func (s *Sink) Discard() { s.text, s.messages = nil, nil }

// Stats returns the counts so far. It is safe to call from any goroutine.
func (s *Sink) Stats() SinkStats {
	return SinkStats{Records: s.records.Load(), Bytes: s.bytes.Load(), Rejects: s.rejects.Load()}
}

// Close drops what is not flushed, and closes the connections.
func (s *Sink) Close() error {
	s.Discard()
	s.producer.close()
	return nil
}
