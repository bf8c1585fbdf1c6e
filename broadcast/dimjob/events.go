package dimjob

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/cdc"
)

// tableEvents acts on what happens to whole source tables.
type tableEvents struct {
	sides         *reconcile.Sides
	sink          cdc.Sink
	stats         *counters
	pruner        *pruner
	snapshotAgain func(cdc.TableFilter)
	databases     map[string][]string // that each source table's rows came from
}

func (e *tableEvents) handle(ctx context.Context, set *ruleSet, c *cdc.Change) error {
	switch {
	case len(set.Rules(c.Table.Database, c.Table.Name)) == 0:
	case c.Op == cdc.OpTruncate && !e.sides.KeepDeleted:
		return e.truncate(ctx, set, c)
	case c.Op == cdc.OpSnapshotStart:
		e.pruner.restart(c.Table)
		return e.pruner.advance(ctx, set, c.Table, 2*prunePage)
	case c.Op == cdc.OpSnapshotEnd:
		e.stats.bootstrapped(strings.ToLower(c.Table.Name))
		return e.pruner.finish(ctx, set, c.Table)
	case c.Op != cdc.OpSchema:
	case c.Schema.Action == cdc.DropTable:
		e.sides.Logger.Warn("a source table was dropped; its dimension stays as it is", "table", c.Table.String())
	case c.Schema.Action == cdc.CreateTable: // Rows of a dropped table of this name may remain.
		return e.pruner.finish(ctx, set, c.Table)
	case c.Schema.Action != cdc.AlterTable || !altersKeptColumn(set, c):
	case e.sides.Upstream != nil:
		e.snapshotAgain(func(database, table string) bool { return database == c.Table.Database && table == c.Table.Name })
	default:
		e.stats.addNeedBootstrap([]string{strings.ToLower(c.Table.Name)})
		e.sides.Logger.Warn("a column that a rule keeps was altered: bootstrap the table, as dimctl bootstrap does", "table", c.Table.String())
	}
	return nil
}

// truncate empties the table's dimensions, but for the rows that other tables feed them.
func (e *tableEvents) truncate(ctx context.Context, set *ruleSet, c *cdc.Change) error {
	sources, err := e.sides.SourceTables(ctx)
	routed, _ := set.Route(nil, c, nil)
	var rejects cdc.Rejects
	for i := 0; i < len(routed) && err == nil; i++ {
		d := set.Dimension(routed[i].Table.Name)
		switch databases := e.databases[d.Rules[0].SourceTable]; {
		case len(d.Rules) == 1 && len(set.Feeders(d.Rules[0], sources)) < 2 && len(without(databases, c.Table.Database)) == 0:
			e.sides.Logger.Info("emptying a dimension, as its source was truncated", "table", d.Name)
			err = rejects.Collect(e.sink.Write(ctx, routed[i:i+1]))
		case e.sides.Upstream != nil:
			e.pruner.restart(c.Table)
			err = rejects.Collect(e.pruner.finish(ctx, set, c.Table))
		default:
			rejects = append(rejects, c.Reject(fmt.Errorf("%s was truncated, but other tables feed %s too, and its rows "+
				"do not say where they came from: remove them with dimctl verify -repair", c.Table, d.Name)))
		}
	}
	return cmp.Or(err, rejects.Err())
}

func without(names []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other == name })
}

// noteRows learns the databases that feed each dimension, and keeps the pruner level with the snapshots.
func (e *tableEvents) noteRows(ctx context.Context, set *ruleSet, changes []cdc.Change) error {
	var rejects cdc.Rejects
	for i := 0; i < len(changes); {
		table, reads := changes[i].Table, 0
		for ; i < len(changes) && changes[i].Table == table; i++ {
			if changes[i].Op == cdc.OpRead {
				reads++
			}
		}
		if name := strings.ToLower(table.Name); !slices.Contains(e.databases[name], table.Database) && set.Wants(table.Database, name) {
			if e.databases[name] = append(e.databases[name], table.Database); len(e.databases[name]) == 2 {
				e.sides.Logger.Warn("two databases feed one dimension, and rows with one key overwrite each other: "+
					"unless they are shards, name the databases to take", "source_table", name, "databases", strings.Join(e.databases[name], ","))
			}
		}
		if reads > 0 {
			if err := rejects.Collect(e.pruner.advance(ctx, set, table, reads)); err != nil {
				return err
			}
		}
	}
	return rejects.Err()
}

func altersKeptColumn(set *ruleSet, c *cdc.Change) bool {
	for _, rule := range set.Rules(c.Table.Database, c.Table.Name) {
		for _, name := range rule.Columns {
			if c.Schema.Old != nil && !reflect.DeepEqual(valueForm(c.Schema.Old, name), valueForm(c.Table, name)) {
				return true
			}
		}
	}
	return false
}

// valueForm returns the parts of a column's declaration whose change can rewrite its values.
func valueForm(table *cdc.Table, name string) *cdc.Column {
	i := table.Index(name)
	if i < 0 {
		return nil
	}
	c := table.Columns[i]
	form := &cdc.Column{Type: c.Type, Scale: c.Scale, NotNull: c.NotNull, Generated: c.Generated, Labels: c.Labels}
	if c.Type == cdc.TypeBinary {
		form.Length = c.Length // It is padded to that.
	}
	return form
}
