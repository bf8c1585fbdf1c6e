package jsonl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/dimflow/dimflow/cdc"
)

const writeSize = 64 << 10

// SinkConfig configures a [Sink].
type SinkConfig struct {
	_ [0]func() // Not comparable, so that a field of any type can be added.

	// Encoder makes each change's line. It is required.
	Encoder cdc.Encoder
}

// SinkStats counts what a [Sink] has passed to its writer.
type SinkStats struct {
	Lines int64
	Bytes int64
}

// Sink is a [cdc.Sink] that writes a line for each change. It buffers, and each
// write to the underlying writer is of whole lines. A context cannot interrupt
// such a write. There is nothing to close: the writer stays the caller's.
type Sink struct {
	w       io.Writer
	encoder cdc.Encoder
	clones  encoders
	settle  func() error // makes what w has taken durable

	buffer    lines
	unsettled bool
	torn      bool // w ends in part of a line

	lines, bytes atomic.Int64
}

// NewSink returns a sink that writes to w. If w is a regular file, Flush syncs
// it. If w has a method "Flush() error", Flush calls that.
func NewSink(w io.Writer, config SinkConfig) (*Sink, error) {
	switch {
	case w == nil:
		return nil, errors.New("jsonl: the writer is nil")
	case config.Encoder == nil:
		return nil, errors.New("jsonl: SinkConfig.Encoder is required")
	}
	s := &Sink{w: w, encoder: config.Encoder, clones: newEncoders(config.Encoder), settle: func() error { return nil }}
	if file, ok := w.(interface{ Sync() error }); ok && isRegularFile(w) {
		s.settle = file.Sync
	} else if buffered, ok := w.(interface{ Flush() error }); ok {
		s.settle = buffered.Flush
	}
	return s, nil
}

// Write implements [cdc.Sink]. It rejects a change that the encoder refuses.
func (s *Sink) Write(ctx context.Context, changes []cdc.Change) error {
	var rejects cdc.Rejects
	write := func(l *lines) error {
		if err := s.drain(ctx, &s.buffer); err != nil {
			return err
		}
		return s.drain(ctx, l)
	}
	for len(changes) > 0 {
		var err error
		if changes, err = s.clones.encode(changes, &rejects, write); err != nil {
			return err
		}
		// What fills no piece ends at a change that is not a row.
		for more := true; more && len(changes) > 0; changes = changes[1:] {
			more = changes[0].Op.IsRow()
			if s.buffer.add(s.encoder, &changes[0], &rejects); len(s.buffer.text) >= writeSize {
				if err := s.drain(ctx, &s.buffer); err != nil {
					return err
				}
			}
		}
	}
	return rejects.Err()
}

// Flush implements [cdc.Sink].
func (s *Sink) Flush(ctx context.Context) error {
	if err := s.drain(ctx, &s.buffer); err != nil || !s.unsettled {
		return err
	}
	if err := s.settle(); err != nil {
		return fmt.Errorf("flush lines: %w", err)
	}
	s.unsettled = false
	return nil
}

// Discard drops the lines that the writer has not been given.
func (s *Sink) Discard() { s.buffer.reset() }

// drain empties l, whether or not it can be written.
func (s *Sink) drain(ctx context.Context, l *lines) error {
	text, lines := l.text, l.count
	l.reset()
	if err := ctx.Err(); err != nil || len(text) == 0 {
		return err
	}
	if s.torn {
		text = append([]byte{'\n'}, text...)
	}
	n, err := s.w.Write(text)
	if n > 0 {
		s.unsettled, s.torn = true, text[n-1] != '\n'
		s.bytes.Add(int64(n))
	}
	if err != nil {
		return fmt.Errorf("write lines: %w", err)
	}
	s.lines.Add(lines)
	return nil
}

// Stats returns the counts so far. It is safe to call from any goroutine.
func (s *Sink) Stats() SinkStats { return SinkStats{Lines: s.lines.Load(), Bytes: s.bytes.Load()} }
