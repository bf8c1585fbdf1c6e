package dimjob

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
)

// feed is one source table's way into one dimension, as the ledger knows it.
type feed struct {
	ledger.Feeder
	name      string
	dimension *tableprocess.Dimension
	feeders   []ledger.Feeder // all of the dimension's

	tracked   bool // the rows' owners are kept
	healable  bool // the upstream has the table
	sharesKey bool // several of the table's rows may have one key, in turn or at once
	apart     bool // no other feeder's row can have one of its keys
	completed bool // its changes are messages that the upstream has filled in for a filter or an expression

	view       *ledger.View
	unloggedAt time.Time // by view
}

func (f *feed) mayCollide() bool { return f.sharesKey || !f.apart }

// isLate reports whether a change may be from before its table's last unlogged one.
func (f *feed) isLate(v *ledger.View, at time.Time) bool {
	if f.view != v {
		last, _ := ledger.Get(v, ledger.Unlogged{Dimension: f.Dimension})
		f.view, f.unloggedAt = v, last.At
	}
	return !f.unloggedAt.IsZero() && !at.IsZero() && !at.After(f.unloggedAt)
}

// maxFeeds bounds the layouts remembered, which a schemaless stream can make without end.
const maxFeeds = 8192

// feeds records each source table in the ledger before its rows are written, and remembers the result.
type feeds struct {
	books *books
	shown *shownDatabases

	recorded int // of the shown databases
	set      *ruleSet
	revision string
	madeAt   time.Time // when byLayout was
	lacks    bool      // the upstream lacked one of its tables, and may have been down or behind
	byLayout map[*cdc.Table][]*feed
	warned   map[string]bool
}

func (f *feeds) forget() { f.set, f.recorded = nil, 0 }

// prepare makes byLayout hold the tables of changes.
func (f *feeds) prepare(ctx context.Context, set *ruleSet, claim *cdc.Claim, changes []cdc.Change) error {
	if set != f.set || f.books.ledger.View().Revision() != f.revision || len(f.byLayout) > maxFeeds || f.lacks && time.Since(f.madeAt) > ticksPerLoad*pollTick {
		f.set, f.revision, f.byLayout = set, f.books.ledger.View().Revision(), map[*cdc.Table][]*feed{}
		f.madeAt, f.lacks = time.Now(), false
	}
	var fresh []*cdc.Table
	for i := range changes {
		if table := changes[i].Table; i == 0 || table != changes[i-1].Table {
			if _, known := f.byLayout[table]; !known && (changes[i].Op != cdc.OpSchema || !isDrop(&changes[i])) {
				f.byLayout[table], fresh = nil, append(fresh, table)
				f.shown.note(table.Database)
			}
		}
	}
	err := f.recordDatabases(ctx, claim)
	if err == nil && len(fresh) > 0 {
		err = f.enroll(ctx, claim, fresh)
	}
	if err != nil {
		f.forget()
	}
	return err
}

func isDrop(c *cdc.Change) bool {
	return c.Schema.Action == cdc.DropTable || c.Schema.Action == cdc.DropDatabase
}

func (f *feeds) recordDatabases(ctx context.Context, claim *cdc.Claim) error {
	var edit ledger.Edit
	for _, name := range f.shown.since(f.recorded) {
		f.recorded++
		if _, known := ledger.Get(f.books.ledger.View(), ledger.Database{Job: claim.Job, Name: name}); !known && !claim.Direct && name != "" {
			edit.Put = append(edit.Put, ledger.Database{Job: claim.Job, Name: name})
		}
	}
	return f.books.write(ctx, edit)
}

func (f *feeds) enroll(ctx context.Context, claim *cdc.Claim, tables []*cdc.Table) error {
	f.books.meet(ctx, f.set.taken(tables)...)
	reach := f.books.reach(claim)
	if len(reach.Enroll(f.books.ledger.View(), f.set.Router, tables)) > 0 {
		if err := f.books.keep(ctx, f.books.ledger.Refresh); err != nil {
			return err
		}
		reach = f.books.reach(claim)
		if err := f.books.write(ctx, ledger.Edit{Put: reach.Enroll(f.books.ledger.View(), f.set.Router, tables)}); err != nil {
			return err
		}
	}
	if v := f.books.ledger.View(); v.Revision() != f.revision {
		f.revision = v.Revision()
		for table, feeds := range f.byLayout { // A dimension that was alone may be shared now.
			if len(feeds) > 0 {
				tables = append(tables, table)
			}
		}
	}
	byDimension := map[string][]ledger.Feeder{}
	for _, feeder := range f.books.ledger.View().Feeders("") {
		byDimension[feeder.Dimension] = append(byDimension[feeder.Dimension], feeder)
	}
	for _, table := range tables {
		f.byLayout[table] = f.describe(table, reach, byDimension)
	}
	return nil
}

func (f *feeds) describe(table *cdc.Table, reach *ledger.Reach, byDimension map[string][]ledger.Feeder) (feeds []*feed) {
	declared := reach.Table(table.Database, table.Name)
	healable := declared != nil
	if !healable {
		declared = table
	}
	for _, rule := range f.set.Rules(table.Database, table.Name) {
		feeder, _ := ledger.Get(f.books.ledger.View(), ledger.FeederOf(rule, table))
		feeders := byDimension[rule.SinkTable]
		feeds = append(feeds, &feed{
			Feeder: feeder, name: feeder.Name(), dimension: f.set.Dimension(rule.SinkTable), feeders: feeders,
			tracked: ledger.IsTracked(feeders), healable: healable, sharesKey: (healable || len(declared.Key) > 0) && !rule.HasPrimaryKey(declared),
			apart: tellsApart(rule, feeders), completed: healable && !reach.Direct && table.Complete && rule.Computes(),
		})
		f.lacks = f.lacks || !healable && f.books.Upstream != nil
		f.warnOfDatabases(rule, feeders)
	}
	return feeds
}

func tellsApart(rule tableprocess.Rule, feeders []ledger.Feeder) bool {
	var databases, tables, rules bool
	for _, f := range feeders {
		databases, tables, rules = databases || f.Database != feeders[0].Database, tables || f.Table != feeders[0].Table, rules || f.Rule != feeders[0].Rule
	}
	return !rules && rule.TellsApart(databases, tables)
}

func (f *feeds) warnOfDatabases(rule tableprocess.Rule, feeders []ledger.Feeder) {
	var databases []string
	for _, feeder := range feeders {
		if feeder.Rule == rule.Source() && !slices.Contains(databases, feeder.Database) {
			databases = append(databases, feeder.Database)
		}
	}
	if len(databases) > 1 && !ledger.ChoosesDatabases(f.set.config.Routing) && rule.SourceDatabase == "" && !rule.TellsApart(true, false) && !f.warned[rule.SourceTable] {
		f.warned[rule.SourceTable] = true
		f.books.Logger.Warn("two databases feed one dimension, and rows with one key overwrite each other: "+
			"unless they are shards, name the databases to take", "source_table", rule.SourceTable, "databases", strings.Join(databases, ","))
	}
}

// each calls visit with every routed change and its feed. The changes of sources[i] number counts[i].
func (f *feeds) each(sources []cdc.Change, counts []int, routed []cdc.Change, visit func(*feed, *cdc.Change)) {
	var feeds []*feed
	for i, n := range counts {
		if i == 0 || sources[i].Table != sources[i-1].Table {
			feeds = f.byLayout[sources[i].Table]
		}
		for j := range n {
			for _, feed := range feeds {
				if feed.dimension.RowLayout == routed[j].Table {
					visit(feed, &routed[j])
				}
			}
		}
		routed = routed[n:]
	}
}
