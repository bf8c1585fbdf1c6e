package binlog

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

// Options say how to read.
type Options struct {
	// ServerID is the reader's. With 0 it stops at the log's end, and does not wait there.
	ServerID uint32

	// Heartbeat is how often an idle server shows that it is alive.
	Heartbeat time.Duration

	// Tables picks the tables whose rows are kept. Nil keeps none.
	Tables cdc.TableFilter
	Server *mysqlschema.Server

	// RowQueries keeps the statements that the server logs beside their rows.
	RowQueries bool

	// Observe, if not nil, is shown each statement and each rows event as it is
	// read, before its commit and whatever Tables picks. A statement has no table.
	Observe func(e *Event, table *mysqlrows.TableMap)

	// TempDir is where large transactions go.
	TempDir string
}

// Open starts to read after a cursor, and takes the connection over.
func Open(c *wire.Conn, from Cursor, options Options) (*Reader, error) {
	r := &Reader{Options: options, conn: c, from: from.Position, tables: map[uint64]mappedTable{}}
	// The server sends a checksum with events whose file has them, if it is told that we know of checksums.
	settings := fmt.Sprintf("SET @master_binlog_checksum='NONE', @source_binlog_checksum='NONE', @mariadb_slave_capability=4, "+
		"@master_heartbeat_period=%d, @source_heartbeat_period=%[1]d", options.Heartbeat)
	if c.MariaDB && from.GTIDs != nil {
		settings += ", @slave_connect_state='" + from.GTIDs.String() + "'"
	}
	if _, err := c.Execute(settings); err != nil {
		return nil, err
	}
	if err := r.readGTIDMode(); err != nil {
		return nil, err
	}
	r.byGTID = r.gtidMode && from.GTIDs != nil
	if !r.byGTID && from.Server != c.Server {
		return nil, fmt.Errorf("%w: the position %s belongs to %s, but the address now leads to %s, and without GTIDs (gtid_mode=ON) it means nothing there",
			ErrLost, from.Position, from.Server, c.Server)
	}
	if r.byGTID && c.MariaDB && from.Server == c.Server {
		if err := refuseReset(c, from); err != nil {
			return nil, err
		}
	}
	return r, c.Command(r.dumpCommand(from))
}

// refuseReset does what MySQL does by itself. MariaDB takes any GTID of a domain that its log lacks.
func refuseReset(c *wire.Conn, from Cursor) error {
	end, err := Now(c)
	if err == nil && !end.Reached(from.Position) && !end.GTIDs.Contains(from.GTIDs) {
		return fmt.Errorf("%w: the log ends before %s, so it has been reset", ErrLost, from.Position)
	}
	return err
}

func (r *Reader) readGTIDMode() error {
	if r.conn.MariaDB {
		r.gtidMode = true
		return nil
	}
	rows, err := r.conn.Strings("SELECT @@global.gtid_mode, @@global.gtid_purged")
	if err == nil {
		r.gtidMode, r.purged = rows[0][0] == "ON", rows[0][1]
	}
	return err
}

func (r *Reader) dumpCommand(from Cursor) []byte {
	var flags uint16
	if r.ServerID == 0 {
		flags = 1 // BINLOG_DUMP_NON_BLOCK
	}
	if r.RowQueries && r.conn.MariaDB {
		flags |= 2 // BINLOG_SEND_ANNOTATE_ROWS_EVENT
	}
	if r.byGTID && !r.conn.MariaDB {
		set := from.GTIDs.sources.Encode()
		b := binary.LittleEndian.AppendUint16([]byte{mysql.COM_BINLOG_DUMP_GTID}, flags)
		b = binary.LittleEndian.AppendUint32(b, r.ServerID)
		b = binary.LittleEndian.AppendUint32(b, 0) // No file name.
		b = binary.LittleEndian.AppendUint64(b, FirstOffset)
		return append(binary.LittleEndian.AppendUint32(b, uint32(len(set))), set...)
	}
	file, offset := from.File, from.Offset
	switch {
	case r.byGTID:
		file, offset = "", FirstOffset
	case offset > math.MaxUint32: // The command has only 32 bits for it.
		r.skipTo, offset = from.Position, FirstOffset
	}
	b := binary.LittleEndian.AppendUint32([]byte{mysql.COM_BINLOG_DUMP}, uint32(offset))
	b = binary.LittleEndian.AppendUint16(b, flags)
	return append(binary.LittleEndian.AppendUint32(b, r.ServerID), file...)
}
