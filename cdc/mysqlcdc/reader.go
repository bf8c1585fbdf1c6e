package mysqlcdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
	"github.com/dimflow/dimflow/internal/conn/mysqlurl"
)

const tuplesPerQuery = 250

// Reader reads tables as they are now, in the values that a [Source] gives. It
// is a [dim.Upstream] and a [dim.Watcher], and safe for concurrent use. If DDL has
// outdated the layout that Find or Scan is given, the error is retryable: list the tables again.
type Reader struct {
	config *settings
	server *mysqlschema.Server
	pool   *wire.Pool
	shown  sync.Map // *shownLayout, by name
}

var _ dim.Upstream = (*Reader)(nil)

// NewReader connects. Of the config it uses Address, Tables, Exclude, Timeout,
// SnapshotWorkers for the number of connections, and ChunkRows and SnapshotRate for Scan;
// for Watch, also TempDir, Retry and Logger. With neither Tables nor a database in
// the address, it reads every database.
func NewReader(ctx context.Context, config Config) (*Reader, error) {
	if address, err := mysqlurl.Parse(config.Address); err == nil && address.Database == "" && len(config.Tables) == 0 {
		config.Tables = []string{"*.*"}
	}
	settings, err := newSettings(config)
	if err != nil {
		return nil, wrap(err)
	}
	r := &Reader{config: settings, pool: wire.NewPool(settings.dialer, settings.SnapshotWorkers)}
	if err := r.do(ctx, func(c *wire.Conn) (err error) { r.server, err = mysqlschema.Describe(c); return err }); err != nil {
		return nil, wrap(err)
	}
	settings.filter.ignoreCase = r.server.LowerCaseNames
	return r, nil
}

func (r *Reader) do(ctx context.Context, f func(*wire.Conn) error) error {
	return r.pool.Do(ctx, func(c *wire.Conn) error {
		c.SetTimeout(10 * r.config.Timeout)
		return f(c)
	})
}

// read runs a query for a table's rows, and then sees that they were read under the right layout.
func (r *Reader) read(ctx context.Context, table *cdc.Table, query func(*wire.Conn) error) error {
	return r.confirm(ctx, table, r.do(ctx, query))
}

// confirm returns a retryable error if DDL has outdated a layout, and otherwise the error of a read under it.
func (r *Reader) confirm(ctx context.Context, table *cdc.Table, readErr error) error {
	err := readErr
	if !isMissing(err) && !cdc.IsRetryable(err) {
		err = cmp.Or(r.do(ctx, func(c *wire.Conn) error { return r.checkLayout(c, table) }), readErr)
	}
	if isMissing(err) {
		return cdc.Retryable(err)
	}
	return err
}

// shownLayout is a table's layout, for as long as the server shows its columns the same.
type shownLayout struct {
	columns [][]string
	table   *mysqlschema.Table
}

func (r *Reader) checkLayout(c *wire.Conn, table *cdc.Table) error {
	columns, err := c.Strings("SHOW FULL COLUMNS FROM " + nameOf(table).quoted())
	if err != nil {
		return err
	}
	cached, _ := r.shown.Load(nameOf(table))
	if shown, ok := cached.(*shownLayout); ok && slices.EqualFunc(shown.columns, columns, slices.Equal) && shown.table.Serves(table) {
		return nil
	}
	today, err := r.server.LoadTable(c, table.Database, table.Name)
	if err != nil {
		return err
	}
	if today == nil || !today.Serves(table) {
		return cdc.Retryable(errors.New("its layout has changed"))
	}
	r.shown.Store(nameOf(table), &shownLayout{columns, today})
	return nil
}

// Close ends the connections.
func (r *Reader) Close() error {
	r.pool.Close()
	return nil
}

// Tables returns the layouts of the captured tables, sorted by name.
func (r *Reader) Tables(ctx context.Context) (tables []*cdc.Table, err error) {
	err = r.do(ctx, func(c *wire.Conn) error {
		catalog, err := r.server.Load(c, r.config.filter.covers)
		if err != nil {
			return err
		}
		for _, t := range catalog.Tables() {
			if r.config.filter.captures(t.Database, t.Name) {
				tables = append(tables, t.Table)
			}
		}
		return nil
	})
	return tables, wrap(err)
}

// Find implements [dim.Upstream].
func (r *Reader) Find(ctx context.Context, table *cdc.Table, by []string, values [][]string) (rows []cdc.Row, err error) {
	columns := make([]int, len(by))
	for i, column := range by {
		if columns[i] = table.Index(column); columns[i] < 0 {
			return nil, fmt.Errorf("mysqlcdc: %s has no column %s", table, column)
		}
	}
	if len(by) == 0 || slices.ContainsFunc(values, func(tuple []string) bool { return len(tuple) != len(by) }) {
		return nil, fmt.Errorf("mysqlcdc: find in %s: there must be columns, and a value for each", table)
	}
	if len(values) == 0 {
		return nil, nil
	}
	values = slices.CompactFunc(slices.SortedFunc(slices.Values(values), slices.Compare), slices.Equal)
	err = r.read(ctx, table, func(c *wire.Conn) error {
		err := binlog.Barrier{}.Wait(ctx, c)
		for some := range slices.Chunk(values, tuplesPerQuery) {
			if err == nil {
				rows, err = findRows(rows, c, table, columns, some)
			}
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("mysqlcdc: find in %s: %w", table, err)
	}
	return rows, nil
}

// Count returns how many of a table's first rows, in the order of Scan, meet a
// condition. That is SQL, and is sent as it is.
func (r *Reader) Count(ctx context.Context, table *cdc.Table, condition string, limit int) (int, error) {
	var order string
	if len(table.Key) > 0 {
		order = "ORDER BY " + mysqlrows.NewPager(table, table.Key).OrderBy()
	}
	var rows [][]string
	err := r.read(ctx, table, func(c *wire.Conn) (err error) {
		rows, err = c.Strings(fmt.Sprintf("SELECT COUNT(*) FROM (SELECT (%s) IS TRUE AS met FROM %s %s LIMIT %d) AS first_rows WHERE met",
			condition, nameOf(table).quoted(), order, limit))
		return hideValues(err)
	})
	if err != nil {
		return 0, fmt.Errorf("mysqlcdc: count in %s: %w", table, err)
	}
	return strconv.Atoi(rows[0][0])
}

// findRows appends the rows that have one of some sorted tuples.
func findRows(rows []cdc.Row, c *wire.Conn, table *cdc.Table, columns []int, texts [][]string) ([]cdc.Row, error) {
	var tuples [][]cdc.Value
	for _, text := range texts {
		tuple, possible := make([]cdc.Value, len(columns)), true
		for i := 0; i < len(columns) && possible; i++ {
			tuple[i], possible = mysqlrows.FromText(&table.Columns[columns[i]], text[i])
		}
		if possible {
			tuples = append(tuples, tuple)
		}
	}
	text := make([]string, len(columns))
	err := selectRows(c, table, "WHERE "+anyOf(table, columns, tuples), func(row cdc.Row, _ []byte) error {
		for i, column := range columns {
			text[i] = dim.Text(row.Value(column)).String()
		}
		// The server compared by collation.
		if _, exact := slices.BinarySearchFunc(texts, text, slices.Compare); exact {
			rows = append(rows, row)
		}
		return nil
	})
	return rows, err
}

// Scan implements [dim.Upstream]. It reads by primary key, or with one query if
// there is none. Visit may call the reader's other methods.
func (r *Reader) Scan(ctx context.Context, table *cdc.Table, visit func([]cdc.Row) error) error {
	var visitErr error
	scan := r.scanByKey
	if len(table.Key) == 0 {
		scan = r.scanWhole
	}
	err := scan(ctx, table, func(rows []cdc.Row) error { visitErr = visit(rows); return visitErr })
	if err == nil || visitErr != nil {
		return visitErr
	}
	return fmt.Errorf("mysqlcdc: scan %s: %w", table, err)
}

func (r *Reader) scanWhole(ctx context.Context, table *cdc.Table, visit func([]cdc.Row) error) error {
	pool := wire.NewPool(r.config.dialer, 1) // Its own, as the connection is held while visit runs.
	defer pool.Close()
	// The pages go out as they are read, so the layout is checked before them too.
	if err := r.confirm(ctx, table, nil); err != nil {
		return err
	}
	return r.confirm(ctx, table, pool.Do(ctx, func(c *wire.Conn) error { return r.config.selectPages(ctx, c, table, visit) }))
}

func (r *Reader) scanByKey(ctx context.Context, table *cdc.Table, visit func([]cdc.Row) error) error {
	pager := mysqlrows.NewPager(table, table.Key)
	var after mysqlrows.Bound
	for limit := min(firstChunkRows, r.config.ChunkRows); ; {
		clauses, err := keyRange(table, pager, after, nil)
		if err != nil {
			return err
		}
		var page []cdc.Row
		var bytes int
		after = nil
		err = r.read(ctx, table, func(c *wire.Conn) error {
			return selectRows(c, table, fmt.Sprintf("%s LIMIT %d", clauses, limit), func(row cdc.Row, packet []byte) (err error) {
				if after != nil {
					return nil // The page is full, and the next one has these.
				}
				if page, bytes = append(page, row), bytes+row.Size(); len(page) == limit || bytes > maxChunkBytes {
					after, err = pager.RowBound(packet)
				}
				return err
			})
		})
		if err == nil && len(page) > 0 {
			if err = r.config.throttle(ctx, len(page)); err == nil {
				err = visit(page)
			}
		}
		if err != nil || after == nil {
			return err
		}
		limit = min(r.config.ChunkRows, fitRows(limit, len(page), bytes))
	}
}
