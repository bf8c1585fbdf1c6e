package hbasestore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/hbase"
	"github.com/dimflow/dimflow/internal/store/storekit"
)

const (
	maxCellBytes = 10<<20 - 1<<10 // HBase's default limit, less room for the cell's header

	// parallelTables bounds the tables that a flush writes at a time, and so its requests' memory.
	parallelTables = 4
)

// Check implements [dim.Store].
func (s *Store) Check(w dim.Write) error {
	_, err := check(w)
	return err
}

// check returns a write's row key, or why it is refused.
func check(w dim.Write) (string, error) {
	if w.Row.IsZero() {
		return "", errors.New("hbase: the write has no row")
	}
	if err := storekit.CheckValues(w); err != nil {
		return "", refusal(w, err)
	}
	layout := w.Row.Table()
	parts := make([]string, 0, 4)
	for _, column := range layout.Key {
		parts = append(parts, w.Row.Value(column).String())
	}
	key, ok := rowKey(parts)
	switch {
	case key == "":
		return "", refusal(w, errors.New("its key is empty, which HBase does not allow"))
	case len(key) > hbase.MaxRowKey:
		return "", refusal(w, fmt.Errorf("its key has %d bytes, and the limit is %d", len(key), hbase.MaxRowKey))
	case !ok:
		return "", refusal(w, errors.New("its key holds a zero byte, which separates the parts of a row key"))
	case w.Delete || w.Row.Size() <= maxCellBytes:
		return key, nil
	}
	for i, column := range layout.Columns {
		if size := len(w.Row.Value(i).String()); size+len(key) > maxCellBytes {
			return "", refusal(w, fmt.Errorf("column %s has %d bytes, and the limit is %d with the key; take it out of the rule", column.Name, size, maxCellBytes))
		}
	}
	return key, nil
}

func refusal(w dim.Write, cause error) error {
	return fmt.Errorf("hbase: %s refuses the row: %w", w.Row.Table().Name, cause)
}

// group is the writes of one layout.
type group struct {
	*table
	qualifiers []string // of the layout's columns
	indexes    []int    // among all the writes
	keys       []string
}

// Apply implements [dim.Store]. The writes are not atomic, but each row's is.
func (s *Store) Apply(ctx context.Context, writes []dim.Write) ([]dim.Refusal, error) {
	if err := errors.Join(ctx.Err(), dim.FenceOf(ctx).Err()); err != nil {
		return nil, failed("write to", s.catalog.namespace, err)
	}
	refusals, err := s.apply(ctx, writes, s.catalog.get)
	if isOutdated(err) {
		refusals, err = s.apply(ctx, writes, s.catalog.read)
	}
	if err != nil {
		return nil, failed("write to", s.catalog.namespace, err)
	}
	s.refusals.Add(int64(len(refusals)))
	slices.SortFunc(refusals, func(a, b dim.Refusal) int { return a.Index - b.Index })
	return refusals, nil
}

// isOutdated reports whether an error may come of what was remembered of a table.
func isOutdated(err error) bool {
	return errors.Is(err, dim.ErrNoTable) || errors.Is(err, hbase.ErrNoFamily) || errors.Is(err, errNoColumn) || errors.Is(err, dim.ErrBadDefinition)
}

// lookUp is [catalog.get] or [catalog.read].
type lookUp func(ctx context.Context, name string) (*table, error)

func (s *Store) apply(ctx context.Context, writes []dim.Write, lookUp lookUp) (refusals []dim.Refusal, _ error) {
	groups := map[*cdc.Table]*group{}
	var tables []*table
	for i, w := range writes {
		key, err := check(w)
		if err != nil {
			refusals = append(refusals, dim.Refusal{Index: i, Err: err})
			continue
		}
		g := groups[w.Row.Table()]
		if g == nil {
			if g, err = s.newGroup(ctx, w.Row.Table(), lookUp); err != nil {
				return nil, fmt.Errorf("%s: %w", w.Row.Table().Name, err)
			}
			groups[w.Row.Table()], tables = g, append(tables, g.table)
		}
		g.indexes, g.keys = append(g.indexes, i), append(g.keys, key)
	}
	if fence := dim.FenceOf(ctx); len(groups) == 0 && (fence == nil || !fence.Pinned) {
		return refusals, nil
	}
	stamps, err := s.clock.take(ctx, tables...)
	if err != nil {
		return nil, err
	}
	var senders errgroup.Group
	senders.SetLimit(parallelTables)
	var mu sync.Mutex
	for _, g := range groups {
		senders.Go(func() error {
			refused, err := s.send(ctx, g, writes, stamps.of(g.table))
			mu.Lock()
			defer mu.Unlock()
			refusals = append(refusals, refused...)
			return err
		})
	}
	return refusals, senders.Wait()
}

func (s *Store) newGroup(ctx context.Context, layout *cdc.Table, lookUp lookUp) (*group, error) {
	wanted := storekit.TableOf(layout)
	t, err := lookUp(ctx, wanted.Name)
	if err == nil {
		_, err = t.pick(wanted.Columns)
	}
	if errors.Is(err, dim.ErrNoTable) || errors.Is(err, errNoColumn) {
		t, err = s.definer.restore(ctx, wanted.Name, wanted.Columns, err)
	}
	if err != nil {
		return nil, err
	}
	places, err := t.pick(wanted.Columns)
	g := &group{table: t}
	for _, place := range places {
		g.qualifiers = append(g.qualifiers, t.SpeltColumns[place])
	}
	return g, errors.Join(err, t.admits(wanted.Key))
}

func (s *Store) send(ctx context.Context, g *group, writes []dim.Write, stamp int64) ([]dim.Refusal, error) {
	refusals, err := s.client.Mutate(ctx, g.path, stamp, g.keys, func(i int, m *hbase.Mutation) {
		w := writes[g.indexes[i]]
		if w.Delete {
			m.DeleteRow()
			return
		}
		for column, qualifier := range g.qualifiers {
			if v := w.Row.Value(column); v.IsNull() {
				m.DeleteColumn(g.Family, qualifier)
			} else if !v.IsAbsent() {
				m.Put(g.Family, qualifier, v.String())
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", g.Name, err)
	}
	dim.ReportFenced(ctx, g.Name)
	for i, r := range refusals {
		index := g.indexes[r.Index]
		refusals[i] = dim.Refusal{Index: index, Err: refusal(writes[index], r.Err)}
	}
	if !dim.IsOwnTable(g.Name) {
		deletes := 0
		for _, index := range g.indexes {
			if writes[index].Delete {
				deletes++
			}
		}
		s.deletes.Add(int64(deletes))
		s.upserts.Add(int64(len(g.indexes) - deletes - len(refusals)))
	}
	return refusals, nil
}

// Truncate implements [dim.Store]. It deletes each row, so the table stays open to its readers.
func (s *Store) Truncate(ctx context.Context, table string) error {
	return failed("truncate", strings.ToUpper(table), s.truncate(ctx, table))
}

func (s *Store) truncate(ctx context.Context, name string) error {
	if err := dim.FenceOf(ctx).Err(); err != nil {
		return err
	}
	t, err := s.catalog.read(ctx, name)
	if errors.Is(err, dim.ErrNoTable) {
		t, err = s.definer.restore(ctx, name, nil, err)
	}
	if err != nil {
		return err
	}
	stamps, err := s.clock.take(ctx, t)
	if err != nil {
		return err
	}
	return s.client.Truncate(ctx, t.path, stamps.of(t))
}
