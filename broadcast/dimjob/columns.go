package dimjob

import (
	"cmp"
	"maps"
	"slices"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
)

// columnTypes learns the JSON types of the dimensions' columns, which the store
// keeps as text, so that joins can print a number as a number.
type columnTypes struct {
	ledger *ledger.Ledger

	set     *ruleSet
	job     string
	unseen  map[*cdc.Table][]int         // each layout's columns that have had no value yet
	taken   map[[2]string]bool           // the dimensions and feeders that have been marked as this job's
	pending map[[2]string]ledger.Columns // for the next flush
}

func (c *columnTypes) begin(set *ruleSet, job string) {
	if c.set, c.job, c.unseen, c.taken = set, job, map[*cdc.Table][]int{}, map[[2]string]bool{}; c.pending == nil {
		c.pending = map[[2]string]ledger.Columns{}
	}
}

// declare learns from MySQL's own tables.
func (c *columnTypes) declare(tables []*cdc.Table) {
	for _, table := range c.set.taken(tables) {
		c.learn(cdc.NewRow(table))
	}
}

// sample learns from the first change, and from each that is the first to give a column a value.
func (c *columnTypes) sample(changes []cdc.Change) {
	if len(c.unseen) > maxFeeds {
		clear(c.unseen)
	}
	var unseen []int
	for i := range changes {
		row, known := changes[i].Row(), true
		if i == 0 || changes[i].Table != changes[i-1].Table {
			unseen, known = c.unseen[changes[i].Table]
		}
		hasValue := func(column int) bool { return row.Value(column).Kind() > cdc.KindNull }
		if row.IsZero() || i > 0 && known && !slices.ContainsFunc(unseen, hasValue) {
			continue
		}
		for column := 0; !known && column < len(row.Table().Columns); column++ {
			unseen = append(unseen, column)
		}
		unseen = slices.DeleteFunc(unseen, hasValue)
		c.unseen[changes[i].Table] = unseen
		c.learn(row)
	}
}

func (c *columnTypes) learn(row cdc.Row) {
	source := row.Table()
	declared := source.Complete && !slices.ContainsFunc(source.Columns, func(column cdc.Column) bool { return column.Type == cdc.TypeUnknown })
	for _, rule := range c.set.Rules(source.Database, source.Name) {
		d, id := c.set.Dimension(rule.SinkTable), [2]string{rule.SinkTable, ledger.FeederOf(rule, source).Name()}
		old, isPending := c.pending[id]
		if !isPending {
			old, _ = ledger.Get(c.ledger.View(), ledger.Columns{Dimension: id[0], Feeder: id[1]})
		}
		entry := ledger.Columns{Dimension: id[0], Feeder: id[1], Job: old.Job, Types: map[string]ledgertable.Type{}, Declared: old.Declared || declared}
		if !c.taken[id] { // Only once, or two jobs would take it from each other without end.
			c.taken[id], entry.Job = true, cmp.Or(c.job, old.Job)
		}
		for i, kind := range c.set.Kinds(d, row) {
			name, seen := d.RowLayout.Columns[i].Name, ledgertable.TypeOf(kind)
			switch was := old.Types[name]; {
			case declared:
				seen = cmp.Or(seen, was)
			case old.Declared:
				seen = cmp.Or(was, seen)
			default:
				seen = was.Or(seen)
			}
			if seen != "" {
				entry.Types[name] = seen
			}
		}
		if entry.Job != old.Job || entry.Declared != old.Declared || !maps.Equal(entry.Types, old.Types) {
			c.pending[id] = entry
		}
	}
}

func (c *columnTypes) entries() (entries []ledger.Entry) {
	for _, entry := range c.pending {
		entries = append(entries, entry)
	}
	return entries
}

func (c *columnTypes) written() { clear(c.pending) }
