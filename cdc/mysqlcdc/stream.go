package mysqlcdc

import (
	"fmt"
	"maps"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
)

// txReader turns one transaction at a time into changes.
type txReader struct {
	*binlog.Transaction // nil between transactions
	gtid                string
	event               binlog.Event
	redo                bool // the event waited for a layout, and must be read again
	drained             bool

	queue    []cdc.Change // decoded, and delivered up to head
	head     int
	rows     int32            // so far
	skip     map[string]int64 // rows that an earlier run delivered, by table
	firstOut int              // where its changes begin in the batch
	warned   bool             // the reader has had its chance to commit before a lone change

	tables  map[uint64]*mappedTable
	wanted  cdc.TableFilter // as selected when the transaction began
	epoch   int             // of wanted
	change  cdc.Change
	builder cdc.RowBuilder
	scratch []byte
	time    uint32 // of the last transaction
}

// readBlock delivers the block's transactions, until the batch is full or a layout must be looked up.
func (e *engine) readBlock() error {
	for e.index < len(e.block.transactions) {
		if e.tx.Transaction == nil {
			if e.out.isFull() {
				return nil
			}
			e.beginTransaction(&e.block.transactions[e.index])
		}
		if done, err := e.deliver(); !done || err != nil {
			return err
		}
		e.endTransaction()
		e.index++
	}
	if e.block.err != nil {
		return e.block.err
	}
	e.feed.recycle(e.block)
	e.block, e.index, e.synced = nil, 0, true
	return nil
}

func (e *engine) beginTransaction(tx *binlog.Transaction) {
	r := &e.tx
	r.Transaction, r.gtid, r.drained, r.rows, r.skip, r.firstOut = tx, "", false, 0, nil, len(e.out.Changes)
	r.wanted, r.epoch = e.tags.selection.Tables, e.tags.epoch
	if e.partial != nil && !tx.IsMove() && e.partial.Transaction == r.id() {
		r.skip = maps.Clone(e.partial.Rows)
	}
}

func (e *engine) endTransaction() {
	r := &e.tx
	if e.partial != nil && !r.IsMove() && e.partial.Transaction == r.id() {
		e.partial = nil
	}
	if r.End.Server != e.cursor.Server {
		e.replan()
		clear(e.layouts.awaited)
		e.tags.stale = true
	}
	if !r.IsMove() {
		e.passed, r.time = e.passed+1, r.Time
	}
	if r.End != e.cursor.Position {
		e.out.moved = true
	}
	e.cursor.Pass(r.Transaction)
	if !e.horizon.Reached(r.End) {
		e.horizon = r.End
	}
	e.settledCatalog = e.layouts.catalog
	r.Events.Close()
	r.Transaction, r.event.Body = nil, nil
	if len(r.tables) > binlog.MaxMappedTables {
		clear(r.tables)
		e.feed.ahead.twins.Clear()
	}
}

// id names the transaction for a later run.
func (r *txReader) id() string {
	if r.Anonymous {
		return r.End.String()
	}
	return r.gtidText()
}

func (r *txReader) gtidText() string {
	if r.gtid == "" && r.GTID.Sequence != 0 {
		r.scratch = r.GTID.Append(r.scratch[:0])
		r.gtid = string(r.scratch)
	}
	return r.gtid
}

// deliver moves changes into the batch, and reports whether all of the transaction's are there.
func (e *engine) deliver() (done bool, err error) {
	r, o := &e.tx, &e.out
	for {
		// One change is held back, until it is known whether it is the last.
		for len(r.queue)-r.head < 2 && !r.drained {
			if err := e.decode(); err != nil {
				return false, fmt.Errorf("at %s:%d: %w", r.File, r.event.Offset, err)
			}
			if r.redo {
				return false, nil
			}
		}
		if r.head == len(r.queue) {
			r.compact()
			return true, nil
		}
		c := &r.queue[r.head]
		alone := e.tags.selection.Alone
		if o.isFull() || alone != nil && c.Op == cdc.OpUpdate && alone(c) && !e.isolate() {
			return false, nil
		}
		r.head++
		c.Binlog.LastInTx = r.head == len(r.queue) && c.Op.IsRow()
		o.add(c)
	}
}

// isolate seals the batch, and reports whether a change that must be alone can go in it.
func (e *engine) isolate() bool {
	o := &e.out
	ready := len(o.Changes) == 0 && (e.tx.warned || !o.uncommitted && !e.tags.ledger.unsaved)
	e.tx.warned, o.sealed, o.mustSave = !ready, true, true
	return ready
}

func (r *txReader) compact() {
	kept := copy(r.queue, r.queue[r.head:])
	clear(r.queue[kept:])
	r.queue, r.head = r.queue[:kept], 0
}

// decode reads the transaction's next event into the queue.
func (e *engine) decode() error {
	r := &e.tx
	if !r.redo {
		more, err := r.Events.Next(&r.event)
		if r.drained = !more; r.drained {
			return err
		}
	}
	r.redo = false
	switch {
	case r.event.Type == binlog.TableMapEvent:
		return e.mapTable()
	case r.event.IsStatement():
		return e.readStatement()
	default:
		return e.readRows()
	}
}

// template returns what all the changes of the current event share.
func (r *txReader) template() cdc.Change {
	return cdc.Change{
		Time:     time.Unix(int64(r.event.Time), 0).UTC(),
		Position: cdc.Position{Medium: cdc.InBinlog, Name: r.File, Offset: r.event.Offset},
		Binlog: cdc.Binlog{
			File: r.File, Offset: r.event.Offset, GTID: r.gtidText(), XID: r.XID, ServerID: r.event.ServerID, ThreadID: r.Thread,
		},
	}
}

func (e *engine) readRows() error {
	r := &e.tx
	table := r.tables[mysqlrows.TableID(r.event.Body)]
	ready := e.block.decoded.take(&r.event, table)
	if table == nil || table.decoder == nil {
		return nil
	}
	r.compact()
	snapshot := e.snapshots.byName[table.name]
	c := &r.change
	*c = r.template()
	if len(ready) > 0 {
		c.Table = table.decoder.Table()
		for i := range ready {
			c.Op, c.Before, c.After = ready[i].op, ready[i].before, ready[i].after
			e.queueRow(table, snapshot)
		}
		return nil
	}
	err := table.decoder.Reset(r.event.Type, r.event.Body)
	for more := true; more && err == nil; {
		if more, err = table.decoder.Next(&r.builder, c); more {
			e.queueRow(table, snapshot)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", table.name, err)
	}
	return nil
}

// queueRow numbers and queues the change that has just been decoded.
func (e *engine) queueRow(table *mappedTable, snapshot *tableSnapshot) {
	r, c := &e.tx, &e.tx.change
	c.Binlog.TxRow = r.rows
	if snapshot != nil {
		r.queue = snapshot.announce(r.queue)
		e.touch(snapshot, c)
	}
	if r.skip != nil && r.skip[table.text] > 0 {
		r.skip[table.text]--
	} else {
		r.queue = append(r.queue, *c)
	}
	c.Binlog.EventRow, r.rows = c.Binlog.EventRow+1, r.rows+1
}

// notePartial counts the batch's rows of a transaction that it ends inside of.
func (e *engine) notePartial() {
	r := &e.tx
	if r.Transaction == nil || r.firstOut == len(e.out.Changes) {
		r.firstOut = 0
		return
	}
	if e.partial == nil || e.partial.Transaction != r.id() {
		e.partial = &partial{r.id(), map[string]int64{}}
	}
	var table *cdc.Table
	var text string
	for i := r.firstOut; i < len(e.out.Changes); i++ {
		if c := &e.out.Changes[i]; c.Op.IsRow() {
			if c.Table != table {
				table, text = c.Table, c.Table.String()
			}
			e.partial.Rows[text]++
		}
	}
	r.firstOut = 0
}
