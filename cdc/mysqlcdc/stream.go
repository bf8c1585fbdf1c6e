package mysqlcdc

import (
	"maps"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
)

// stream delivers the feed's transactions, and knows where in the binlog that has led.
type stream struct {
	resumePoint
	horizon  binlog.Position // the furthest the cursor has been, as a reconnect by GTID takes it back
	passed   int64           // transactions
	loggedAt uint32          // the time of the last
	synced   bool            // the cursor's position has come from the feed

	selection cdc.Selection
	epoch     int // counts selections

	block    *block // nil between two
	index    int    // in block, of the transaction being read
	firstOut int    // where that one's changes begin in the batch
	decoder  txDecoder
	latest   latestChanges // since a watcher last took them
}

func newStream(from resumePoint, decoder txDecoder) *stream {
	decoder.tables, decoder.signs = map[uint64]*mappedTable{}, from.signs
	return &stream{resumePoint: from.clone(), horizon: from.cursor.Position, decoder: decoder}
}

// furthest returns a cursor that is past all that has been delivered.
func (s *stream) furthest() binlog.Cursor {
	return binlog.Cursor{Position: s.horizon, GTIDs: s.cursor.GTIDs.Clone()}
}

// isHeld reports whether the stream must wait, between two transactions, for a table with no key.
func (s *stream) isHeld() bool {
	return s.decoder.Transaction == nil && s.decoder.snapshots.holds(s.cursor.Position)
}

func (s *stream) canRead() bool { return s.block != nil && !s.isHeld() }

// read delivers the block's transactions, until the batch is full, a layout must be looked up, or it is held.
func (s *stream) read(out *batcher) error {
	s.decoder.ahead.wait(s.block)
	for ; s.index < len(s.block.transactions); s.index++ {
		if s.decoder.Transaction == nil {
			if out.isFull() || s.isHeld() || !s.decoder.snapshots.admits(&s.block.transactions[s.index], s.decoder.layouts.server) {
				return nil
			}
			s.begin(&s.block.transactions[s.index], out)
		}
		if done, err := s.deliver(out); !done || err != nil {
			return err
		}
		s.end(out)
	}
	if s.block.err != nil {
		return s.block.err
	}
	for _, c := range s.block.latest {
		s.latest.note(c)
	}
	s.block, s.index, s.synced = nil, 0, true
	return nil
}

func (s *stream) begin(tx *binlog.Transaction, out *batcher) {
	d := &s.decoder
	d.Transaction, d.before, d.decoded, d.wanted, d.epoch = tx, &s.cursor, &s.block.decoded, s.selection.Tables, s.epoch
	if d.reportsUnlogged, d.found = s.selection.Unlogged, s.block.findings[s.index]; d.found != nil {
		d.filtered = true
		d.judgeOpenings(d.found.openings)
	}
	if s.firstOut = len(out.Changes); s.isPartial() {
		d.skip = maps.Clone(s.partial.Rows)
	}
}

// isPartial reports whether an earlier batch ended inside the open transaction.
func (s *stream) isPartial() bool {
	return s.partial != nil && !s.decoder.IsMove() && s.partial.Transaction == s.decoder.id()
}

// deliver moves changes into the batch, and reports whether all of the transaction's are there.
func (s *stream) deliver(out *batcher) (done bool, err error) {
	for d, alone := &s.decoder, s.selection.Alone; ; d.head++ {
		d.passRun(out, alone != nil)
		c, err := d.peek()
		if c == nil {
			return !d.redo, err
		}
		if out.isFull() || alone != nil && c.Op == cdc.OpUpdate && alone(c) && !out.isolate() {
			return false, nil
		}
		out.add(c)
	}
}

func (s *stream) end(out *batcher) {
	d := &s.decoder
	if s.isPartial() {
		s.partial = nil
	}
	if d.End.Server != s.cursor.Server {
		clear(d.layouts.awaited)
		d.snapshots.reconsider()
	}
	if !d.IsMove() {
		s.passed, s.loggedAt = s.passed+1, d.Time
	}
	if !s.horizon.Reached(d.End) {
		s.horizon = d.End
	}
	out.moved = out.moved || d.End != s.cursor.Position
	s.cursor.Pass(d.Transaction)
	s.catalog, s.signs = d.layouts.catalog, d.signs
	d.end()
}

// notePartial counts a batch's rows of the transaction that it ends inside of.
func (s *stream) notePartial(batch []cdc.Change) {
	from := s.firstOut
	if s.firstOut = 0; s.decoder.Transaction == nil || s.decoder.IsMove() || from == len(batch) {
		return
	}
	if !s.isPartial() {
		s.partial = &partial{s.decoder.id(), map[string]int64{}}
	}
	var table *cdc.Table
	var text string
	for i := from; i < len(batch); i++ {
		if c := &batch[i]; c.Op.IsRow() {
			if c.Table != table {
				table, text = c.Table, c.Table.String()
			}
			s.partial.Rows[text]++
		}
	}
}
