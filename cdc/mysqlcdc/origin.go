package mysqlcdc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

// origin returns the cursor that a startup mode in the past stands for.
func (s *settings) origin(ctx context.Context, c *wire.Conn) (binlog.Cursor, error) {
	now, err := binlog.Now(c)
	if err != nil {
		return now, err
	}
	files, err := binlog.Files(c)
	if err != nil {
		return now, err
	}
	first := binlog.Position{Server: c.Server, File: files[0], Offset: binlog.FirstOffset}
	switch s.Startup.mode {
	case startGTIDs:
		return s.originOfGTIDs(c, now, first)
	case startPosition:
		return s.originOfPosition(ctx, c, files)
	case startTime:
		return s.originOfTime(ctx, first, files)
	default:
		return s.seek(ctx, first, func(*binlog.Transaction) bool { return true })
	}
}

func (s *settings) originOfGTIDs(c *wire.Conn, now binlog.Cursor, first binlog.Position) (binlog.Cursor, error) {
	set, err := binlog.ParseGTIDs(s.Startup.text)
	switch {
	case err != nil:
		err = fmt.Errorf("Config.Startup: %w", err)
	case now.GTIDs == nil:
		err = errors.New("to start from a GTID set, the server needs gtid_mode=ON")
	case !set.Suits(c.MariaDB):
		err = errors.New("the startup's GTID set is of the wrong kind: MySQL's is UUID:RANGES, and MariaDB's DOMAIN-SERVER-SEQUENCE")
	}
	return binlog.Cursor{Position: first, GTIDs: set}, err
}

func (s *settings) originOfPosition(ctx context.Context, c *wire.Conn, files []string) (binlog.Cursor, error) {
	want := binlog.Position{Server: c.Server, File: s.Startup.text, Offset: s.Startup.offset}
	if !slices.Contains(files, want.File) {
		return binlog.Cursor{}, fmt.Errorf("%w: the server has no file %s, only %s to %s", ErrBinlogLost, want.File, files[0], files[len(files)-1])
	}
	// Reading the file from its start finds the GTIDs so far, and the start of the transaction.
	start, found := binlog.Position{Server: c.Server, File: want.File, Offset: binlog.FirstOffset}, false
	cursor, err := s.seek(ctx, start, func(tx *binlog.Transaction) bool {
		found = !want.Reached(tx.End)
		return found
	})
	// A closed file ends with an event that names the next one.
	if lastEventSize := int64(31 + len(want.File)); err == nil && !found && want.Offset > cursor.Offset+lastEventSize {
		err = fmt.Errorf("the startup position %s is past the end of that file", want)
	}
	return cursor, err
}

func (s *settings) originOfTime(ctx context.Context, start binlog.Position, files []string) (binlog.Cursor, error) {
	want := s.Startup.time.Unix()
	if time.Until(s.Startup.time) > time.Minute {
		return binlog.Cursor{}, fmt.Errorf("the startup time %s is in the future", s.Startup)
	}
	var made int64
	for _, start.File = range slices.Backward(files) {
		err := binlog.Scan(ctx, s.dialer, binlog.Cursor{Position: start}, binlog.Options{}, func(tx *binlog.Transaction) bool {
			made = int64(tx.Time)
			return made == 0 // The event that names the file has no time.
		})
		if err != nil {
			return binlog.Cursor{}, err
		}
		if made < want {
			break
		}
	}
	if made > want && !strings.HasSuffix(start.File, ".000001") {
		return binlog.Cursor{}, fmt.Errorf("%w: its oldest file begins at %s, after the startup time; start at that time, or at earliest",
			ErrBinlogLost, time.Unix(made, 0).UTC().Format(time.RFC3339))
	}
	return s.seek(ctx, start, func(tx *binlog.Transaction) bool { return int64(tx.Time) >= want })
}

// seek reads from a file's start, and returns the cursor before the first
// transaction that is wanted, or else the last one in that file.
func (s *settings) seek(ctx context.Context, start binlog.Position, wanted func(*binlog.Transaction) bool) (binlog.Cursor, error) {
	cursor := binlog.Cursor{Position: start}
	err := binlog.Scan(ctx, s.dialer, cursor, binlog.Options{}, func(tx *binlog.Transaction) bool {
		if tx.End.File != start.File || wanted(tx) && !tx.IsMove() {
			return false
		}
		cursor.Pass(tx)
		return true
	})
	return cursor, err
}
