package mysqlcdc

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// txDecoder turns the events of one transaction at a time into changes. It keeps
// the layouts in step with DDL, and tells the snapshots of all that it decodes.
type txDecoder struct {
	filter     *filter
	logger     *slog.Logger
	layouts    *layouts
	snapshots  *snapshots
	ahead      *lookahead
	watching   bool // see settings
	hidesRowID bool // the server has been seen to log a column that it does not show
	filtered   bool // the server may leave DDL out of its binlog
	firstRun   bool // there was no checkpoint, so the first survey has nothing to make up for
	signs      *signs

	openTransaction
	queue  []cdc.Change // decoded, and delivered up to head
	head   int
	tables map[uint64]*mappedTable
	worker rowWorker // for the events that were not decoded ahead
	own    []images  // its rows

	// The rows that follow the queue, and the change that the next of them goes in.
	run    []images
	change cdc.Change

	scratch []byte
}

// openTransaction is the transaction being read. It is zero between two.
type openTransaction struct {
	*binlog.Transaction
	before  *binlog.Cursor   // the stream's
	decoded *decodedRows     // by the feed
	wanted  cdc.TableFilter  // as selected when it began
	epoch   int              // of wanted
	skip    map[string]int64 // rows that an earlier run delivered, by table

	reportsUnlogged bool // as selected
	reports         []cdc.Change
	found           *findings // nil for most

	gtid      string
	query     string // of the rows that follow
	event     binlog.Event
	rows      int32 // so far
	eventRows int32 // of those, the current event's
	drained   bool
	redo      bool // the event waited for a layout, and must be read again
}

func (d *txDecoder) end() {
	d.Events.Close()
	d.openTransaction = openTransaction{}
	d.compact()
	clear(d.own)
	d.own = d.own[:0]
	if len(d.tables) > binlog.MaxMappedTables {
		clear(d.tables)
		d.ahead.forget()
	}
}

// id names the transaction for a later run.
func (d *txDecoder) id() string {
	if d.Anonymous {
		return d.End.String()
	}
	return d.gtidText()
}

func (d *txDecoder) gtidText() string {
	if d.gtid == "" && d.GTID.Sequence != 0 {
		d.scratch = d.GTID.Append(d.scratch[:0])
		d.gtid = string(d.scratch)
	}
	return d.gtid
}

// peek returns the next change. It returns nil at the transaction's end, and while redo waits for a layout.
func (d *txDecoder) peek() (*cdc.Change, error) {
	// One change is held back, until it is known whether it is the last.
	for len(d.queue)-d.head+len(d.run) < 2 && !d.drained {
		d.queueRun()
		if err := d.decode(); err != nil {
			return nil, fmt.Errorf("at %s:%d: %w", d.File, d.event.Offset, err)
		}
		if d.redo {
			return nil, nil
		}
	}
	if d.head == len(d.queue) && !d.queueRun() {
		return nil, nil
	}
	c, next := &d.queue[d.head], d.queue[d.head+1:]
	c.Binlog.LastInTx = c.Op.IsRow() && len(d.run) == 0 && (len(next) == 0 || next[0].Op == cdc.OpUnlogged)
	return c, nil
}

// queueRun moves the run's next row to the queue, if it has one.
func (d *txDecoder) queueRun() bool {
	if len(d.run) == 0 {
		return false
	}
	d.compact()
	d.queue = append(d.queue, d.change)
	d.takeRow(&d.queue[len(d.queue)-1])
	return true
}

// passRun puts the run straight in the batch, but for its last row, which may be the
// transaction's, and for updates that the reader may want alone.
func (d *txDecoder) passRun(out *batcher, picksUpdates bool) {
	for d.head == len(d.queue) && len(d.run) > 1 && !out.isFull() && (!picksUpdates || d.run[0].op != cdc.OpUpdate) {
		d.takeRow(out.addLike(&d.change, d.run[0].before.Size()+d.run[0].after.Size()))
	}
}

// takeRow moves the run's next row into c, a copy of d.change.
func (d *txDecoder) takeRow(c *cdc.Change) {
	row := &d.run[0]
	c.Op, c.Before, c.After, c.Binlog.EventRow, c.Binlog.TxRow = row.op, row.before, row.after, d.eventRows, d.rows
	d.run, d.eventRows, d.rows = d.run[1:], d.eventRows+1, d.rows+1
}

func (d *txDecoder) compact() {
	kept := copy(d.queue, d.queue[d.head:])
	clear(d.queue[kept:])
	d.queue, d.head = d.queue[:kept], 0
}

// decode reads the transaction's next event into the queue.
func (d *txDecoder) decode() error {
	if !d.redo {
		more, err := d.Events.Next(&d.event)
		if d.drained = !more; d.drained {
			d.queueReports()
			return err
		}
	}
	d.redo = false
	switch {
	case d.event.Type == binlog.TableMapEvent:
		return d.mapTable()
	case d.event.Type == binlog.RowsQueryEvent:
		d.query = strings.ToValidUTF8(string(d.event.Body), "\uFFFD")
		return nil
	case d.event.IsStatement():
		return d.readStatement()
	default:
		return d.readRows()
	}
}

// template returns what all the changes of the current event share.
func (d *txDecoder) template() cdc.Change {
	return cdc.Change{
		Time:     time.Unix(int64(d.event.Time), 0).UTC(),
		Position: cdc.Position{Medium: cdc.InBinlog, Name: d.File, Offset: d.event.Offset},
		Binlog: cdc.Binlog{
			File: d.File, Offset: d.event.Offset, GTID: d.gtidText(), XID: d.XID, ServerID: d.event.ServerID, ThreadID: d.Thread,
		},
	}
}

func (d *txDecoder) readRows() error {
	table := d.tables[mysqlrows.TableID(d.event.Body)]
	ready := d.decoded.take(&d.event, table)
	if table == nil || table.decoder == nil {
		if table != nil && table.unreadable {
			d.report(&cdc.Table{Database: table.name.database, Name: table.name.table}, &cdc.Unlogged{Cause: "its rows were logged under a layout that is unknown", Written: true})
		}
		return nil
	}
	if ready == nil {
		clear(d.own)
		var err error
		if d.own, err = d.worker.decode(d.own[:0], table.decoder, &d.event, new(math.MaxInt)); err != nil {
			return fmt.Errorf("%s: %w", table.name, err)
		}
		ready = d.own
	}
	d.change, d.run, d.eventRows = d.template(), ready, 0
	d.change.Table, d.change.Binlog.Query = table.decoder.Table(), d.query
	if snapshot := d.snapshots.byName[table.name]; snapshot != nil || d.skip != nil {
		for d.compact(); len(d.run) > 0; {
			d.queueRow(table, snapshot)
		}
	}
	return nil
}

// queueRow queues the run's next row, which a snapshot must hear of, or which an earlier run may have delivered.
func (d *txDecoder) queueRow(table *mappedTable, snapshot *tableSnapshot) {
	c := &d.change
	d.takeRow(c)
	if snapshot != nil {
		d.queue = snapshot.announce(d.queue)
		d.snapshots.touch(snapshot, c, d.layouts.catalog)
	}
	if d.skip != nil && d.skip[table.text] > 0 {
		d.skip[table.text]--
	} else {
		d.queue = append(d.queue, *c)
	}
}

// mappedTable is how to read the rows that follow a table map.
type mappedTable struct {
	*mysqlrows.TableMap
	name    name
	text    string
	decoder *mysqlrows.Decoder // nil if the rows are not wanted

	doubted    *mysqlschema.Table // the layout that did not fit, while it is looked up
	unreadable bool               // the rows are wanted, but their layout is unknown

	// What the decoder was chosen under:
	catalog *mysqlschema.Catalog
	layout  *mysqlschema.Table
	epoch   int
}

func (d *txDecoder) mapTable() error {
	id := mysqlrows.TableID(d.event.Body)
	t := d.tables[id]
	if t == nil || !t.Is(d.event.Body) {
		parsed, err := mysqlrows.ParseTableMap(d.event.Body, d.layouts.server)
		if err != nil {
			return err
		}
		t = &mappedTable{TableMap: parsed}
		d.tables[id] = t
	}
	catalog := d.layouts.catalog
	if t.catalog == catalog && t.epoch == d.epoch {
		return nil
	}
	layout := catalog.Table(t.Database, t.Table)
	if t.name = (name{t.Database, t.Table}); layout != nil {
		t.name = nameOf(layout.Table)
	}
	if !d.wanted.Wants(t.name.database, t.name.table) {
		t.decoder = nil
	} else if t.decoder == nil || layout != t.layout {
		if err := d.chooseDecoder(t, layout); err != nil || d.redo {
			return err
		}
	}
	d.ahead.offer(t)
	t.catalog, t.layout, t.epoch, t.text = catalog, layout, d.epoch, t.name.String()
	return nil
}

// chooseDecoder takes the layout that DDL led to or else, in this order, today's
// if that has not changed since, and the one that the table map spells out.
func (d *txDecoder) chooseDecoder(t *mappedTable, layout *mysqlschema.Table) (err error) {
	l, doubted := d.layouts, t.doubted
	t.doubted, t.unreadable = nil, false
	if doubted != nil && layout != nil && !layout.ReadsAlike(doubted) {
		d.reportChanged(layout.Table)
	}
	if layout != nil {
		if t.decoder, err = mysqlrows.NewDecoder(t.TableMap, layout); !errors.Is(err, mysqlrows.ErrMismatch) {
			return err
		}
	}
	// Only a lookup tells a hidden column from one that was added unseen.
	if known := cmp.Or(layout, doubted); known != nil && (d.hidesRowID || !l.mayLookUp(t.name)) {
		if decoder := mysqlrows.NewRowIDDecoder(t.TableMap, known); decoder != nil {
			t.decoder, d.hidesRowID = decoder, d.hidesRowID || doubted != nil && layout != nil && layout.ReadsAlike(doubted)
			return nil
		}
	}
	if l.mayLookUp(t.name) {
		t.decoder, t.doubted, d.redo = nil, layout, true
		l.catalog = l.catalog.Without(t.name.database, t.name.table)
		l.lookUp(lookup{at: d.before.Clone(), wanted: t.name})
		return nil
	}
	_, later := l.awaited[t.name]
	every := d.snapshots.tags.selection.Every
	skippable := every == nil || !every(t.name.database, t.name.table)
	switch logged := t.Layout(); {
	case logged != nil:
		t.decoder, err = mysqlrows.NewDecoder(t.TableMap, logged)
	case skippable && later && d.snapshots.tags.awaitsSnapshot(t.name):
		t.decoder, err = nil, nil // Its snapshot follows that DDL, and has these rows.
	case skippable && d.reportsUnlogged && (later || err != nil):
		t.decoder, t.unreadable, err = nil, true, nil
	case err != nil:
		err = fmt.Errorf("the rows of %s do not fit its layout, which must have changed outside the binlog (%w); "+
			"delete the checkpoint to take new snapshots", t.name, err)
	default:
		err = fmt.Errorf("the layout that %s had then is unknown, as it was altered or dropped later, or the user may not see it; "+
			"start after that DDL or with a snapshot, exclude the table, or have the server log layouts: SET GLOBAL binlog_row_metadata = 'FULL'", t.name)
	}
	return err
}
