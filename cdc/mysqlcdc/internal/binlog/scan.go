package binlog

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

var errEndedEarly = cdc.Retryable(errors.New("the server stopped sending the binlog before its end"))

// Scan reads from a cursor on a connection of its own, for as long as visit
// returns true, and at most to the end of the log.
//
// A dump can end short of that with no error: when it is killed, and when the
// server has written a transaction but not yet synced it. Scan then goes on.
func Scan(ctx context.Context, dialer *wire.Dialer, from Cursor, options Options, visit func(*Transaction) bool) error {
	options.ServerID = 0
	s := scan{dialer: dialer, options: options, visit: visit, cursor: from.Clone()}
	var err error
	ended := cdc.RetryPolicy{MinDelay: 10 * time.Millisecond, Limit: 10 * time.Second}.Do(ctx, nil, "scan the binlog", func() error {
		if err = s.dump(ctx); errors.Is(err, errEndedEarly) {
			return err
		}
		return nil // Other outages are for the caller's own policy.
	})
	if ended != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

type scan struct {
	dialer  *wire.Dialer
	options Options
	visit   func(*Transaction) bool
	cursor  Cursor
	end     Position // of the log, as its server first gave it
}

func (s *scan) dump(ctx context.Context) error {
	c, err := s.dialer.Dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.Do(ctx, func() error {
		if s.cursor.GTIDs == nil && s.cursor.Server != c.Server {
			return cdc.Retryable(errors.New("the address now leads to another server"))
		}
		if s.end.Server != c.Server {
			s.end, _ = End(c) // The start-up check scans without the grant for this.
		}
		r, err := Open(c, s.cursor, s.options)
		if err != nil {
			return err
		}
		defer r.Close()
		for {
			tx, err := r.Next()
			ended := err == io.EOF //nolint:errorlint // Next returns it bare.
			switch {
			case ended && s.end.File != "" && !r.at.Reached(s.end):
				return errEndedEarly
			case ended:
				return nil
			case err != nil || !s.visit(tx):
				return err
			}
			if s.cursor.GTIDs == nil {
				s.cursor.Position = tx.End // Going on by GTID would visit the file's start again.
			} else {
				s.cursor.Pass(tx)
			}
		}
	})
}
