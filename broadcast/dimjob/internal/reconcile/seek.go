package reconcile

import (
	"context"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

// seeker finds the source rows that have a dimension's keys.
//
// MySQL cannot be asked for a key such as hmac(phone). For those tables it reads
// everything, and notes each key's primary key. The notes only show where to look:
// that no row has a key is known only from a new read, as one may have come since.
type seeker struct {
	sides     *Sides
	router    *tableprocess.Router
	dimension *tableprocess.Dimension
	tables    []*cdc.Table

	notes []map[string][][]string // for each table that has been read whole
	rows  cdc.RowBuilder
}

// sourceRow is a row that was sought, with rowkey.Of its key.
type sourceRow struct {
	cdc.Row
	id string
}

// keyOf returns a source row's key, and false if a part of it has no value.
func (s *seeker) keyOf(row cdc.Row) ([]string, bool) {
	key, _ := s.router.KeyOf(s.dimension, row, &s.rows)
	return KeyOf(key, s.dimension.Key)
}

// find returns each table's rows, whether or not they pass the filter.
func (s *seeker) find(ctx context.Context, keys [][]string) (found [][]sourceRow, err error) {
	seen := make(map[string]bool, len(keys))
	for _, key := range keys {
		seen[rowkey.Of(key)] = false
	}
	found = make([][]sourceRow, len(s.tables))
	take := func(table int, row cdc.Row, key []string) {
		id := rowkey.Of(key)
		if _, wanted := seen[id]; wanted {
			found[table], seen[id] = append(found[table], sourceRow{row, id}), true
		}
	}
	var opaque []int
	for i, table := range s.tables {
		by, values, ok := s.router.Seek(s.dimension, table, keys)
		if !ok && len(values) > 0 {
			opaque = append(opaque, i)
			by, values = primaryKey(table), s.noted(i, keys)
		}
		if len(values) == 0 {
			continue
		}
		rows, err := s.sides.FindSource(ctx, table, by, values)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if key, whole := s.keyOf(row); whole {
				take(i, row, key)
			}
		}
	}
	unseen := slices.ContainsFunc(keys, func(key []string) bool { return !seen[rowkey.Of(key)] })
	for _, i := range opaque {
		if err == nil && (unseen || s.notes[i] == nil) {
			err = s.scan(ctx, i, func() { found[i] = nil }, func(row cdc.Row, key []string) { take(i, row, key) })
		}
	}
	return found, err
}

func (s *seeker) noted(table int, keys [][]string) (values [][]string) {
	if s.notes == nil {
		s.notes = make([]map[string][][]string, len(s.tables))
	}
	for _, key := range keys {
		values = append(values, s.notes[table][rowkey.Of(key)]...)
	}
	return values
}

// scan reads a whole table, and calls begin before each attempt.
func (s *seeker) scan(ctx context.Context, table int, begin func(), visit func(cdc.Row, []string)) error {
	by := primaryKey(s.tables[table])
	return s.sides.readSource(ctx, s.tables[table], func(current *cdc.Table) error {
		begin()
		notes := map[string][][]string{}
		err := s.sides.Upstream.Scan(ctx, current, func(page []cdc.Row) error {
			for _, row := range page {
				key, whole := s.keyOf(row)
				if !whole {
					continue
				}
				visit(row, key)
				place, _ := KeyOf(row, by)
				for i := range place {
					place[i] = strings.Clone(place[i])
				}
				notes[rowkey.Of(key)] = append(notes[rowkey.Of(key)], place)
			}
			return nil
		})
		if err == nil && len(by) > 0 {
			s.notes[table] = notes
		}
		return err
	})
}

func primaryKey(table *cdc.Table) (names []string) {
	for _, column := range table.Key {
		names = append(names, table.Columns[column].Name)
	}
	return names
}
