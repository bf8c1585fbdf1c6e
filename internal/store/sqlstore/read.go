package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

const (
	maxFindArgs  = 30_000 // SQLite takes 32,766 parameters
	maxFindBytes = 1 << 20
)

// Find implements [dim.Store].
func (s *Store) Find(ctx context.Context, table string, by []string, values [][]string) ([]cdc.Row, error) {
	table = strings.ToUpper(table)
	tuples, err := distinct(values, len(by))
	var found []cdc.Row
	if err == nil {
		err = s.reading(ctx, table, func(r reader) (err error) {
			found, err = r.find(ctx, by, tuples)
			return err
		})
	}
	if err != nil {
		return nil, s.failed("find in "+table, err)
	}
	return found, nil
}

// Scan implements [dim.Store].
func (s *Store) Scan(ctx context.Context, table string, after []string, limit int) ([]cdc.Row, error) {
	table = strings.ToUpper(table)
	var page []cdc.Row
	err := s.reading(ctx, table, func(r reader) (err error) {
		page, err = r.scan(ctx, after, limit)
		return err
	})
	if err != nil {
		return nil, s.failed("scan "+table, err)
	}
	return page, nil
}

// reader selects whole rows of one table.
type reader struct {
	*Store
	shape *Shape
	list  string // what to select
}

// reading first tries the remembered shape with SELECT *, whose result shows
// whether columns have come or gone. Only then does it ask the catalog.
func (s *Store) reading(ctx context.Context, table string, read func(reader) error) error {
	if shape := s.remembered(table); shape != nil && shape.plain {
		if err := read(reader{s, shape, "*"}); !isOutdated(err) {
			return err
		}
	}
	shape, err := s.describe(ctx, table)
	if err != nil {
		return err
	}
	return read(reader{s, shape, List(shape.Columns, func(c Column) string { return cmp.Or(c.Select, c.Quoted) })})
}

func (r reader) find(ctx context.Context, by []string, tuples [][]string) ([]cdc.Row, error) {
	columns, err := r.shape.pick(by)
	if err != nil {
		return nil, err
	}
	if r.shape.Direct != nil && isWholeKey(columns, r.shape) {
		return r.get(ctx, columns, tuples)
	}
	fields := make([]int, len(by))
	for i, name := range by {
		fields[i] = r.shape.index(name)
	}
	keysFirst := false
	if r.shape.plain && len(r.shape.key) > 0 && !slices.ContainsFunc(columns, func(c Column) bool { return c.KeySeq == 1 }) {
		err = r.bounded(ctx, func(ctx context.Context) (err error) {
			keysFirst, err = r.dialect.FindsKeysFirst(ctx, r.shape.Name)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	query := r.query
	if keysFirst {
		query = r.queryKeysFirst
	}
	var found []cdc.Row
	for chunk := range chunks(tuples, min(r.config.FindTuples, maxFindArgs/len(by)), maxFindBytes, tupleSize) {
		condition, args, err := r.dialect.Match(columns, chunk)
		if err != nil {
			return nil, err
		}
		if condition == "" {
			continue
		}
		rows, err := query(ctx, " WHERE "+condition, args)
		if err != nil {
			return nil, err
		}
		found = append(found, exactly(rows, fields, chunk)...)
	}
	return found, nil
}

func isWholeKey(columns []Column, shape *Shape) bool {
	return len(columns) == len(shape.key) && !slices.ContainsFunc(shape.key, func(c Column) bool { return !slices.Contains(columns, c) })
}

// get is find by the whole key, whose columns may be in any order.
func (r reader) get(ctx context.Context, columns []Column, tuples [][]string) (found []cdc.Row, _ error) {
	keys := tuples
	if !slices.Equal(columns, r.shape.key) {
		keys = make([][]string, len(tuples))
		for i, tuple := range tuples {
			keys[i] = make([]string, len(tuple))
			for j, c := range columns {
				keys[i][c.KeySeq-1] = tuple[j]
			}
		}
	}
	for chunk := range chunks(keys, r.config.FindTuples, maxFindBytes, tupleSize) {
		if !r.shape.own {
			r.queries.Add(1)
		}
		err := r.bounded(ctx, func(ctx context.Context) error {
			rows, err := r.shape.Direct.Get(ctx, r.shape.layout(), chunk)
			found = append(found, rows...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (r reader) scan(ctx context.Context, after []string, limit int) ([]cdc.Row, error) {
	key := r.shape.key
	switch {
	case len(key) == 0:
		return nil, errors.New("the table has no primary key to page by")
	case len(after) > 0 && len(after) != len(key):
		return nil, fmt.Errorf("after has %d values, and the key has %d columns", len(after), len(key))
	case limit <= 0:
		return nil, fmt.Errorf("the limit is %d; it must be positive", limit)
	}
	order := " ORDER BY " + Names(key) + " LIMIT " + strconv.Itoa(min(limit, 1<<31-1))
	if len(after) == 0 {
		return r.query(ctx, order, nil)
	}
	condition, args, err := r.dialect.After(key, after)
	if err != nil {
		return nil, err
	}
	return r.query(ctx, " WHERE "+condition+order, args)
}

func (r reader) query(ctx context.Context, clauses string, args []any) (found []cdc.Row, err error) {
	if !r.shape.own {
		r.queries.Add(1)
	}
	err = r.bounded(ctx, func(ctx context.Context) error {
		return r.dialect.Query(ctx, "SELECT "+r.list+" FROM "+r.shape.Quoted+clauses, args, func(rows *sql.Rows) error {
			if err := r.checkResult(rows); err != nil {
				return err
			}
			found = nil
			return ReadRows(rows, r.shape, func(row cdc.Row) error {
				found = append(found, row)
				return nil
			})
		})
	})
	return found, err
}

func (r reader) queryKeysFirst(ctx context.Context, clauses string, args []any) ([]cdc.Row, error) {
	var keys [][]string
	err := r.bounded(ctx, func(ctx context.Context) (err error) {
		keys, err = Texts(ctx, r.dialect, "SELECT "+Names(r.shape.key)+" FROM "+r.shape.Quoted+clauses, args...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return r.find(ctx, columnNames(r.shape.key), keys)
}

func (r reader) checkResult(rows *sql.Rows) error {
	if r.list != "*" {
		return nil
	}
	names, err := rows.Columns()
	if err != nil {
		return err
	}
	if !slices.EqualFunc(names, r.shape.Columns, func(name string, c Column) bool { return strings.ToUpper(name) == c.Name }) {
		return Faultf(NoColumn, "the table's columns have changed")
	}
	return nil
}

// distinct drops repeated tuples, and those that no stored text can equal.
func distinct(values [][]string, width int) ([][]string, error) {
	if width == 0 {
		return nil, errors.New("no column is named to find by")
	}
	seen := make(map[string]bool, len(values))
	tuples := make([][]string, 0, len(values))
	for i, tuple := range values {
		if len(tuple) != width {
			return nil, fmt.Errorf("tuple %d has %d values for %d columns", i, len(tuple), width)
		}
		id := rowkey.Of(tuple)
		if !seen[id] && !slices.ContainsFunc(tuple, func(s string) bool { return !utf8.ValidString(s) }) {
			seen[id] = true
			tuples = append(tuples, tuple)
		}
	}
	return tuples, nil
}

// exactly keeps the rows that equal a tuple byte for byte. A database may match
// more: by a collation, by padding, or as numbers.
func exactly(rows []cdc.Row, fields []int, tuples [][]string) []cdc.Row {
	wanted := make(map[string]bool, len(tuples))
	for _, tuple := range tuples {
		wanted[rowkey.Of(tuple)] = true
	}
	tuple := make([]string, len(fields))
	return slices.DeleteFunc(rows, func(row cdc.Row) bool {
		for i, field := range fields {
			if row.Value(field).IsNull() {
				return true
			}
			tuple[i] = row.Value(field).String()
		}
		return !wanted[rowkey.Of(tuple)]
	})
}

func tupleSize(tuple []string) (n int) {
	for _, part := range tuple {
		n += len(part)
	}
	return n
}
