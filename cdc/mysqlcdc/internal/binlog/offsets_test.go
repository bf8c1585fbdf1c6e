package binlog

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

// One large transaction can take a file past 4 GiB, where the protocol's 32 bits of position wrap.
const wrap = int64(1) << 32

func TestAnEventsEndIsFoundPastFourGiB(t *testing.T) {
	const size = 100
	for _, c := range []struct {
		name      string
		mariaDB   bool
		eventType byte
		at        int64
		header    uint32
		want      int64
	}{
		{"before the wrap", false, xidEvent, 400, 500, 500},
		{"across the wrap", false, xidEvent, wrap - 30, 70, wrap + 70},
		{"ending on the wrap", false, xidEvent, wrap - size, 0, wrap},
		{"after two wraps", false, xidEvent, 2*wrap + 400, 500, 2*wrap + 500},
		{"a heartbeat ahead", false, heartbeatEvent, wrap + 400, 900, wrap + 900},
		{"a heartbeat behind", false, heartbeatEvent, wrap + 400, 300, wrap + 400},
		{"a heartbeat far ahead in a first 4 GiB", false, heartbeatEvent, 4, 3 << 30, 3 << 30},
		{"a heartbeat with no position", true, heartbeatEvent, wrap + 400, 0, wrap + 400},
		{"an event with no position", true, TableMapEvent, wrap - 30, 0, wrap + 70},
		{"the file's format, sent again", false, formatEvent, wrap + 400, 0, wrap + 400},
	} {
		r := Reader{conn: &wire.Conn{MariaDB: c.mariaDB}, at: Position{Offset: c.at}}
		assert.Equal(t, c.want, r.endOf(c.eventType, c.header, size, 0), c.name)
	}
}

func TestADumpFromPastFourGiBStartsAtTheFilesHeadAndSkips(t *testing.T) {
	dump := func(from Position) (asked int64, skipTo Position) {
		r := Reader{conn: &wire.Conn{}}
		command := r.dumpCommand(Cursor{Position: from})
		return int64(binary.LittleEndian.Uint32(command[1:])), r.skipTo
	}

	asked, skipTo := dump(Position{File: "binlog.000007", Offset: wrap - 1})
	assert.Equal(t, wrap-1, asked)
	assert.Zero(t, skipTo)

	far := Position{File: "binlog.000007", Offset: wrap + 400}
	asked, skipTo = dump(far)
	assert.EqualValues(t, FirstOffset, asked)
	assert.Equal(t, far, skipTo)
}
