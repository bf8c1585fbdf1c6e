// Package cascade tells which rows foreign keys may have changed. InnoDB does
// that below the binlog, which so has the parent's rows and none of the children's.
//
// A [Tracker] follows the parents' rows under the keys that the server has today.
// It keeps nothing between runs. Where the stream is behind, today's keys may not
// be those of its time; but then the DDL that changed them is still to come, and
// there the tracker reports all that it may have missed.
package cascade

import (
	"context"
	"slices"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

// Config says whose changes to report.
type Config struct {
	Server   *mysqlschema.Server
	Covers   func(database string) bool // that can hold captured tables
	Captures cdc.TableFilter
}

// Tracker reads one stream. It is not safe for concurrent use.
type Tracker struct {
	config   Config
	graph    graph           // nil until Load
	loadedAt binlog.Position // the graph has all DDL up to here
	stale    bool

	// Under a binlog filter, DDL and parents' rows may be missing from the stream, so the server is polled.
	filter  binlog.Filter
	pollAt  time.Time
	polled  uint32                     // when, on the server's clock, until that is reported
	updated map[mysqlschema.Name]int64 // the times of the parents whose rows are not logged

	parents    map[*mysqlrows.TableMap]*parent // nil for a table that is none
	statements []mysqlschema.Statement
	reports    reports
	builder    cdc.RowBuilder
	change     cdc.Change
}

// parent is how to read the rows of a table that keys refer to.
type parent struct {
	*table
	decoder *mysqlrows.Decoder // nil if the layout is unknown, or not that of the rows
}

// New returns a tracker, which needs a Load.
func New(config Config) *Tracker { return &Tracker{config: config, stale: true} }

// NeedsLoad reports whether Load must be called before the next event.
func (t *Tracker) NeedsLoad() bool {
	return t.stale || t.filter.InForce() && time.Now().After(t.pollAt)
}

// Load reads the server's foreign keys.
func (t *Tracker) Load(ctx context.Context, c *wire.Conn) error {
	start := time.Now()
	err := binlog.Barrier{}.Wait(ctx, c)
	if err == nil {
		t.filter, err = binlog.ReadFilter(c)
	}
	if err != nil {
		return err
	}
	g, err := loadGraph(c, &t.config)
	if err == nil && t.filter.InForce() {
		err = t.reportUnseen(c, g)
	}
	if err != nil {
		return err
	}
	end, err := binlog.End(c)
	if err != nil {
		return err
	}
	t.graph, t.loadedAt, t.stale, t.parents = g, end, false, map[*mysqlrows.TableMap]*parent{}
	t.pollAt = time.Now().Add(max(2*time.Second, 10*time.Since(start)))
	return nil
}

// reportUnseen reports what a binlog filter may have hidden since the last load.
func (t *Tracker) reportUnseen(c *wire.Conn, now graph) (err error) {
	for _, g := range []graph{t.graph, now} {
		for name, table := range g {
			if t.graph != nil && t.graph[name].describe() != now[name].describe() {
				t.reports.addDescendants(table, "the foreign keys that lead to it have changed")
			}
		}
	}
	updated, stamps := map[mysqlschema.Name]int64{}, map[string]map[string]mysqlschema.Stamp{}
	for name, table := range now {
		database := table.name.Database
		if t.filter.LeftOutBy(database, t.config.Server.LowerCaseNames) == "" {
			continue
		}
		if stamps[database] == nil {
			if stamps[database], err = t.config.Server.LoadStamps(c, mysqlschema.Name{Database: database}); err != nil {
				return err
			}
		}
		stamp := stamps[database][table.name.Table]
		if last, known := t.updated[name]; !known || last != stamp.Updated {
			t.reports.addDescendants(table, "it has a foreign key that leads to a table whose changes the binlog leaves out")
		}
		if !stamp.Recent {
			updated[name] = stamp.Updated
		}
	}
	t.updated = updated
	t.polled, err = binlog.Clock(c)
	return err
}

// Keys returns the keys that can change captured tables directly.
func (t *Tracker) Keys() (keys []mysqlschema.ForeignKey) {
	for _, table := range t.graph {
		for _, e := range table.children {
			if e.child.captured {
				keys = append(keys, e.ForeignKey)
			}
		}
	}
	return keys
}

// Hidden returns the parents that the user may not see, and whose own keys are so unknown.
func (t *Tracker) Hidden() (names []mysqlschema.Name) {
	for _, table := range t.graph {
		if table.layout == nil {
			names = append(names, table.name)
		}
	}
	return names
}

// Observe takes an event of the transaction under way, as [binlog.Options.Observe] gives it.
func (t *Tracker) Observe(e *binlog.Event, m *mysqlrows.TableMap) {
	if m == nil {
		t.statements = append(t.statements, e.Statement())
		return
	}
	if op := mysqlrows.OpOf(e.Type); len(t.graph) > 0 && op != cdc.OpInsert {
		if p := t.parentOf(m); p != nil && slices.ContainsFunc(p.children, func(e *edge) bool { return e.rule(op) != mysqlschema.Restrict }) {
			t.follow(p, e, op)
		}
	}
}

func (t *Tracker) parentOf(m *mysqlrows.TableMap) *parent {
	p, known := t.parents[m]
	if known {
		return p
	}
	if table := t.graph[t.config.Server.Fold(mysqlschema.Name{Database: m.Database, Table: m.Table})]; table != nil {
		if p = (&parent{table: table}); table.layout != nil {
			p.decoder, _ = mysqlrows.NewDecoder(m, table.layout) // Without one, whole tables are reported.
		}
	}
	if len(t.parents) > binlog.MaxMappedTables {
		clear(t.parents)
	}
	t.parents[m] = p
	return p
}

func (t *Tracker) follow(p *parent, e *binlog.Event, op cdc.Op) {
	readable := p.decoder != nil && p.decoder.Reset(e.Type, e.Body) == nil
	for more := true; more && readable; {
		var err error
		if more, err = p.decoder.Next(&t.builder, &t.change); more {
			for _, key := range p.children {
				t.reports.addRow(step{key, op}, &t.change)
			}
		}
		readable = err == nil
	}
	if t.change = (cdc.Change{}); !readable {
		for _, key := range p.children {
			t.reports.addRow(step{key, op}, &t.change)
		}
	}
}

// Everything returns a report on each child, for a transaction whose events were not observed.
func (t *Tracker) Everything(cause string) []cdc.Change {
	var all reports
	for _, table := range t.graph {
		all.addDescendants(table, cause)
	}
	return all.take()
}

// End ends the transaction under way at a position.
func (t *Tracker) End(at binlog.Position) {
	for _, statement := range t.statements {
		if len(t.graph) > 0 {
			written, _ := t.config.Server.Empty().Written(statement)
			for _, table := range t.tablesOf(written) {
				t.reports.addDescendants(table, "a write to a table that its foreign keys lead to was logged as SQL")
			}
		}
		change := t.config.Server.KeyChange(statement)
		related := t.tablesOf(change.Tables)
		captured := slices.DeleteFunc(slices.Clone(change.Tables), func(n mysqlschema.Name) bool { return n.Table == "" || !t.config.Captures(n.Database, n.Table) })
		if !t.loadedAt.Reached(at) {
			t.stale = t.stale || len(related) > 0 || change.Gains && len(captured) > 0
			continue
		}
		// The rows before this statement were followed under the keys after it.
		const cause = "DDL changed foreign keys, or the tables that they lead to, while the reader was behind"
		for _, table := range related {
			t.reports.addDescendants(table, cause)
		}
		for i := 0; i < len(captured) && (change.DropsKey || change.RenamesColumn && len(related) > 0); i++ {
			t.reports.addTable(captured[i], nil, cause)
		}
	}
	t.statements = nil
}

// tablesOf returns those of some tables, or of some databases, that are in the graph.
func (t *Tracker) tablesOf(names []mysqlschema.Name) (tables []*table) {
	for _, name := range names {
		if name = t.config.Server.Fold(name); t.graph[name] != nil {
			tables = append(tables, t.graph[name])
		} else if name.Table == "" {
			for other := range t.graph {
				if other.Database == name.Database {
					tables = append(tables, t.graph[other])
				}
			}
		}
	}
	return tables
}

// Report gives a transaction all that has been found since the last one: changes
// of [cdc.OpUnlogged], on layouts that have only their names.
func (t *Tracker) Report(tx *binlog.Transaction) {
	tx.Unlogged, tx.Done, t.polled = t.reports.take(), max(tx.Done, t.polled), 0
}
