package jsonl

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	readSize  = 64 << 10
	chunkSize = 512 << 10 // how far the reading goroutine runs ahead
	keptStart = 4 << 10   // of a line that is too long
)

// chunk is a run of whole lines, without their line feeds.
type chunk struct {
	text  []byte
	lines []line

	// drainedAt, if not zero, is a time at which the input held no later line.
	drainedAt time.Time
}

func (c *chunk) isFull() bool { return len(c.text)+len(c.lines)*32 >= chunkSize }

// emptied returns an empty chunk with the same memory.
func (c *chunk) emptied() chunk {
	if cap(c.text) > 4*chunkSize {
		return chunk{} // One huge line must not hold its memory for good.
	}
	return chunk{text: c.text[:0], lines: c.lines[:0]}
}

type line struct {
	start, end int
	tooLong    bool
	notUTF8    bool
}

// lineReader reads on a goroutine of its own, because an io.Reader can neither
// be interrupted nor asked whether it would block.
type lineReader struct {
	ready chan struct{} // signals that pending or err has changed
	done  chan struct{}

	// finite input is handed over in whole chunks, so that where a batch ends,
	// and so what a failed run has written, does not depend on timing.
	finite bool

	mu      sync.Mutex
	room    sync.Cond
	pending chunk
	err     error
	stopped bool
}

func readLines(r io.Reader, limit int, finite bool) *lineReader {
	l := &lineReader{ready: make(chan struct{}, 1), done: make(chan struct{}), finite: finite}
	l.room.L = &l.mu
	text := transform.NewReader(bufio.NewReaderSize(&drainWatch{Reader: r, lines: l}, readSize), unicode.BOMOverride(transform.Nop))
	go func() {
		defer close(l.done)
		for in := bufio.NewReaderSize(text, readSize); l.put(readLine(in, limit)); {
			continue
		}
	}()
	return l
}

// drainWatch notes when a pipe was empty. A read that does not fill its buffer has
// taken all there was, and its lines have been put by the time of the next read.
type drainWatch struct {
	io.Reader
	lines   *lineReader
	shortAt time.Time // when the last such read began
}

func (d *drainWatch) Read(p []byte) (int, error) {
	d.lines.mu.Lock()
	d.lines.pending.drainedAt = d.shortAt
	d.lines.mu.Unlock()
	began := time.Now()
	n, err := d.Reader.Read(p)
	if n < len(p) {
		d.shortAt = began
	}
	return n, err
}

// readLine returns the next line, or only its start if it is longer than limit.
func readLine(in *bufio.Reader, limit int) (text []byte, tooLong bool, err error) {
	text, err = in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		text = append([]byte(nil), text...)
	}
	for errors.Is(err, bufio.ErrBufferFull) {
		var part []byte
		if part, err = in.ReadSlice('\n'); len(text)-len("\r") <= limit {
			text = append(text, part...)
		}
	}
	for _, end := range []byte("\n\r") {
		if n := len(text); n > 0 && text[n-1] == end {
			text = text[:n-1]
		}
	}
	if len(text) > limit {
		return text[:min(limit, keptStart)], true, err
	}
	return text, false, err
}

// put hands over a line, and reports whether to read on.
func (l *lineReader) put(text []byte, tooLong bool, err error) bool {
	notUTF8 := !utf8.Valid(text) // Here it costs the decoding goroutine nothing.
	l.mu.Lock()
	defer l.mu.Unlock()
	p := &l.pending
	for p.isFull() && !l.stopped {
		l.room.Wait()
	}
	wasDue := l.isDue()
	// What precedes a failed read is only part of a line.
	if err == nil || (err == io.EOF && len(text) > 0) { //nolint:errorlint // A wrapped EOF is a failure.
		p.lines = append(p.lines, line{start: len(p.text), end: len(p.text) + len(text), tooLong: tooLong, notUTF8: notUTF8})
		p.text = append(p.text, text...)
	}
	if l.err = err; !wasDue && l.isDue() {
		select {
		case l.ready <- struct{}{}:
		default:
		}
	}
	return err == nil && !l.stopped
}

// swap waits for lines, and takes them in exchange for an empty chunk.
// The input's error comes after its last line.
func (l *lineReader) swap(ctx context.Context, used chunk) (chunk, error) {
	for !l.waiting() {
		select {
		case <-l.ready:
		case <-ctx.Done():
			return chunk{}, ctx.Err()
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending.lines) == 0 {
		return chunk{}, l.err
	}
	taken := l.pending
	l.pending = used
	l.room.Signal()
	return taken, nil
}

// waiting reports whether swap would return at once.
func (l *lineReader) waiting() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.isDue()
}

func (l *lineReader) isDue() bool {
	return l.err != nil || l.pending.isFull() || len(l.pending.lines) > 0 && !l.finite
}

// stop makes the goroutine end as soon as it is not in a Read.
func (l *lineReader) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped = true
	l.room.Signal()
}
