package storetest

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/dimflow/dimflow/cdc/dim"
)

// keyedByID returns a table with the key ID, and then the columns.
func keyedByID(name string, columns ...string) dim.Table {
	return dim.Table{Name: name, Columns: append([]string{"ID"}, columns...), Key: []string{"ID"}}
}

func absentTable(t *trial) {
	errs := map[string]error{"Truncate": t.store.Truncate(t.ctx, "items")}
	_, errs["Describe"] = t.store.Describe(t.ctx, "items")
	_, errs["Describe of an odd name"] = t.store.Describe(t.ctx, "it\"ems'; -- 😀")
	_, errs["Scan"] = t.store.Scan(t.ctx, "items", nil, 1)
	_, errs["Find"] = t.store.Find(t.ctx, "items", []string{"id"}, [][]string{{"1"}})
	_, errs["Apply"] = t.store.Apply(t.ctx, []dim.Write{upsert(items.Layout(), "a", "1")})
	if store, ok := t.store.(dim.Store); ok {
		plan, err := store.Plan(t.ctx, items)
		t.succeeds("Plan", err)
		t.expect(len(plan) > 0, "Plan gives nothing for a new table")
		t.equal("Tables after Plan", t.tables(store))
		_, errs["Count"] = store.Count(t.ctx, "items")
	}
	for method, err := range errs {
		t.fails(method, err, dim.ErrNoTable)
	}
}

func (t *trial) tables(store dim.Store) []string {
	names, err := store.Tables(t.ctx)
	t.succeeds("Tables", err)
	return names
}

func badDefinitions(t *trial) {
	for flaw, table := range map[string]dim.Table{
		"no name":                  keyedByID(""),
		"no key":                   {Name: "BAD", Columns: []string{"ID"}},
		"a key that is no column":  {Name: "BAD", Columns: []string{"A"}, Key: []string{"ID"}},
		"a column named twice":     keyedByID("BAD", "a", "A"),
		"a control character":      keyedByID("BAD", "A\x00"),
		"a name that is not UTF-8": keyedByID("BAD\xff"),
	} {
		_, err := t.store.Define(t.ctx, table)
		t.fails("Define with "+flaw, err, dim.ErrBadDefinition)
	}
}

func newTables(t *trial) {
	t.define(items)
	t.define(pairs)
}

func existingTable(t *trial) {
	described, err := t.store.Describe(t.ctx, "pairs-2")
	t.succeeds("Describe", err)
	t.equal("Describe, for the name and key,", append([]string{described.Name}, described.Key...), pairs.Name, "KEY", "ORDER")
	t.equal("Describe", sorted(described.Columns), sorted(pairs.Columns)...)

	fewer := dim.Table{Name: "items", Columns: []string{"id"}, Key: []string{"Id"}}
	t.equal("Define with fewer columns", sorted(t.define(fewer).Columns), sorted(items.Columns)...)

	rekeyed := dim.Table{Name: "ITEMS", Columns: items.Columns, Key: []string{"NAME"}}
	_, err = t.store.Define(t.ctx, rekeyed)
	t.fails("Define with another key", err, dim.ErrBadDefinition)
	_, err = t.store.Apply(t.ctx, []dim.Write{upsert(rekeyed.Layout(), "a", "1")})
	t.fails("Apply with another key", err, dim.ErrBadDefinition)

	if store, ok := t.store.(dim.Store); ok {
		t.equal("Tables", slices.DeleteFunc(t.tables(store), func(name string) bool { return name == "GONE" }), "ITEMS", "PAIRS-2", "RACED")
		plan, err := store.Plan(t.ctx, fewer)
		t.succeeds("Plan", err)
		t.equal("Plan with fewer columns", plan)
		plan, err = store.Plan(t.ctx, keyedByID("ITEMS", "EXTRA"))
		t.succeeds("Plan", err)
		t.expect(len(plan) > 0, "Plan gives nothing for a new column")
	}
}

// racingDefinitions has three processes create one table, then add overlapping columns.
func racingDefinitions(t *trial) {
	stores := []dim.Writer{t.open(), t.open(), t.open()}
	race := func(tables ...dim.Table) {
		var group errgroup.Group
		for i, store := range stores {
			group.Go(func() error {
				_, err := store.Define(t.ctx, tables[i%len(tables)])
				return err
			})
		}
		t.succeeds("Define", group.Wait())
	}
	race(keyedByID("RACED", "A"))
	t.apply(upsert(keyedByID("RACED", "A").Layout(), "1", "a"))
	reader := t.store
	t.equal("Find", t.find("RACED", "ID", "A,B", "1"), "a|<absent>")

	race(keyedByID("RACED", "B"), keyedByID("RACED", "B", "C"), keyedByID("RACED", "C", "B"))
	t.store = stores[0]
	t.apply(upsert(keyedByID("RACED", "C").Layout(), "1", "c"))
	t.store = reader
	t.equal("Find, after others have added columns,", t.find("RACED", "ID", "A,B,C", "1"), "a|<null>|c")
}

func droppedTable(t *trial) {
	if t.Drop == nil {
		return
	}
	table, reader := keyedByID("GONE", "A"), t.open()
	t.define(table)
	t.apply(upsert(table.Layout(), "1", "old"))
	_, err := reader.Find(t.ctx, "GONE", table.Key, [][]string{{"1"}})
	t.succeeds("Find", err)

	t.succeeds("Drop", t.Drop(t.ctx, "GONE"))
	_, err = reader.Find(t.ctx, "GONE", table.Key, [][]string{{"1"}})
	t.fails("Find", err, dim.ErrNoTable)

	var damaged []string
	t.ctx = dim.WithDamageHandler(t.ctx, func(_ context.Context, table, _ string) error {
		damaged = append(damaged, table)
		return nil
	})
	// One layout has a column more, as if that had been dropped too.
	t.apply(upsert(keyedByID("GONE", "A", "B").Layout(), "2", "new", "b"), upsert(table.Layout(), "3", "newer"))
	t.equal("Apply, for the damage that it reports,", slices.Compact(damaged), "GONE")
	t.store = reader
	t.equal("Scan", t.scan("GONE", 10, "ID,A,B"), "2|new|b", "3|newer|<null>")
}
