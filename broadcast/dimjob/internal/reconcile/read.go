package reconcile

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

// DuplicateKeys is what is said of keys that several source rows have.
const DuplicateKeys = "several source rows have one key, and the last one written wins: correct sink_pk, or, " +
	"if the ids of shards collide, add source_database() AS db and source_table() AS tbl to sink_columns, and db and tbl to sink_pk"

// State is what the two sides held under one key.
type State struct {
	Key    []string
	Stored cdc.Row // zero if the store has none

	// Sources are MySQL's rows as the job would write them: more than one if
	// several tables feed the dimension, or the key is not unique.
	Sources []cdc.Row

	// Duplicate says that two of Sources compete for a column.
	Duplicate bool

	feeder   *cdc.Table // the first that has the key, whether or not the rules keep its row
	keeper   *cdc.Table // the first whose row they keep
	retained bool       // by the job's step, though no feeder has the key
	spared   bool       // as it may be of a feeder that is out of reach
	rejected error      // by the job's step
}

// Read returns the states of distinct keys.
func (t *Table) Read(ctx context.Context, keys [][]string) ([]State, error) {
	states, err := t.readStored(ctx, keys)
	if err != nil {
		return nil, err
	}
	return states, t.addSources(ctx, states)
}

// InSource reports whether MySQL has the key, whether or not the rules keep its row.
func (s *State) InSource() bool { return s.feeder != nil }

// Feeder returns the source table that has the key, or nil.
func (s *State) Feeder() *cdc.Table { return cmp.Or(s.keeper, s.feeder) }

func (t *Table) readStored(ctx context.Context, keys [][]string) ([]State, error) {
	stored, err := t.FindStored(ctx, keys)
	if err != nil {
		return nil, err
	}
	states := make([]State, len(keys))
	for i, key := range keys {
		states[i] = State{Key: key, Stored: stored[rowkey.Of(key)]}
	}
	return states, nil
}

// FindStored returns rows by rowkey.Of their keys.
func (t *Table) FindStored(ctx context.Context, keys [][]string) (map[string]cdc.Row, error) {
	if !t.exists || len(keys) == 0 {
		return nil, nil
	}
	var rows []cdc.Row
	err := t.sides.Do(ctx, "read "+t.Name, func() (err error) {
		rows, err = t.sides.Store.Find(ctx, t.Name, t.Key, keys)
		return err
	})
	byKey := make(map[string]cdc.Row, len(rows))
	for _, row := range rows {
		byKey[rowkey.Of(dim.Key(row))] = row
	}
	return byKey, err
}

// KeysWith returns the distinct keys of the rows, on either side, whose columns have one of some tuples.
func (t *Table) KeysWith(ctx context.Context, by []string, values [][]string) (keys [][]string, err error) {
	var rows []cdc.Row
	if slices.EqualFunc(by, t.Key, strings.EqualFold) {
		keys = slices.Clone(values)
	} else {
		err = t.sides.Do(ctx, "read "+t.Name, func() (err error) {
			rows, err = t.sides.Store.Find(ctx, t.Name, by, values)
			return err
		})
		for i := 0; i < len(t.feeders) && err == nil; i++ {
			var more []cdc.Row
			if !slices.ContainsFunc(by, func(name string) bool { return t.feeders[i].Index(name) < 0 }) {
				more, err = t.sides.FindSource(ctx, t.feeders[i], by, values)
			}
			for _, row := range more {
				key, _ := t.router.KeyOf(t.Dimension, row, &t.seeker.rows)
				rows = append(rows, key)
			}
		}
	}
	for _, row := range rows {
		if key, whole := KeyOf(row, t.Key); whole {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, slices.Compare)
	return slices.CompactFunc(keys, slices.Equal), err
}

// StoredPage returns the states of up to limit stored rows past a key. Fewer mean the table's end.
func (t *Table) StoredPage(ctx context.Context, after []string, limit int) ([]State, error) {
	if !t.exists {
		return nil, nil
	}
	var states []State
	err := t.sides.Do(ctx, "read "+t.Name, func() error {
		page, err := t.sides.Store.Scan(ctx, t.Name, after, limit)
		for _, row := range page {
			states = append(states, State{Key: dim.Key(row), Stored: row})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return states, t.addSources(ctx, states)
}

// SourcePage is what some of MySQL's rows come to in the store.
type SourcePage struct {
	Rows    int
	Sought  int       // the keys of those that pass the filter
	Absent  []State   // of the keys that the store lacks
	Keyless []cdc.Row // the keys, with NULL in them, of rows that pass the filter
	Feeder  *cdc.Table
}

// WalkSources seeks each of MySQL's rows in the store, up to limit at a time.
func (t *Table) WalkSources(ctx context.Context, limit int, visit func(SourcePage) error) error {
	for _, feeder := range t.feeders {
		if err := t.WalkSource(ctx, feeder, limit, visit); err != nil {
			return err
		}
	}
	return nil
}

// WalkSource is WalkSources for one of the feeders.
func (t *Table) WalkSource(ctx context.Context, feeder *cdc.Table, limit int, visit func(SourcePage) error) error {
	return t.sides.readSource(ctx, feeder, func(current *cdc.Table) error {
		return t.sides.Upstream.Scan(ctx, current, InPages(limit, func(rows []cdc.Row) error {
			page, err := t.sourcePage(ctx, feeder, rows)
			if err != nil {
				return err
			}
			return visit(page)
		}))
	})
}

func (t *Table) sourcePage(ctx context.Context, feeder *cdc.Table, rows []cdc.Row) (SourcePage, error) {
	page := SourcePage{Rows: len(rows), Feeder: feeder}
	keys, seen := make([][]string, 0, len(rows)), make(map[string]bool, len(rows))
	for _, row := range rows {
		keyRow, passes := t.router.KeyOf(t.Dimension, row, &t.seeker.rows)
		if key, whole := KeyOf(keyRow, t.Key); !passes {
			continue
		} else if !whole {
			page.Keyless = append(page.Keyless, keyRow)
		} else if id := rowkey.Of(key); !seen[id] {
			keys, seen[id] = append(keys, key), true
		}
	}
	page.Sought = len(keys)
	stored, err := t.FindStored(ctx, keys)
	if err != nil {
		return page, err
	}
	for _, key := range keys {
		if stored[rowkey.Of(key)].IsZero() {
			page.Absent = append(page.Absent, State{Key: key})
		}
	}
	err = t.addSources(ctx, page.Absent)
	// A key that several tables have is the first one's to report.
	page.Absent = slices.DeleteFunc(page.Absent, func(s State) bool { return s.keeper != feeder })
	return page, err
}

// addSources reads MySQL's rows into states, whose keys are distinct.
func (t *Table) addSources(ctx context.Context, states []State) error {
	if len(states) == 0 {
		return nil
	}
	keys, byKey := make([][]string, len(states)), make(map[string]*State, len(states))
	for i := range states {
		keys[i], byKey[rowkey.Of(states[i].Key)] = states[i].Key, &states[i]
	}
	found, err := t.seeker.find(ctx, keys)
	if err != nil {
		return err
	}
	if err := t.sides.Do(ctx, "run the job's step", func() error { return t.judge(ctx, states, byKey, found) }); err != nil {
		return err
	}
	return t.spare(ctx, states)
}

// judge puts the rows that were found in each feeder through the pipeline.
func (t *Table) judge(ctx context.Context, states []State, byKey map[string]*State, found [][]sourceRow) (err error) {
	var builder cdc.RowBuilder
	for i := range states {
		states[i] = State{Key: states[i].Key, Stored: states[i].Stored}
	}
	for i, feeder := range t.feeders {
		for _, source := range found[i] {
			s := byKey[source.id]
			s.feeder = cmp.Or(s.feeder, feeder)
			var rejects cdc.Rejects
			row, err := t.router.Read(ctx, t.Dimension, source.Row, &builder)
			if err = rejects.Collect(err); err != nil {
				return err
			} else if len(rejects) > 0 {
				s.rejected = rejects[0].Err
			}
			if !row.IsZero() {
				s.Duplicate = s.Duplicate || len(s.Sources) > 0 && (len(t.Rules) == 1 || t.competes(row, s.Sources))
				s.Sources, s.keeper = append(s.Sources, row), cmp.Or(s.keeper, feeder)
			}
		}
	}
	for i := 0; i < len(states) && err == nil; i++ {
		if s := &states[i]; s.feeder == nil && !s.Stored.IsZero() {
			s.retained, err = t.router.Retains(ctx, s.Stored)
		}
	}
	return err
}

// competes reports whether a row has a column besides the key that one of others has too.
func (t *Table) competes(row cdc.Row, others []cdc.Row) bool {
	for column := range row.Len() {
		if !slices.Contains(t.RowLayout.Key, column) && row.Value(column).Kind() > cdc.KindNull &&
			slices.ContainsFunc(others, func(other cdc.Row) bool { return !other.Value(column).IsAbsent() }) {
			return true
		}
	}
	return false
}

// KeyOf returns a source or dimension row's key, and false if a part of it has no value.
func KeyOf(row cdc.Row, columns []string) (key []string, whole bool) {
	key, whole = make([]string, len(columns)), true
	for i, name := range columns {
		v := dim.Text(row.Get(name))
		key[i], whole = v.String(), whole && v.Kind() == cdc.KindText
	}
	return key, whole
}

// InPages cuts another's pages down to size.
func InPages[T any](size int, visit func([]T) error) func([]T) error {
	return func(all []T) error {
		for page := range slices.Chunk(all, size) {
			if err := visit(page); err != nil {
				return err
			}
		}
		return nil
	}
}
