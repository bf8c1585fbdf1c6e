package storetest

import (
	"bytes"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

func (s suite) absentTable(t *testing.T) {
	ctx := t.Context()
	plan, err := s.store.Plan(ctx, Items)
	require.NoError(t, err)
	require.NotEmpty(t, plan)
	assert.Contains(t, plan[len(plan)-1], "CREATE TABLE")

	names, err := s.store.Tables(ctx)
	require.NoError(t, err)
	assert.Empty(t, names, "Plan changes nothing")

	errs := map[string]error{"Truncate": s.store.Truncate(ctx, "items")}
	_, errs["Describe"] = s.store.Describe(ctx, "items")
	_, errs["Describe of an odd name"] = s.store.Describe(ctx, "it\"ems'; -- 😀")
	_, errs["Count"] = s.store.Count(ctx, "items")
	_, errs["Scan"] = s.store.Scan(ctx, "items", nil, 1)
	_, errs["Find"] = s.store.Find(ctx, "items", []string{"id"}, [][]string{{"1"}})
	_, errs["Apply"] = s.store.Apply(ctx, []dim.Write{Upsert(Items.Layout(), "a", "1")})
	for method, err := range errs {
		assert.ErrorIs(t, err, dim.ErrNoTable, method)
		assert.False(t, cdc.IsRetryable(err), method)
	}
}

func (s suite) badDefinitions(t *testing.T) {
	id := []string{"ID"}
	for want, table := range map[string]dim.Table{
		"is empty":              {Columns: id, Key: id},
		"has no key":            {Name: "BAD", Columns: id},
		"not among the columns": {Name: "BAD", Columns: []string{"A"}, Key: id},
		"named twice":           {Name: "BAD", Columns: []string{"ID", "a", "A"}, Key: id},
		"control character":     {Name: "BAD", Columns: []string{"ID", "A\x00"}, Key: id},
		"not UTF-8":             {Name: "BAD\xff", Columns: id, Key: id},
	} {
		_, err := s.store.Define(t.Context(), table)
		assert.ErrorIs(t, err, dim.ErrBadDefinition, want)
		assert.ErrorContains(t, err, want)
		assert.False(t, cdc.IsRetryable(err), want)
		_, err = s.store.Plan(t.Context(), table)
		assert.ErrorIs(t, err, dim.ErrBadDefinition, want)
	}
}

func (s suite) defineShared(t *testing.T) {
	Define(t, s.store, Items)
	Define(t, s.store, Pairs)
}

func (s suite) existingTable(t *testing.T) {
	names, err := s.store.Tables(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"GONE", "ITEMS", "PAIRS-2", "RACED"}, names)

	described, err := s.store.Describe(t.Context(), "pairs-2")
	require.NoError(t, err)
	assert.Equal(t, Pairs.Name, described.Name)
	assert.Equal(t, Pairs.Key, described.Key)
	assert.ElementsMatch(t, Pairs.Columns, described.Columns)

	fewer := dim.Table{Name: "items", Columns: []string{"id"}, Key: []string{"Id"}}
	plan, err := s.store.Plan(t.Context(), fewer)
	require.NoError(t, err)
	assert.Empty(t, plan)
	stored, err := s.store.Define(t.Context(), fewer)
	require.NoError(t, err)
	assert.ElementsMatch(t, Items.Columns, stored.Columns, "nothing is dropped")

	plan, err = s.store.Plan(t.Context(), dim.Table{Name: "ITEMS", Columns: []string{"ID", "EXTRA"}, Key: Items.Key})
	require.NoError(t, err)
	require.Len(t, plan, 1)
	assert.Regexp(t, `^ALTER TABLE .*ITEMS.* ADD .*EXTRA`, plan[0])

	rekeyed := dim.Table{Name: "ITEMS", Columns: Items.Columns, Key: []string{"NAME"}}
	_, err = s.store.Define(t.Context(), rekeyed)
	assert.ErrorIs(t, err, dim.ErrBadDefinition)
	assert.ErrorContains(t, err, "the key (ID), not (NAME)")
	_, err = s.store.Apply(t.Context(), []dim.Write{Upsert(rekeyed.Layout(), "a", "1")})
	assert.ErrorIs(t, err, dim.ErrBadDefinition)
}

// races has three processes create one table, then add overlapping columns.
func (s suite) races(t *testing.T) {
	stores := []dim.Store{s.Open(t, nil), s.Open(t, nil), s.Open(t, nil)}
	race := func(extra ...[]string) {
		var group sync.WaitGroup
		for i, store := range stores {
			group.Go(func() {
				table := dim.Table{Name: "RACED", Columns: append([]string{"ID", "A"}, extra[i]...), Key: []string{"ID"}}
				stored, err := store.Define(t.Context(), table)
				assert.NoError(t, err)
				assert.Subset(t, stored.Columns, table.Columns)
			})
		}
		group.Wait()
	}
	race(nil, nil, nil)
	Apply(t, stores[0], Upsert(dim.Table{Name: "RACED", Columns: []string{"ID", "A"}, Key: []string{"ID"}}.Layout(), "1", "a"))
	reader := s.Open(t, nil)
	require.Equal(t, []string{"a|<absent>"}, Texts(Find(t, reader, "RACED", "ID", "1"), "A", "B"))

	race([]string{"B"}, []string{"B", "C"}, []string{"C", "B"})
	Apply(t, stores[0], Upsert(dim.Table{Name: "RACED", Columns: []string{"ID", "C"}, Key: []string{"ID"}}.Layout(), "1", "c"))
	assert.Equal(t, []string{"a|<null>|c"}, Texts(Find(t, reader, "RACED", "ID", "1"), "A", "B", "C"),
		"a reader sees the columns that others have added")
}

func (s suite) repair(t *testing.T) {
	var log bytes.Buffer
	store := s.Open(t, slog.New(slog.NewTextHandler(&log, nil)))
	table := dim.Table{Name: "GONE", Columns: []string{"ID", "A"}, Key: []string{"ID"}}
	layout := Define(t, store, table)
	assert.Contains(t, log.String(), "CREATE TABLE")
	Apply(t, store, Upsert(layout, "1", "old"))
	reader := s.Open(t, nil)
	require.Len(t, Find(t, reader, "GONE", "ID", "1"), 1)

	s.Drop(t, "GONE")
	_, err := reader.Find(t.Context(), "GONE", []string{"ID"}, [][]string{{"1"}})
	assert.ErrorIs(t, err, dim.ErrNoTable)

	// The layout has a column more, as if that had been dropped too.
	table.Columns = append(slices.Clone(table.Columns), "B")
	Apply(t, store, Upsert(table.Layout(), "2", "new", "b"), Upsert(layout, "3", "newer"))
	assert.Equal(t, []string{"2|new|b", "3|newer|<null>"}, Texts(ScanAll(t, reader, "GONE", 10), "ID", "A", "B"))
	assert.Contains(t, log.String(), "level=WARN")
}
