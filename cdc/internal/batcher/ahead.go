package batcher

import (
	"bytes"
	"slices"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/merging"
	"github.com/dimflow/dimflow/internal/util/parallel"
)

// A piece ends with the record that reaches either bound. It takes about a fifth of a millisecond.
const (
	pieceRecords = 512
	pieceBytes   = 96 << 10
)

// An update can be replaced only by one in its own piece, so pieces are wider while many
// are. Among updates, one in so many is wide in any case, to find that out.
const (
	wideFactor = 8
	probeEvery = 32
)

// AheadBatches is how many batches of records a source should have waiting. All of them
// are decoded at once, so the next batch is made while the reader writes this one.
const AheadBatches = 2

// piece is a run of records that one worker decodes.
type piece struct {
	parallel.Task[cdc.Decoder]
	needs
	records []Record
	size    int

	results  []result // by record
	changes  []cdc.Change
	copies   copier
	window   merging.Window
	replaced int
}

// needs are the reader's.
type needs struct {
	selection cdc.Selection
	policy    *merging.Policy // nil if it needs every update
}

type result struct {
	from, to int        // in changes
	replaced *cdc.Table // of the update that a later one replaces
	err      error
	taken    bool
}

func (p *piece) decode(decoder cdc.Decoder) {
	p.results = slices.Grow(p.results, len(p.records))[:len(p.records)]
	if p.policy == nil || !merging.Give(decoder, &p.window) {
		for i := range p.records {
			p.decodeRecord(decoder, i)
		}
		return
	}
	defer merging.Give(decoder, nil)
	p.window.Open(p.policy)
	for i := len(p.records) - 1; i >= 0; i-- {
		r := p.decodeRecord(decoder, i)
		if r.replaced = p.window.TakeReplaced(); r.replaced != nil {
			p.replaced++
		}
		// An update and the one that replaces it must be committed together, so none
		// is replaced from beyond a record at which the batch may end.
		if r.err != nil || p.firstAlone(p.changes[r.from:r.to]) >= 0 || i > 0 && !p.records[i-1].isBeside(&p.records[i]) {
			p.window.Divide()
		}
	}
}

func (p *piece) decodeRecord(decoder cdc.Decoder, i int) *result {
	r := &p.results[i]
	if r.from = len(p.changes); p.records[i].isMessage() {
		p.changes, r.err = p.copies.decode(decoder, p.changes, &p.records[i], &p.needs)
	}
	r.to = len(p.changes)
	return r
}

// lookahead decodes the records that wait, on every core.
type lookahead struct {
	pool   *parallel.Pool[cdc.Decoder] // nil if the decoder has no clones
	pieces []*piece                    // of the first records that wait
	spares []*piece
	next   int // the first waiting record's place in the first piece
	narrow int // how many pieces are still to be so
}

// start makes pieces of the waiting records that are in none. It leaves over
// those that do not fill one, so an idle stream's message meets no other goroutine.
func (l *lookahead) start(waiting Queue, needs *needs) {
	if l.pool == nil || parallel.Workers() == 1 && needs.policy == nil {
		return
	}
	from, size := -l.next, 0
	for _, p := range l.pieces {
		from, size = from+len(p.records), size+p.size
	}
	for n := waiting.Len(); from < min(n, AheadBatches*MaxRows) && size < AheadBatches*MaxBytes; {
		p, factor := l.newPiece(), 1
		if needs.policy != nil && l.narrow == 0 {
			factor = wideFactor
		}
		for ; from < n && !p.fills(factor); from++ {
			p.records = append(p.records, waiting.At(from))
			p.size += len(p.records[len(p.records)-1].Text)
		}
		if !p.fills(factor) && (len(l.pieces) > 0 || !p.fills(1)) {
			l.recycle(p)
			return
		}
		p.needs, size, l.pieces, l.narrow = *needs, size+p.size, append(l.pieces, p), max(l.narrow-1, 0)
		l.pool.Start(&p.Task)
	}
}

func (p *piece) fills(factor int) bool {
	return len(p.records) >= min(factor*pieceRecords, MaxRows) || p.size >= factor*pieceBytes
}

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
	p.records, p.results, p.changes, p.size, p.replaced, p.needs = p.records[:0], p.results[:0], p.changes[:0], 0, 0, needs{}
	l.spares = append(l.spares, p)
}

// take returns what the first waiting record gave, if it is in a piece and is asked
// for the first time. That is valid until pass.
func (l *lookahead) take(record *Record) ([]cdc.Change, *result) {
	if len(l.pieces) == 0 {
		return nil, nil
	}
	p := l.pieces[0]
	if l.next == 0 {
		l.pool.Wait(&p.Task)
	}
	if len(p.results) == 0 || !p.records[l.next].is(record) { // The source is closed, has lost a partition, or has gone back.
		l.drop()
		return nil, nil
	}
	r := &p.results[l.next]
	if r.taken {
		return nil, nil
	}
	r.taken = true
	return p.changes[r.from:r.to], r
}

// isMerging reports whether the next record may replace an update that has been passed.
func (l *lookahead) isMerging() bool { return l.next > 0 && l.pieces[0].replaced > 0 }

// pass moves on from the record that take was last called with. It reports whether that ends a wide piece.
func (l *lookahead) pass() (wide bool) {
	if len(l.pieces) == 0 {
		return false
	}
	p := l.pieces[0]
	if l.next++; l.next < len(p.records) {
		return false
	}
	wide, pays := p.policy != nil && p.fills(2), 4*p.replaced >= len(p.records)
	if pays {
		l.narrow = 0
	} else if wide || 4*p.window.Updates < len(p.records) {
		l.narrow = probeEvery
	}
	if !wide || pays { // Else each of the many narrow pieces would come to hold a wide one's memory.
		l.recycle(p)
	}
	l.pieces, l.next = slices.Delete(l.pieces, 0, 1), 0
	return wide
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
func (c *copier) decode(decoder cdc.Decoder, dst []cdc.Change, record *Record, n *needs) ([]cdc.Change, error) {
	changes, err := decoder.Decode(dst, record.Text, n.selection.Tables)
	if err != nil {
		return dst, err
	}
	if added := changes[len(dst):]; len(added) > 0 {
		text := slices.Clip(record.Text)
		if n.policy == nil { // A reader with a policy copies the few records that it keeps.
			text = c.copy(text)
		}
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
