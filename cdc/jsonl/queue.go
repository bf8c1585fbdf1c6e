package jsonl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/internal/batcher"
)

var errNotUTF8 = errors.New("the line is not UTF-8: convert the file to UTF-8, or decompress it")

// lineQueue is a [batcher.Queue] of the lines that have been read and not delivered. It
// has two chunks, so that the second is decoded while the reader writes the first.
type lineQueue struct {
	name  string
	limit int

	first, second chunk
	next          int   // in first.lines
	taken         int64 // of all the input's lines
}

// Len implements [batcher.Queue].
func (q *lineQueue) Len() int { return q.Due() + len(q.second.lines) }

// Due implements [batcher.Queue]. A batch ends with its chunk, whether or not the next has come.
func (q *lineQueue) Due() int { return len(q.first.lines) - q.next }

// At implements [batcher.Queue].
func (q *lineQueue) At(i int) batcher.Record {
	r := batcher.Record{At: cdc.Position{Medium: cdc.InFile, Name: q.name, Offset: q.taken + int64(i) + 1}}
	c := &q.first
	if i += q.next; i >= len(c.lines) {
		c, i = &q.second, i-len(c.lines)
	}
	l := &c.lines[i]
	// Files that were joined end to end have a byte-order mark in the middle.
	switch r.Text = bytes.TrimPrefix(c.text[l.start:l.end], []byte("\uFEFF")); {
	case l.tooLong:
		r.Err = fmt.Errorf("the line is longer than the limit of %d bytes", q.limit)
	case l.notUTF8:
		r.Err = errNotUTF8
	case len(bytes.TrimSpace(r.Text)) == 0:
		r.Text = nil
	}
	return r
}

// fill waits for lines. The queue must be empty.
func (q *lineQueue) fill(ctx context.Context, from *lineReader) (err error) {
	q.first, err = from.swap(ctx, q.first)
	return err
}

// readAhead takes a second chunk, unless that would wait for a writer. To wait for a file
// leaves a core to the goroutine that reads it. The input's error stays for fill to find.
func (q *lineQueue) readAhead(ctx context.Context, from *lineReader) {
	if len(q.second.lines) == 0 && (from.finite || from.waiting()) {
		q.second, _ = from.swap(ctx, q.second)
	}
}

// take drops the first n lines. If they end their chunk, it returns when that found the input drained.
func (q *lineQueue) take(n int) (drainedAt time.Time) {
	if q.next, q.taken = q.next+n, q.taken+int64(n); q.Due() > 0 {
		return time.Time{}
	}
	drainedAt = q.first.drainedAt
	q.first, q.second, q.next = q.second, q.first.emptied(), 0
	return drainedAt
}
