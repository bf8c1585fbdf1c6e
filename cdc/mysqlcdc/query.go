package mysqlcdc

import (
	"context"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

// selectRows calls visit with each row that the clauses pick, and with its packet.
func selectRows(c *wire.Conn, table *cdc.Table, clauses string, visit func(cdc.Row, []byte) error) error {
	scanner, err := mysqlrows.NewScanner(table)
	if err != nil {
		return err
	}
	var builder cdc.RowBuilder
	return hideValues(c.Query("SELECT "+scanner.SelectList()+" FROM "+nameOf(table).quoted()+" "+clauses, func(packet []byte) error {
		row, err := scanner.Row(&builder, packet)
		if err != nil {
			return err
		}
		return visit(row, packet)
	}))
}

// selectPages reads a whole table with one query, and gives it to visit a page at a time.
func (s *settings) selectPages(ctx context.Context, c *wire.Conn, table *cdc.Table, visit func([]cdc.Row) error) error {
	var page []cdc.Row
	var bytes int
	flush := func() error {
		rows := page
		page, bytes = nil, 0
		if err := s.throttle(ctx, len(rows)); err != nil || len(rows) == 0 {
			return err
		}
		return visit(rows)
	}
	err := selectRows(c, table, "", func(row cdc.Row, _ []byte) error {
		if page, bytes = append(page, row), bytes+row.Size(); len(page) >= s.ChunkRows || bytes >= chunkBytes {
			return flush()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}

// throttle waits for as long as the rate limit charges for some rows.
func (s *settings) throttle(ctx context.Context, rows int) (err error) {
	for ; s.SnapshotRate > 0 && rows > 0 && err == nil; rows -= s.ChunkRows {
		err = s.limiter.WaitN(ctx, min(rows, s.ChunkRows))
	}
	return err
}

// keyRange returns the clauses for the rows past one bound and up to another, in key order. Each may be nil.
func keyRange(table *cdc.Table, pager *mysqlrows.Pager, after, upTo mysqlrows.Bound) (clauses string, err error) {
	lower, upper := "TRUE", "TRUE"
	if after != nil {
		lower, err = pager.After(after)
	}
	if upTo != nil && err == nil {
		upper, err = pager.UpTo(upTo)
	}
	if len(table.Key) > 0 {
		clauses = "FORCE INDEX (PRIMARY) "
	}
	return clauses + "WHERE " + lower + " AND " + upper + " ORDER BY " + pager.OrderBy(), err
}

// anyOf returns the condition that some columns equal one of the tuples, by their collations.
func anyOf(table *cdc.Table, columns []int, tuples [][]cdc.Value) string {
	terms := []string{"FALSE"}
	for _, tuple := range tuples {
		equalities := make([]string, len(columns))
		for i, column := range columns {
			equalities[i] = mysqlrows.Equal(&table.Columns[column], tuple[i])
		}
		terms = append(terms, strings.Join(equalities, " AND "))
	}
	return strings.Join(terms, " OR ")
}

// isMissing reports whether a query named a database, table, column or key that is not there.
func isMissing(err error) bool {
	code := wire.Code(err)
	return code == mysql.ER_BAD_DB_ERROR || code == mysql.ER_NO_SUCH_TABLE || code == mysql.ER_BAD_FIELD_ERROR || code == mysql.ER_KEY_DOES_NOT_EXITS
}

// hideValues drops a server's message, unless it is of a kind that quotes no key.
func hideValues(err error) error {
	switch code := wire.Code(err); {
	case code == 0, isMissing(err), isDenied(err), cdc.IsRetryable(err):
		return err
	default:
		return fmt.Errorf("the server refused a query for rows with error %d", code)
	}
}

// fitRows returns how many rows to read next, after a read of some.
func fitRows(limit, rows, bytes int) int {
	if rows == 0 {
		return limit
	}
	return max(1, min(4*limit, int(int64(rows)*chunkBytes/int64(bytes))))
}
