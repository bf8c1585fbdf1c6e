// Package binlog reads MySQL's and MariaDB's binary log as whole transactions.
package binlog

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

// FirstOffset is where a file's first event starts.
const FirstOffset = 4

// ErrOff says that a server writes no binlog.
var ErrOff = errors.New("the binlog is off: put log_bin and server_id in the server's option file, and restart it")

// Position is a place between two transactions in one server's log.
type Position struct {
	Server string `json:"server"`
	File   string `json:"file"`
	Offset int64  `json:"offset"`
}

func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Offset) }

// Reached reports whether p is at or past q, in the same server's log.
func (p Position) Reached(q Position) bool {
	// A file's number outgrows its six digits, so the longer name is the later.
	return p.Server == q.Server &&
		cmp.Or(cmp.Compare(len(p.File), len(q.File)), cmp.Compare(p.File, q.File), cmp.Compare(p.Offset, q.Offset)) >= 0
}

// Cursor is all that it takes to go on reading.
type Cursor struct {
	Position

	// GTIDs holds every transaction before the position, and then counts in its
	// place, on any server. It is nil if they are off, or not all known.
	GTIDs *GTIDSet `json:"gtids,omitempty"`
}

// Clone returns a cursor that moves by itself.
func (c Cursor) Clone() Cursor { return Cursor{c.Position, c.GTIDs.Clone()} }

// Pass moves the cursor past a transaction.
func (c *Cursor) Pass(tx *Transaction) {
	c.Position = tx.End
	switch {
	case tx.Anonymous:
		c.GTIDs = nil
	case tx.Earlier != nil:
		c.GTIDs = tx.Earlier.Clone()
	case c.GTIDs != nil && tx.GTID.Sequence != 0:
		c.GTIDs.Add(tx.GTID)
	}
}

// Status returns the row of SHOW BINARY LOG STATUS: the file, the offset, and
// the lists of binlog-do-db and binlog-ignore-db.
func Status(c *wire.Conn) ([]string, error) {
	statement := "SHOW BINARY LOG STATUS"
	if order, _ := mysql.CompareServerVersions(c.Version, "8.2.0"); c.MariaDB || order < 0 {
		statement = "SHOW MASTER STATUS"
	}
	rows, err := c.Strings(statement)
	if err != nil {
		return nil, fmt.Errorf("read the binlog's end: %w", err)
	}
	if len(rows) == 0 || len(rows[0]) < 4 {
		return nil, ErrOff
	}
	return rows[0], nil
}

// End returns the end of a server's log. Every transaction that a query has seen is before it.
func End(c *wire.Conn) (Position, error) {
	status, err := Status(c)
	if err != nil {
		return Position{}, err
	}
	offset, err := strconv.ParseInt(status[1], 10, 64)
	return Position{Server: c.Server, File: status[0], Offset: offset}, err
}

// Now returns a cursor at the end of a server's log.
func Now(c *wire.Conn) (now Cursor, err error) {
	query := "SELECT @@global.gtid_mode, @@global.gtid_executed"
	if c.MariaDB {
		query = "SELECT 'ON', @@global.gtid_binlog_pos"
	}
	rows, err := c.Strings(query)
	if err == nil && rows[0][0] == "ON" {
		now.GTIDs, err = ParseGTIDs(rows[0][1])
	}
	if err == nil {
		now.Position, err = End(c)
	}
	return now, err
}

// Clock returns the next whole second on a server's clock: a Done for all that has happened there.
func Clock(c *wire.Conn) (uint32, error) {
	now, err := Time(c)
	return uint32(now.Unix()) + 1, err
}

// Time returns the time on the server's clock.
func Time(c *wire.Conn) (time.Time, error) {
	// A local time is ambiguous in the hour that daylight saving repeats.
	text, err := c.Value("SELECT UTC_TIMESTAMP(3)")
	if err != nil {
		return time.Time{}, err
	}
	return time.Parse(time.DateTime, text)
}

// Files returns the names of a server's binlog files, oldest first.
func Files(c *wire.Conn) ([]string, error) {
	rows, err := c.Strings("SHOW BINARY LOGS")
	if err == nil && len(rows) == 0 {
		err = ErrOff
	}
	if err != nil {
		return nil, fmt.Errorf("list the binlog's files: %w", err)
	}
	files := make([]string, len(rows))
	for i, row := range rows {
		files[i] = row[0]
	}
	return files, nil
}
