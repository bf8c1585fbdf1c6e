package jsonl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/internal/batcher"
)

// SourceConfig configures a [Source]. Only Decoder is required.
type SourceConfig struct {
	_ [0]func() // Not comparable, so that a field of any type can be added.

	// Name stands for the input in positions and errors. The default is "input".
	Name string

	// Decoder reads each line.
	Decoder cdc.Decoder

	// MaxLineSize is the longest line, in bytes of UTF-8 and without its line
	// end. A longer one is rejected, and only its first 4 KiB are kept. The
	// default is 16 MiB.
	MaxLineSize int
}

// SourceStats counts what a [Source] has delivered.
type SourceStats struct {
	Lines   int64 // blank ones included
	Changes int64
	Rejects int64
}

// Source is a [cdc.Source] and a [cdc.Selector] over a file or a pipe.
//
// The input is UTF-8, or UTF-16 with a byte-order mark. Lines end in LF or
// CRLF, the last needs no end, and blank lines are skipped.
type Source struct {
	input   io.Reader
	finite  bool // reading never waits for a writer
	batcher *batcher.Batcher

	reader  *lineReader // nil until the first Next
	queue   lineQueue
	current time.Time // the last CurrentAt
	ended   bool
	closed  bool

	lines, changes, rejects atomic.Int64
}

// NewSource returns a source that reads r, starting at the first call of Next.
func NewSource(r io.Reader, config SourceConfig) (*Source, error) {
	switch {
	case r == nil:
		return nil, errors.New("jsonl: the reader is nil")
	case config.Decoder == nil:
		return nil, errors.New("jsonl: SourceConfig.Decoder is required")
	case config.MaxLineSize < 0:
		return nil, errors.New("jsonl: SourceConfig.MaxLineSize must not be negative")
	}
	_, inMemory := r.(interface{ Len() int })
	s := &Source{
		input:   r,
		finite:  inMemory || isRegularFile(r),
		batcher: batcher.New(config.Decoder),
		queue:   lineQueue{name: cmp.Or(config.Name, "input"), limit: cmp.Or(config.MaxLineSize, 16<<20)},
	}
	s.batcher.Explain = explainLine
	return s, nil
}

// explainLine adds the form that the input must have to the error of a line that lacks it.
func explainLine(line []byte, err error) error {
	if json.Unmarshal(line, new(struct{})) == nil {
		return err
	}
	return fmt.Errorf("%w; each line must be one JSON object: not pretty-printed or in a JSON array (jq -c converts those), "+
		"with no title, log text or bare CR, and in UTF-16 only after a byte-order mark", err)
}

func isRegularFile(v any) bool {
	file, ok := v.(interface{ Stat() (fs.FileInfo, error) })
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

// Select implements [cdc.Selector]. It holds from the next line on.
func (s *Source) Select(selection cdc.Selection) { s.batcher.Select(selection) }

// Next implements [cdc.Source]. The last batch before io.EOF is empty, and has
// CurrentAt set. On a pipe, a reader that heals or keeps receipts is also given
// CurrentAt when all that has come is delivered, and once a second while nothing comes.
func (s *Source) Next(ctx context.Context) (cdc.Batch, error) {
	s.batcher.Begin(ctx, s)
	switch {
	case s.closed:
		return cdc.Batch{}, errors.New("jsonl: the source is closed")
	case s.batcher.Err() != nil:
		return cdc.Batch{}, s.batcher.Err()
	case s.ended:
		return cdc.Batch{}, io.EOF
	case ctx.Err() != nil:
		return cdc.Batch{}, ctx.Err()
	case s.reader == nil:
		s.reader = readLines(s.input, s.queue.limit, s.finite)
	}
	// Any other reader may take CurrentAt to mean that it has the whole input, as of a rules file.
	follows := !s.finite && (s.batcher.Selection().Heals || s.batcher.Selection().Receipt != nil)
	q := &s.queue
	if q.Len() == 0 {
		began, wait := time.Now(), ctx
		if follows {
			var cancel context.CancelFunc
			wait, cancel = context.WithTimeout(ctx, time.Second)
			defer cancel()
		}
		err := q.fill(wait, s.reader)
		if err != nil && ctx.Err() == nil && errors.Is(err, wait.Err()) {
			batch := s.batcher.Take(false)
			batch.CurrentAt, s.current = began, began
			return batch, nil
		} else if err != nil {
			return s.finish(ctx, err)
		}
	}
	q.readAhead(ctx, s.reader)
	taken, _ := s.batcher.Fill(q)
	drainedAt := q.take(taken)
	batch := s.batcher.Take(s.finite || q.Len() > 0 || s.reader.waiting())
	if follows && drainedAt.After(s.current) {
		batch.CurrentAt, s.current = drainedAt, drainedAt
	}
	s.lines.Store(q.taken)
	s.changes.Add(int64(len(batch.Changes)))
	s.rejects.Add(int64(len(batch.Rejects)))
	return batch, nil
}

func (s *Source) finish(ctx context.Context, err error) (cdc.Batch, error) {
	switch {
	case err == io.EOF: //nolint:errorlint // A wrapped one is the reader's own failure.
		s.ended = true
		return cdc.Batch{CurrentAt: time.Now()}, nil
	case errors.Is(err, ctx.Err()):
		return cdc.Batch{}, err
	default:
		return cdc.Batch{}, fmt.Errorf("read %s line %d: %w", s.queue.name, s.lines.Load()+1, err)
	}
}

// Commit implements [cdc.Source]. It stores nothing.
func (s *Source) Commit(context.Context) error {
	s.batcher.Committed()
	return nil
}

// Stats returns the counts so far. It is safe to call from any goroutine.
func (s *Source) Stats() SourceStats {
	return SourceStats{Lines: s.lines.Load(), Changes: s.changes.Load(), Rejects: s.rejects.Load()}
}

// Close stops reading, and leaves the reader open. It interrupts a Read that is
// blocked if the reader has deadlines, as a connection or an os.Pipe has. On
// any other, such as standard input, that Read goes on until the reader is closed.
func (s *Source) Close() error {
	reading := s.reader != nil && !s.closed
	s.closed = true
	if !reading {
		return nil
	}
	s.batcher.Close()
	s.reader.stop()
	if r, ok := s.input.(interface{ SetReadDeadline(time.Time) error }); ok && r.SetReadDeadline(time.Now()) == nil {
		// A file that was switched to blocking mode takes a deadline, and ignores it.
		select {
		case <-s.reader.done:
		case <-time.After(time.Second):
		}
		_ = r.SetReadDeadline(time.Time{})
	} else if s.finite || s.ended {
		<-s.reader.done
	}
	return nil
}
