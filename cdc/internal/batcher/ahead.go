package batcher

import (
	"bytes"
	"slices"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/parallel"
)

// A piece ends with the record that reaches either bound. It takes about a fifth of a millisecond.
const (
	pieceRecords = 512
	pieceBytes   = 96 << 10
)

// AheadBatches is how many batches of records a source should have waiting. All of them
// are decoded at once, so the next batch is made while the reader writes this one.
const AheadBatches = 2

// piece is a run of records that one worker decodes.
type piece struct {
	parallel.Task[cdc.Decoder]
	tables  cdc.TableFilter
	records []Record
	size    int

	results []result // by record
	changes []cdc.Change
	copies  copier
}

type result struct {
	from, to int // in changes
	err      error
	taken    bool
}

func (p *piece) decode(decoder cdc.Decoder) {
	for i := range p.records {
		r := result{from: len(p.changes)}
		if record := &p.records[i]; record.isMessage() {
			p.changes, r.err = p.copies.decode(decoder, p.changes, record, p.tables)
		}
		r.to = len(p.changes)
		p.results = append(p.results, r)
	}
}

// lookahead decodes the records that wait, on every core.
type lookahead struct {
	pool   *parallel.Pool[cdc.Decoder] // nil if the decoder has no clones
	pieces []*piece                    // of the first records that wait
	spares []*piece
	next   int // the first waiting record's place in the first piece
}

// start makes pieces of the waiting records that are in none. It leaves over
// those that do not fill one, so an idle stream's message meets no other goroutine.
func (l *lookahead) start(waiting Queue, tables cdc.TableFilter) {
	if l.pool == nil || parallel.Workers() == 1 {
		return
	}
	from, size := -l.next, 0
	for _, p := range l.pieces {
		from, size = from+len(p.records), size+p.size
	}
	for n := waiting.Len(); from < min(n, AheadBatches*MaxRows) && size < AheadBatches*MaxBytes; {
		p := l.newPiece()
		for ; from < n && !p.isFull(); from++ {
			p.records = append(p.records, waiting.At(from))
			p.size += len(p.records[len(p.records)-1].Text)
		}
		if !p.isFull() {
			l.recycle(p)
			return
		}
		p.tables, size, l.pieces = tables, size+p.size, append(l.pieces, p)
		l.pool.Start(&p.Task)
	}
}

func (p *piece) isFull() bool { return len(p.records) >= pieceRecords || p.size >= pieceBytes }

func (l *lookahead) newPiece() (p *piece) {
	if last := len(l.spares) - 1; last >= 0 {
		p, l.spares = l.spares[last], l.spares[:last]
		return p
	}
	p = new(piece)
	p.Run = p.decode
	return p
}

func (l *lookahead) recycle(p *piece) {
	clear(p.records)
	clear(p.results)
	clear(p.changes)
	p.records, p.results, p.changes, p.size, p.tables = p.records[:0], p.results[:0], p.changes[:0], 0, nil
	l.spares = append(l.spares, p)
}

// take returns what the first waiting record gave, if it is in a piece and is asked
// for the first time. The changes are valid until pass.
func (l *lookahead) take(record *Record) (_ []cdc.Change, found bool, _ error) {
	if len(l.pieces) == 0 {
		return nil, false, nil
	}
	p := l.pieces[0]
	if l.next == 0 {
		l.pool.Wait(&p.Task)
	}
	if len(p.results) == 0 || !p.records[l.next].is(record) { // The source is closed, has lost a partition, or has gone back.
		l.drop()
		return nil, false, nil
	}
	r := &p.results[l.next]
	if r.taken {
		return nil, false, nil
	}
	r.taken = true
	return p.changes[r.from:r.to], true, r.err
}

// pass moves on from the record that take was last called with.
func (l *lookahead) pass() {
	if len(l.pieces) == 0 {
		return
	}
	if l.next++; l.next == len(l.pieces[0].records) {
		l.recycle(l.pieces[0])
		l.pieces, l.next = slices.Delete(l.pieces, 0, 1), 0
	}
}

func (l *lookahead) cancel() {
	if l.pool != nil {
		l.pool.Cancel()
	}
}

// drop forgets all that was decoded ahead.
func (l *lookahead) drop() {
	l.cancel()
	for _, p := range l.pieces {
		l.recycle(p)
	}
	l.pieces, l.next = nil, 0
}

const blockSize = 32 << 10

// copier gives changes a copy of their record. Were they to share the input's
// buffer, a few buffered changes would keep all their unwanted neighbours alive.
type copier struct{ block []byte }

// decode appends a record's changes to dst, each with its position and that copy.
func (c *copier) decode(decoder cdc.Decoder, dst []cdc.Change, record *Record, tables cdc.TableFilter) ([]cdc.Change, error) {
	changes, err := decoder.Decode(dst, record.Text, tables)
	if err != nil {
		return dst, err
	}
	if added := changes[len(dst):]; len(added) > 0 {
		text := c.copy(record.Text)
		for i := range added {
			added[i].Position, added[i].Record = record.At, text
		}
	}
	return changes, nil
}

func (c *copier) copy(text []byte) []byte {
	if len(text) > blockSize/4 {
		return bytes.Clone(text)
	}
	if cap(c.block)-len(c.block) < len(text) {
		c.block = make([]byte, 0, blockSize)
	}
	c.block = append(c.block, text...)
	return slices.Clip(c.block[len(c.block)-len(text):])
}
