package dimjob

import (
	"context"
	"maps"

	"github.com/dimflow/dimflow/cdc"
)

// FactSink takes the messages of fact rules: a kafkacdc.Facts. One goroutine calls it,
// and it rides out outages by itself. After any error but [cdc.Rejects] it holds nothing.
type FactSink interface {
	// Add accepts a message, and keeps no reference to the bytes. A topic's messages
	// that have the same row stay in order. It returns [cdc.Rejects] for one that it can never take.
	Add(ctx context.Context, topic string, row, message []byte) error

	// Flush returns once all that was added is durable.
	Flush(ctx context.Context) error

	// Discard drops what is not flushed, and returns once nothing is being written.
	Discard()
}

// splitter is the sink of a job that has facts. It sends each batch's facts, and
// gives the rest to the dimensions' keeper.
type splitter struct {
	facts FactSink
	rest  batchSink
	stats *counters

	unflushed map[string]int64 // by topic
}

// write routes the facts first, as the writer fills partial images with MySQL's values of today.
func (s *splitter) write(ctx context.Context, batch cdc.Batch) error {
	set := batch.State.(version).Value
	var rejects cdc.Rejects
	err := rejects.Collect(set.RouteFacts(batch.Changes, func(topic string, row, message []byte) error {
		err := s.facts.Add(ctx, topic, row, message)
		if err == nil {
			s.unflushed[topic]++
		}
		return err
	}))
	if err == nil {
		err = rejects.Collect(s.rest.write(ctx, batch))
	}
	if err != nil {
		return err
	}
	return rejects.Err()
}

// Flush takes the dimensions first, so that on a quiet stream a fact's reader finds the rows that came before it.
func (s *splitter) Flush(ctx context.Context) error {
	var rejects cdc.Rejects
	err := rejects.Collect(s.rest.Flush(ctx))
	if err == nil {
		err = s.facts.Flush(ctx)
	}
	if err != nil {
		s.Discard()
		return err
	}
	if len(s.unflushed) > 0 {
		s.stats.sent(s.unflushed)
		clear(s.unflushed)
	}
	return rejects.Err()
}

// Discard drops what is not flushed.
func (s *splitter) Discard() {
	s.facts.Discard()
	s.rest.Discard()
	clear(s.unflushed)
}

// sent adds to the counts of facts, by topic.
func (c *counters) sent(more map[string]int64) {
	c.update(func(s *Stats) {
		total := maps.Clone(more)
		for topic, count := range s.Facts {
			total[topic] += count
		}
		s.Facts = total
	})
}

// reportLostFacts is for a gap in the stream, which healing makes up for only in the dimensions.
func (j *Job) reportLostFacts(cause string) {
	if j.config.Facts != nil {
		j.config.Logger.Error("the stream has lost changes, and their facts cannot be sent", "cause", cause)
		j.stats.update(func(s *Stats) { s.FactGaps++ })
	}
}
