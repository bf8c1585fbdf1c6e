package dimjoin

import (
	"context"
	"encoding/json"
	"math"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

// A page of facts ends at these sizes.
const (
	pageFacts = 1024
	pageBytes = 1 << 20

	firstPage = 1
)

// heldFacts is a queue of the facts that wait for their transaction's end, or for a snapshot.
// Only its last page is in memory, so that a transaction may be of any size.
type heldFacts struct {
	state *state
	books *books

	last  []cdc.Change // of one layout
	bytes int
}

// page is the stored form of some facts.
type page struct {
	Database string     `json:"database"`
	Table    string     `json:"table"`
	Columns  []string   `json:"columns"`
	Hidden   []bool     `json:"hidden"`
	Key      []int      `json:"key"`
	Facts    []heldFact `json:"facts"`
}

type heldFact struct {
	Update bool      `json:"update,omitempty"`
	Time   time.Time `json:"time"`
	File   string    `json:"file"`
	Offset int64     `json:"offset"`
	Record []byte    `json:"record"`
}

func (h *heldFacts) isEmpty() bool {
	return len(h.last) == 0 && h.books.PagesTaken == h.books.PagesHeld
}

// nextPage returns the number that the page in memory will get.
func (h *heldFacts) nextPage() int64 { return h.books.PagesHeld + firstPage }

func (h *heldFacts) add(ctx context.Context, c *cdc.Change) (err error) {
	if n := len(h.last); n > 0 && (n >= pageFacts || h.bytes >= pageBytes || h.last[0].Table != c.Table) {
		err = h.spill(ctx)
	}
	h.last, h.bytes = append(h.last, *c), h.bytes+c.After.Size()+c.Before.Size()
	return err
}

// spill moves the page in memory to the state.
func (h *heldFacts) spill(ctx context.Context) error {
	if len(h.last) == 0 {
		return nil
	}
	layout := h.last[0].Table
	p := page{Database: layout.Database, Table: layout.Name, Columns: namesOf(layout), Key: keyOf(layout)}
	for _, column := range layout.Columns {
		p.Hidden = append(p.Hidden, column.Invisible)
	}
	for i := range h.last {
		c, record := &h.last[i], []byte{recordMark}
		for place := range layout.Columns {
			record = appendValue(record, valueAfter(c, place))
		}
		p.Facts = append(p.Facts, heldFact{c.Op == cdc.OpUpdate, c.Time, c.Position.Name, c.Position.Offset, record})
	}
	data, err := json.Marshal(p)
	if err == nil {
		err = h.state.putPage(ctx, h.nextPage(), data)
	}
	h.last, h.bytes = h.last[:0], 0
	h.books.PagesHeld++
	return err
}

// take removes and returns the first page, if its number is under a limit. The next add overwrites it.
func (h *heldFacts) take(ctx context.Context, limit int64) (facts []cdc.Change, _ error) {
	first := h.books.PagesTaken + firstPage
	if first == h.nextPage() {
		if limit == math.MaxInt64 {
			facts, h.last, h.bytes = h.last, h.last[:0], 0
		}
		return facts, nil
	}
	if first >= limit {
		return nil, nil
	}
	var p page
	data, err := h.state.takePage(ctx, first)
	if err == nil {
		err = json.Unmarshal(data, &p)
	}
	h.books.PagesTaken++
	return p.changes(), err
}

func (p *page) changes() (changes []cdc.Change) {
	// Defaults have been filled in, so NotNull keeps a column that is still absent from passing as NULL.
	layout := &cdc.Table{Database: p.Database, Name: p.Table, Key: p.Key, Complete: true}
	for i, name := range p.Columns {
		layout.Columns = append(layout.Columns, cdc.Column{Name: name, Invisible: p.Hidden[i], NotNull: true})
	}
	values := make([]cdc.Value, len(p.Columns))
	for _, f := range p.Facts {
		unpack(string(f.Record), values)
		c := cdc.Change{Op: cdc.OpInsert, Table: layout, After: cdc.NewRow(layout, values...), Time: f.Time}
		if c.Position = (cdc.Position{Medium: cdc.InBinlog, Name: f.File, Offset: f.Offset}); f.Update {
			c.Op = cdc.OpUpdate
		}
		changes = append(changes, c)
	}
	return changes
}
