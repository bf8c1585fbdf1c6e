package jsonl

import (
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/parallel"
)

// A piece ends with the row that reaches either bound. Its lines then fill a write or two.
const (
	pieceRows  = 256
	pieceBytes = writeSize
)

// lines are changes that have been encoded.
type lines struct {
	text  []byte
	count int64
}

func (l *lines) add(encoder cdc.Encoder, c *cdc.Change, rejects *cdc.Rejects) {
	longer, err := encoder.Append(l.text, c)
	if err != nil {
		*rejects = append(*rejects, c.Reject(err))
	} else if len(longer) > len(l.text) {
		longer = append(longer, '\n')
		l.text, l.count = longer, l.count+1
	}
}

func (l *lines) reset() {
	if l.text, l.count = l.text[:0], 0; cap(l.text) > 16*writeSize {
		l.text = nil // One huge line must not hold its memory for good.
	}
}

// piece is a run of rows that one worker encodes.
type piece struct {
	parallel.Task[cdc.Encoder]
	rows []cdc.Change
	lines
	rejects cdc.Rejects
}

func (p *piece) encode(encoder cdc.Encoder) {
	for i := range p.rows {
		p.add(encoder, &p.rows[i], &p.rejects)
	}
}

// pieceOf returns how many of the first changes fill a piece, or 0 if they cannot.
// They are rows, and so is the change after them, which is for the sink's own encoder.
func pieceOf(changes []cdc.Change) int {
	for n, size := 0, 0; n < len(changes) && changes[n].Op.IsRow(); n++ {
		if n == pieceRows || size >= pieceBytes {
			return n
		}
		size += changes[n].Before.Size() + changes[n].After.Size()
	}
	return 0
}

// encoders encode long runs of rows on every core.
type encoders struct {
	pool   *parallel.Pool[cdc.Encoder] // nil if the encoder has no clones
	pieces []piece                     // a ring, which bounds the memory
}

func newEncoders(encoder cdc.Encoder) encoders {
	e := encoders{pool: parallel.PoolOfClones(encoder)}
	if e.pool != nil && parallel.Workers() > 1 {
		e.pieces = make([]piece, 2*parallel.Workers())
	}
	for i := range e.pieces {
		e.pieces[i].Run = e.pieces[i].encode
	}
	return e
}

// encode gives write the lines of as many of the first changes as fill pieces, in
// order, and returns the rest. write must empty the lines that it is given.
func (e *encoders) encode(changes []cdc.Change, rejects *cdc.Rejects, write func(*lines) error) (rest []cdc.Change, err error) {
	started, written := 0, 0
	for len(e.pieces) > 0 {
		for ; started < written+len(e.pieces); started++ {
			n := pieceOf(changes)
			if n == 0 {
				break
			}
			p := &e.pieces[started%len(e.pieces)]
			p.rows, changes = changes[:n], changes[n:]
			e.pool.Start(&p.Task)
		}
		if written == started {
			break
		}
		p := &e.pieces[written%len(e.pieces)]
		e.pool.Wait(&p.Task)
		*rejects, p.rejects = append(*rejects, p.rejects...), nil
		if p.rows, written = nil, written+1; err == nil {
			err = write(&p.lines)
		}
		if err != nil { // The pieces under way are waited for, and dropped.
			changes, p.lines = nil, lines{}
		}
	}
	return changes, err
}
