package hbasestore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/hbase"
)

const (
	// A reader looks at this many rows of a table that the catalog lacks.
	sampleRows = 1000

	// The job that takes such a table over reads all of it, for up to this long, as a column may be NULL in most rows.
	surveyTime = 30 * time.Second
)

// survey is what the rows of another job's table show of its columns and key.
type survey struct {
	rows       int
	family     string
	qualifiers []string
	cells      map[string]*cellCounts // by qualifier
	phoenix    bool
}

// cellCounts says how many of a column's cells there are, and how many equal their row's key.
type cellCounts struct{ all, keys int }

var errEnough = errors.New("enough rows")

// survey reads a family of a table, or with none the usual one or else its first. A limit of 0 is all the rows.
func (c *catalog) survey(ctx context.Context, name, family string, limit int) (*survey, error) {
	s := &survey{family: family, cells: map[string]*cellCounts{}}
	start := time.Now()
	err := c.client.Scan(ctx, c.path(name), hbase.Scan{Family: family, Limit: limit}, func(cells []hbase.Cell) error {
		if s.add(cells); time.Since(start) > surveyTime {
			return errEnough
		}
		return nil
	})
	if err != nil && !errors.Is(err, errEnough) {
		return nil, err
	}
	if s.phoenix {
		return nil, badDefinition("%s is a table of Phoenix's; use a phoenix:// address, or another namespace", c.path(name))
	}
	return s, nil
}

func (s *survey) add(cells []hbase.Cell) {
	if s.rows++; s.family == "" {
		usual := slices.IndexFunc(cells, func(cell hbase.Cell) bool { return string(cell.Family) == usualFamily })
		s.family = string(cells[max(0, usual)].Family)
	}
	for _, cell := range cells {
		// Phoenix puts this cell in every row.
		s.phoenix = s.phoenix || string(cell.Qualifier) == "\x00\x00\x00\x00" || string(cell.Qualifier) == "_0" && string(cell.Value) == "x"
		counts := s.cells[string(cell.Qualifier)]
		if string(cell.Family) != s.family || counts == nil && len(s.cells) >= maxColumns {
			continue
		} else if counts == nil {
			counts = &cellCounts{}
			s.cells[string(cell.Qualifier)], s.qualifiers = counts, append(s.qualifiers, string(cell.Qualifier))
		}
		if counts.all++; string(cell.Value) == string(cell.Row) {
			counts.keys++
		}
	}
}

// allows reports whether a column can be the key: none of its cells differs from its row's key.
func (s *survey) allows(column string) bool {
	return !slices.ContainsFunc(s.qualifiers, func(q string) bool { return strings.ToUpper(q) == column && s.cells[q].keys < s.cells[q].all })
}

// key returns the qualifier of the column that every row has its key in, or else a name for the row key.
func (s *survey) key() string {
	found := slices.DeleteFunc(slices.Clone(s.qualifiers), func(q string) bool { return s.cells[q].keys < s.rows })
	switch id := slices.IndexFunc(found, func(q string) bool { return strings.EqualFold(q, "id") }); {
	case len(found) > 0:
		return found[max(0, id)]
	case s.allows("ID"):
		return "id"
	}
	return "rowkey"
}

// infer returns a table that the catalog lacks.
func (c *catalog) infer(ctx context.Context, name string) (*table, error) {
	s, err := c.survey(ctx, name, "", sampleRows)
	if err != nil {
		return nil, err
	} else if s.rows == 0 {
		return nil, fmt.Errorf("%w: %s is empty and no job has defined it, so its key is unknown", dim.ErrNoTable, c.path(name))
	}
	key := s.key()
	return newTable(c.namespace, name, s.family, []string{strings.ToUpper(key)}, append([]string{key}, s.qualifiers...)), nil
}
