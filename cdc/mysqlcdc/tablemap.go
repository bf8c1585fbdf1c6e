package mysqlcdc

import (
	"errors"
	"fmt"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// mappedTable is how to read the rows that follow a table map.
type mappedTable struct {
	*mysqlrows.TableMap
	name    name
	text    string
	decoder *mysqlrows.Decoder // nil if the rows are not wanted
	twin    *twin

	// What the decoder was chosen under:
	catalog *mysqlschema.Catalog
	layout  *mysqlschema.Table
	epoch   int
}

func (e *engine) mapTable() error {
	r := &e.tx
	id := mysqlrows.TableID(r.event.Body)
	t := r.tables[id]
	if t == nil || !t.Is(r.event.Body) {
		parsed, err := mysqlrows.ParseTableMap(r.event.Body, e.layouts.server)
		if err != nil {
			return err
		}
		t = &mappedTable{TableMap: parsed}
		r.tables[id] = t
	}
	catalog := e.layouts.catalog
	if t.catalog == catalog && t.epoch == r.epoch {
		return nil
	}
	layout := catalog.Table(t.Database, t.Table)
	if t.name = (name{t.Database, t.Table}); layout != nil {
		t.name = nameOf(layout.Table)
	}
	if !r.wanted.Wants(t.name.database, t.name.table) {
		t.decoder, t.twin = nil, nil
	} else if t.decoder == nil || layout != t.layout {
		t.twin = nil
		if err := e.chooseDecoder(t, layout); err != nil || r.redo {
			return err
		}
	}
	if t.twin == nil {
		e.feed.ahead.offer(t)
	}
	t.catalog, t.layout, t.epoch, t.text = catalog, layout, r.epoch, t.name.String()
	return nil
}

// chooseDecoder takes the layout that DDL led to or else, in this order, today's
// if that has not changed since, and the one that the table map spells out.
func (e *engine) chooseDecoder(t *mappedTable, layout *mysqlschema.Table) (err error) {
	l := e.layouts
	if layout != nil {
		if t.decoder, err = mysqlrows.NewDecoder(t.TableMap, layout); !errors.Is(err, mysqlrows.ErrMismatch) {
			return err
		}
	}
	if l.mayLookUp(t.name) {
		if layout != nil {
			e.Logger.Warn("a table has changed with no DDL in the binlog; reading its layout anew", "table", t.name.String(), "error", err)
			l.catalog = l.catalog.Without(t.name.database, t.name.table)
		}
		e.lookUp(e.cursor.Clone(), t.name)
		return nil
	}
	_, later := l.awaited[t.name]
	switch logged := t.Layout(); {
	case logged != nil:
		t.decoder, err = mysqlrows.NewDecoder(t.TableMap, logged)
	case later && e.tags.awaitsSnapshot(t.name):
		t.decoder, err = nil, nil // Its snapshot follows that DDL, and has these rows.
	case err != nil:
		err = fmt.Errorf("the rows of %s do not fit its layout, which must have changed outside the binlog (%w); "+
			"delete the checkpoint to take new snapshots", t.name, err)
	default:
		err = fmt.Errorf("the layout that %s had then is unknown, as it was altered or dropped later, or the user may not see it; "+
			"start after that DDL or with a snapshot, exclude the table, or have the server log layouts: SET GLOBAL binlog_row_metadata = 'FULL'", t.name)
	}
	return err
}
