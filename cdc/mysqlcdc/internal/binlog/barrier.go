package binlog

import (
	"context"
	"errors"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
	"github.com/dimflow/dimflow/internal/util/pause"
)

// Barrier waits until queries see the transactions that are in the log. A
// commit is logged before it can be read: for a moment, or for seconds under
// semi-synchronous replication. The zero value waits for all that is logged now.
type Barrier struct {
	// Upto, where it is set, narrows the wait to the transactions before it.
	Upto Cursor

	// Later, if not nil, counts transactions known to be logged after Upto.
	Later func() int64
}

// Wait returns once a query that starts on c sees those transactions.
func (b Barrier) Wait(ctx context.Context, c *wire.Conn) error {
	if c.MariaDB {
		return b.waitMariaDB(ctx, c)
	}
	rows, err := c.Strings("SELECT @@global.gtid_mode, @@global.gtid_owned")
	if err != nil {
		return err
	}
	if err := b.waitOwned(ctx, c, rows[0][1]); err != nil || rows[0][0] == "ON" {
		return err
	}
	return b.waitAnonymous(ctx, c)
}

// waitOwned relies on a GTID being owned from before it is logged until it is committed.
func (b Barrier) waitOwned(ctx context.Context, c *wire.Conn, text string) error {
	if text == "" {
		return nil
	}
	threads := regexp.MustCompile(`#\d+`)
	owned, err := ParseGTIDs(threads.ReplaceAllString(text, ""))
	if err != nil {
		return err
	}
	awaited := slices.DeleteFunc(owned.split(), func(g *GTIDSet) bool { return b.Upto.GTIDs != nil && !b.Upto.GTIDs.Contains(g) })
	return poll(ctx, func() (bool, error) {
		if text, err = c.Value("SELECT @@global.gtid_owned"); err == nil {
			owned, err = ParseGTIDs(threads.ReplaceAllString(text, ""))
		}
		return err == nil && !slices.ContainsFunc(awaited, owned.Contains), err
	})
}

// waitAnonymous relies on the server's count of the transactions with no GTID
// that are between the log and their commit. They commit in the log's order, so
// once no more are counted than were logged after ours, ours are through.
func (b Barrier) waitAnonymous(ctx context.Context, c *wire.Conn) error {
	var last Position
	var moves int64 // of the log's end: each is at least one later transaction
	return poll(ctx, func() (bool, error) {
		later := moves
		if b.Later != nil {
			later = max(later, b.Later())
		}
		text, err := c.Value("SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'")
		if ongoing, _ := strconv.ParseInt(text, 10, 64); err != nil || ongoing <= later {
			return true, err
		}
		end, err := End(c)
		if end.File == last.File && end.Offset > last.Offset {
			moves++
		}
		last = end
		return false, err
	})
}

// waitMariaDB relies on the server's own account of the position that is readable.
func (b Barrier) waitMariaDB(ctx context.Context, c *wire.Conn) (err error) {
	want := b.Upto.Position
	if want.Server != c.Server {
		if want, err = End(c); errors.Is(err, ErrOff) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return poll(ctx, func() (bool, error) {
		rows, err := c.Strings("SHOW STATUS LIKE 'binlog_snapshot_%'")
		readable := Position{Server: c.Server}
		for _, row := range rows {
			if strings.HasSuffix(row[0], "_file") {
				readable.File = path.Base(row[1])
			} else {
				readable.Offset, _ = strconv.ParseInt(row[1], 10, 64)
			}
		}
		return readable.Reached(want), err
	})
}

func poll(ctx context.Context, done func() (bool, error)) error {
	for attempt := 0; ; attempt++ {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := pause.For(ctx, min(time.Duration(attempt)*100*time.Microsecond, 50*time.Millisecond)); err != nil {
			return err
		}
	}
}
