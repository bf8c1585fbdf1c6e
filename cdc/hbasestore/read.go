package hbasestore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/store/hbase"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

// read runs a query, and again if it shows that the table has changed, or has columns that are new to us.
func (s *Store) read(ctx context.Context, name string, query func(*decoder) error) error {
	t, err := s.catalog.get(ctx, name)
	for again := false; err == nil; again = true {
		d := &decoder{table: t}
		if err = query(d); err == nil && len(d.unknown) == 0 || err != nil && (again || !isOutdated(err)) {
			break
		}
		if errors.Is(err, hbase.ErrNoFamily) {
			s.catalog.known.Delete(t.Name)
		}
		if t, err = s.catalog.read(ctx, name); err == nil {
			t = s.catalog.remember(t.with(d.unknown))
		}
	}
	return failed("read", strings.ToUpper(name), err)
}

// Find implements [dim.Store]. Unless by has the whole key, it scans the table.
func (s *Store) Find(ctx context.Context, table string, by []string, values [][]string) (rows []cdc.Row, err error) {
	if len(by) == 0 || slices.ContainsFunc(values, func(tuple []string) bool { return len(tuple) != len(by) }) {
		return nil, failed("read", table, errors.New("a search needs a column or more, and as many values in each tuple"))
	}
	err = s.read(ctx, table, func(d *decoder) error {
		places, err := d.pick(by)
		if err != nil {
			return err
		}
		rows = nil
		keys, isByKey := rowKeys(d.table, places, values)
		matches := func(cdc.Row) bool { return true }
		if !isByKey || len(places) > len(d.Key) {
			matches = matcher(places, values)
		}
		visit := func(_ int, cells []hbase.Cell) {
			if row := d.decode(cells); matches(row) {
				if !isByKey {
					row = row.Clone() // It would keep the rows that were passed over in memory.
				}
				rows = append(rows, row)
			}
		}
		if isByKey || len(values) == 0 {
			return s.client.Get(ctx, d.path, keys, visit, d.Family)
		}
		return s.client.Scan(ctx, d.path, hbase.Scan{Family: d.Family}, func(cells []hbase.Cell) error {
			visit(0, cells)
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return rows, nil
}

// rowKeys returns the distinct row keys of tuples, if the columns at places include the table's key.
func rowKeys(t *table, places []int, tuples [][]string) (keys []string, isByKey bool) {
	from := make([]int, len(t.Key))
	for i, column := range t.layout.Key {
		if from[i] = slices.Index(places, column); from[i] < 0 {
			return nil, false
		}
	}
	parts := make([]string, len(from))
	for _, tuple := range tuples {
		for i, at := range from {
			parts[i] = tuple[at]
		}
		if key, ok := rowKey(parts); ok {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), true
}

// matcher returns a test of whether a row's columns at places equal one of the tuples.
func matcher(places []int, tuples [][]string) func(cdc.Row) bool {
	wanted := make(map[string]bool, len(tuples))
	for _, tuple := range tuples {
		wanted[rowkey.Of(tuple)] = true
	}
	var key []byte
	return func(row cdc.Row) bool {
		key = key[:0]
		for _, place := range places {
			if row.Value(place).IsNull() {
				return false
			}
			key = rowkey.Append(key, row.Value(place).String())
		}
		return wanted[string(key)]
	}
}

// Scan implements [dim.Store].
func (s *Store) Scan(ctx context.Context, table string, after []string, limit int) (rows []cdc.Row, err error) {
	err = s.read(ctx, table, func(d *decoder) error {
		scan := hbase.Scan{Family: d.Family, Limit: limit}
		if limit <= 0 || after != nil && len(after) != len(d.Key) {
			return fmt.Errorf("a scan needs a limit above 0, and no key or all of (%s)", strings.Join(d.Key, ", "))
		} else if after != nil {
			scan.Start = strings.Join(after, keySeparator) + "\x00"
		}
		rows = nil
		return s.client.Scan(ctx, d.path, scan, func(cells []hbase.Cell) error {
			rows = append(rows, d.decode(cells))
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return rows, nil
}

// Count implements [dim.Store]. It reads every key.
func (s *Store) Count(ctx context.Context, table string) (count int64, err error) {
	err = s.read(ctx, table, func(d *decoder) error {
		count = 0
		return s.client.Scan(ctx, d.path, hbase.Scan{Family: d.Family, KeysOnly: true}, func([]hbase.Cell) error {
			count++
			return nil
		})
	})
	return count, err
}
