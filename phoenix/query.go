package phoenix

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
	"github.com/dimflow/dimflow/internal/store/structscan"
)

// Query runs a SELECT, and returns each row as a map from its columns' labels,
// which Phoenix puts in upper case. Write ? for each argument, and name tables
// with their schema. The whole result is held in memory.
//
// A value is nil, or a string, int64, float64, bool, []byte or, for a TIMESTAMP,
// a [time.Time] in UTC. A DECIMAL, DATE or TIME is its text, and an ARRAY is JSON
// text. A DATE comes without its time of day, unless it is cast to TIMESTAMP.
func (s *Store) Query(ctx context.Context, query string, args ...any) ([]map[string]any, error) {
	var found []map[string]any
	err := s.query(ctx, query, args, func(rows *sql.Rows) error {
		labels, err := rows.Columns()
		if err != nil {
			return err
		}
		values, cells := make([]any, len(labels)), make([]any, len(labels))
		for i := range cells {
			cells[i] = &values[i]
		}
		for rows.Next() {
			if err := rows.Scan(cells...); err != nil {
				return err
			}
			row := make(map[string]any, len(labels))
			for i, label := range labels {
				row[label] = values[i]
			}
			if len(row) < len(labels) {
				return sqlstore.Faultf(sqlstore.Fatal, "two columns have one label; rename one with AS")
			}
			found = append(found, row)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

// QueryAs is [Store.Query] into structs.
//
// A field takes the column that its `db` tag names, or else the one with its own
// name, in any letter case and ignoring underscores. Text is parsed into numbers,
// bools and times (in UTC). NULL leaves a string empty, and for other types needs
// a pointer or a [sql.Null]. A field with no column is an error, unless it is
// tagged `db:"-"` or `db:",optional"`.
func QueryAs[T any](ctx context.Context, store *Store, query string, args ...any) ([]T, error) {
	var scanner structscan.Scanner[T]
	var found []T
	err := store.query(ctx, query, args, func(rows *sql.Rows) error {
		return sqlstore.ReadRows(rows, nil, func(row cdc.Row) error {
			var item T
			if err := scanner.Scan(row, &item); err != nil {
				return sqlstore.Faultf(sqlstore.Fatal, "row %d: %w", len(found)+1, err)
			}
			found = append(found, item)
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

func (s *Store) query(ctx context.Context, query string, args []any, read func(*sql.Rows) error) error {
	s.dialect.ownQueries.Add(1)
	if err := sqlstore.Query(ctx, s.dialect.db, query, args, read); err != nil {
		return fmt.Errorf("phoenix: query: %w", s.engine.Explain(ctx, err))
	}
	return nil
}
