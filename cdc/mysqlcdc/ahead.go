package mysqlcdc

import (
	"errors"
	"sync"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/internal/util/parallel"
)

// The blocks that wait for the stream are decoded on every core. Only the stream knows
// a table's layout, so the workers use the last one that it has met, and the stream
// takes their rows only if no DDL has come between.

const (
	minAheadBytes = blockBytes / 8 // of a block; a smaller one is not worth a handover
	maxAheadBytes = 4 * blockBytes // of rows in a block
	imagesSize    = 64
)

var errTooMuchAhead = errors.New("the rows are too large to decode ahead")

// images are a row change without its place in the binlog.
type images struct {
	op            cdc.Op
	before, after cdc.Row
}

// rowWorker decodes rows events, on one goroutine at a time.
type rowWorker struct {
	decoder mysqlrows.Decoder
	builder cdc.RowBuilder
	change  cdc.Change
	mapped  []tableDecoder // by the transaction under way
}

// decode appends an event's rows as model reads them, and takes their size from room.
func (w *rowWorker) decode(dst []images, model *mysqlrows.Decoder, e *binlog.Event, room *int) ([]images, error) {
	w.decoder.ReadAs(model)
	err, c := w.decoder.Reset(e.Type, e.Body), &w.change
	for more := true; more && err == nil; {
		if *room < 0 {
			_ = w.decoder.Reset(0, nil) // It lets go of the event.
			return dst, errTooMuchAhead
		}
		if more, err = w.decoder.Next(&w.builder, c); more {
			dst = append(dst, images{c.Op, c.Before, c.After})
			*room -= imagesSize + c.Before.Size() + c.After.Size()
		}
	}
	return dst, err
}

func (w *rowWorker) decoderOf(id uint64) *mysqlrows.Decoder {
	for _, t := range w.mapped {
		if t.tableMap.ID == id {
			return t.decoder
		}
	}
	return nil
}

// tableDecoder is how the stream last read the rows of a table map.
type tableDecoder struct {
	tableMap *mysqlrows.TableMap
	decoder  *mysqlrows.Decoder
}

// lookahead decodes the blocks that the feed has sent, and the stream has not reached.
type lookahead struct {
	pool *parallel.Pool[*rowWorker]

	mu       sync.RWMutex
	decoders map[uint64]tableDecoder // by table id
}

func newLookahead() *lookahead {
	return &lookahead{pool: parallel.NewPool(func() *rowWorker { return new(rowWorker) }), decoders: map[uint64]tableDecoder{}}
}

// offer has the workers use a table's decoder from now on, or none if it has none.
func (l *lookahead) offer(t *mappedTable) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.decoders[t.ID] = tableDecoder{t.TableMap, t.decoder}
}

func (l *lookahead) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.decoders)
}

func (l *lookahead) find(tableMap []byte) (_ tableDecoder, found bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	t := l.decoders[mysqlrows.TableID(tableMap)]
	return t, t.decoder != nil && t.tableMap.Is(tableMap)
}

// start begins to decode a block. Nothing may touch that until wait has returned.
func (l *lookahead) start(b *block) {
	if len(b.memory) < minAheadBytes {
		return
	}
	if b.decoding.Run == nil {
		b.decoding.Run = func(w *rowWorker) { l.decode(w, b) }
	}
	l.pool.Start(&b.decoding)
}

func (l *lookahead) wait(b *block) { l.pool.Wait(&b.decoding) }

// decode leaves to the stream an event that fails, that is too large, or that is in a file.
func (l *lookahead) decode(w *rowWorker, b *block) {
	into, room := &b.decoded, maxAheadBytes
	for i := range b.transactions {
		events := b.transactions[i].Events // A copy, as reading uses it up.
		if w.mapped = w.mapped[:0]; events.Spilled() {
			continue
		}
		var e binlog.Event
		for more, _ := events.Next(&e); more && room > 0; more, _ = events.Next(&e) {
			decoder := w.decoderOf(mysqlrows.TableID(e.Body))
			if e.Type == binlog.TableMapEvent && decoder == nil {
				if t, found := l.find(e.Body); found {
					w.mapped = append(w.mapped, t)
				}
			} else if decoder != nil && mysqlrows.IsRowsEvent(e.Type) {
				from := len(into.rows)
				var err error
				if into.rows, err = w.decode(into.rows, decoder, &e, &room); err == nil {
					into.events = append(into.events, decodedEvent{&e.Body[0], decoder, from, len(into.rows)})
				}
			}
		}
	}
}

// decodedRows holds some of a block's events as rows, in order.
type decodedRows struct {
	events []decodedEvent
	rows   []images
	taken  int // of events
}

type decodedEvent struct {
	body     *byte // which event it is
	by       *mysqlrows.Decoder
	from, to int // in rows
}

// take must be called for each rows event of the block. It returns the event's
// rows, if they were decoded as the table's own decoder would.
func (d *decodedRows) take(e *binlog.Event, table *mappedTable) []images {
	if d.taken == len(d.events) || len(e.Body) == 0 || d.events[d.taken].body != &e.Body[0] {
		return nil
	}
	event := d.events[d.taken]
	if d.taken++; table == nil || event.by != table.decoder {
		return nil
	}
	return d.rows[event.from:event.to]
}

func (d *decodedRows) reset() {
	clear(d.events)
	clear(d.rows)
	*d = decodedRows{events: d.events[:0], rows: d.rows[:0]}
}
