package mysqlcdc

import (
	"maps"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

// sign is what the surveyor last found of a table. Checkpoints hold it, so that
// what happens between two runs is noticed too.
type sign struct {
	ID       uint64 `json:"id,omitempty"` // in the binlog; 0 until the table has had rows there
	Surveyed bool   `json:"surveyed,omitempty"`
	Created  int64  `json:"created,omitempty"`
	Head     string `json:"head,omitempty"`
}

// signs holds them by "database.table". It is immutable, so its pointer tells whether it has changed.
type signs map[string]sign

func (s *signs) of(n name) sign {
	if s == nil {
		return sign{}
	}
	return (*s)[n.String()]
}

func (s *signs) with(changed signs) *signs {
	if len(changed) == 0 {
		return s
	}
	next := signs{}
	if s != nil {
		next = maps.Clone(*s)
	}
	maps.Copy(next, changed)
	return &next
}

const unseenCause = "it may have had DDL that the server's binlog-do-db or binlog-ignore-db leaves out"

// judgeOpenings comes before a transaction's rows are decoded. A new id may also be
// from a restart or from FLUSH TABLES, which cannot be told from TRUNCATE and a reload.
func (d *txDecoder) judgeOpenings(openings []opening) {
	changed := signs{}
	for _, o := range openings {
		known := d.layouts.catalog.Table(o.name.database, o.name.table)
		if known == nil {
			continue
		}
		n := nameOf(known.Table)
		last := d.signs.of(n)
		switch {
		case o.id == last.ID:
		case o.layout != nil && !o.layout.ReadsAlike(known):
			d.replaceLayout(o.layout)
		case last.ID != 0, o.inserts && last.Head != "": // What follows a TRUNCATE is an insert.
			d.suspect(known.Table)
		}
		// Were it emptied again before the next survey, that must not pass for no change.
		if last.ID = o.id; last.Head == "" {
			last.Head = "written"
		}
		changed[n.String()] = last
	}
	d.signs = d.signs.with(changed)
}

// judgeLooks compares a survey with the layouts that the binlog led to, and with the last survey.
func (d *txDecoder) judgeLooks(looks []look) {
	changed := signs{}
	for _, l := range looks {
		n := nameOf(l.layout.Table)
		known, last := d.layouts.catalog.Table(n.database, n.table), d.signs.of(n)
		now := sign{ID: last.ID, Surveyed: true, Created: l.created, Head: l.head}
		switch {
		case known == nil || !known.ReadsAlike(l.layout):
			d.replaceLayout(l.layout)
		case now == last:
		case last.Surveyed && last.Head != "" && l.head == "":
			d.report(known.Table, &cdc.Unlogged{Cause: "it is empty, and " + unseenCause})
		case last.Surveyed || !d.firstRun && !d.snapshots.tags.awaitsSnapshot(n):
			d.suspect(known.Table)
		}
		if now != last {
			changed[n.String()] = now
		}
	}
	d.signs, d.firstRun = d.signs.with(changed), false
}

func (d *txDecoder) replaceLayout(t *mysqlschema.Table) {
	n := nameOf(t.Table)
	d.layouts.catalog = d.layouts.catalog.With(t)
	delete(d.layouts.awaited, n)
	d.snapshots.replanTable(n)
	d.snapshots.stale = true
	d.reportChanged(t.Table)
}

// suspect reports a table on a sign that often means nothing, and so is not worth a warning.
func (d *txDecoder) suspect(t *cdc.Table) {
	if d.canReadAgain() {
		d.report(t, &cdc.Unlogged{Cause: unseenCause})
	}
}
