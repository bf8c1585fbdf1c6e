package mysqlcdc

import (
	"sync"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
)

// Behind a backlog the feed would wait for the stream, so it decodes rows ahead
// of it. Only the stream knows a table's layout, so the feed guesses that it has
// not changed, and the stream takes the rows only if that was right.

const (
	// backlogBlocks is how many blocks must wait before the feed decodes. That shares the work out evenly.
	backlogBlocks = 2

	maxAheadBytes = 4 * blockBytes // of rows in a block
	imagesSize    = 64
)

// feedDecoder is the feed's copy of one of the stream's decoders.
type feedDecoder struct {
	tableMap *mysqlrows.TableMap
	decoder  *mysqlrows.Decoder
}

// lookahead is the feed's means to decode. The stream sets only decoders.
type lookahead struct {
	decoders sync.Map // *feedDecoder, by table id

	mapped  []*feedDecoder // by the transaction under way
	builder cdc.RowBuilder
	change  cdc.Change
}

// decodedRows holds some of a block's events as rows, in order.
type decodedRows struct {
	events []decodedEvent
	rows   []images
	bytes  int
	taken  int // of events
}

type decodedEvent struct {
	body     *byte // which event it is
	by       *feedDecoder
	from, to int // in rows
}

type images struct {
	op            cdc.Op
	before, after cdc.Row
}

// offer has the feed use a table's decoder from now on, or none if it has none.
func (l *lookahead) offer(t *mappedTable) {
	if t.decoder == nil {
		l.decoders.Delete(t.ID)
		return
	}
	t.ahead = &feedDecoder{t.TableMap, t.decoder.Clone()}
	l.decoders.Store(t.ID, t.ahead)
}

// decode reads its own copy of a transaction's events, which must be in memory.
func (l *lookahead) decode(events binlog.Events, into *decodedRows) {
	l.mapped = l.mapped[:0]
	var e binlog.Event
	for more, _ := events.Next(&e); more && into.bytes < maxAheadBytes; more, _ = events.Next(&e) {
		id := mysqlrows.TableID(e.Body)
		if e.Type == binlog.TableMapEvent {
			if t, ok := l.decoders.Load(id); ok && t.(*feedDecoder).tableMap.Is(e.Body) && l.decoderOf(id) == nil {
				l.mapped = append(l.mapped, t.(*feedDecoder))
			}
		} else if t := l.decoderOf(id); t != nil && mysqlrows.IsRowsEvent(e.Type) {
			l.decodeEvent(t, &e, into)
		}
	}
}

func (l *lookahead) decoderOf(id uint64) *feedDecoder {
	for _, t := range l.mapped {
		if t.tableMap.ID == id {
			return t
		}
	}
	return nil
}

// decodeEvent leaves an event that fails, or that is too large, to the stream.
func (l *lookahead) decodeEvent(t *feedDecoder, e *binlog.Event, into *decodedRows) {
	from, c := len(into.rows), &l.change
	if t.decoder.Reset(e.Type, e.Body) != nil {
		return
	}
	for into.bytes < maxAheadBytes {
		more, err := t.decoder.Next(&l.builder, c)
		if err != nil {
			return
		}
		if !more {
			into.events = append(into.events, decodedEvent{&e.Body[0], t, from, len(into.rows)})
			return
		}
		into.rows = append(into.rows, images{c.Op, c.Before, c.After})
		into.bytes += imagesSize + c.Before.Size() + c.After.Size()
	}
	_ = t.decoder.Reset(0, nil) // It lets go of the event.
}

// take must be called for each rows event of the block. It returns the event's
// rows, if they were decoded as the table's own decoder would.
func (d *decodedRows) take(e *binlog.Event, table *mappedTable) []images {
	if d.taken == len(d.events) || len(e.Body) == 0 || d.events[d.taken].body != &e.Body[0] {
		return nil
	}
	event := d.events[d.taken]
	if d.taken++; table == nil || event.by != table.ahead {
		return nil
	}
	return d.rows[event.from:event.to]
}

func (d *decodedRows) reset() {
	clear(d.events)
	clear(d.rows)
	*d = decodedRows{events: d.events[:0], rows: d.rows[:0]}
}
