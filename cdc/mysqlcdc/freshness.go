package mysqlcdc

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

const (
	pollInterval = time.Second
	maxLogEnds   = 600
)

var errOtherServer = cdc.Retryable(errors.New("the address leads to another server than the one whose binlog is being read"))

// logEnd is where the binlog ended at some time. A stream that has reached the
// position has delivered all that was committed by then.
type logEnd struct {
	binlog.Position
	time  time.Time
	clock time.Time // the server's, just before
	seen  time.Time // just after
	err   error
}

// freshness knows up to what time the stream has delivered everything.
type freshness struct {
	ahead     []logEnd  // not yet reached
	reached   time.Time // of the newest that was
	through   time.Time // the same, on the server's clock
	idleSince time.Time // since when no snapshot is pending; zero while one is
	announced time.Time // the last CurrentAt
	err       error
}

func (f *freshness) add(end logEnd) {
	if f.err = end.err; f.err == nil {
		f.ahead = append(f.ahead[:min(len(f.ahead), maxLogEnds)], end)
	}
}

func (f *freshness) pass(at binlog.Position) {
	for i, end := range slices.Backward(f.ahead) {
		if at.Reached(end.Position) {
			f.reached, f.through, f.ahead = end.time, end.clock, slices.Delete(f.ahead, 0, i+1)
			return
		}
	}
}

// existedBy returns when the binlog was first seen to go past a position, or else now.
func (f *freshness) existedBy(at binlog.Position, now time.Time) time.Time {
	if i := slices.IndexFunc(f.ahead, func(end logEnd) bool { return !at.Reached(end.Position) }); i >= 0 {
		return f.ahead[i].seen
	}
	return now
}

// setIdle records whether all snapshots are complete, and reports whether they have just become so.
func (f *freshness) setIdle(idle bool, now time.Time) (became bool) {
	if became = idle && f.idleSince.IsZero(); became {
		f.idleSince = now
	} else if !idle {
		f.idleSince = time.Time{}
	}
	return became
}

// announce sets a batch's CurrentAt, if there is a newer one to tell.
func (f *freshness) announce(currentAt *time.Time) {
	if !f.idleSince.IsZero() && f.reached.After(f.announced) {
		f.announced, *currentAt = f.reached, f.reached
	}
}

// endPoller asks the server for its binlog's end, on a goroutine of its own.
type endPoller struct {
	arrivals chan logEnd
	wanted   chan struct{}
}

func newEndPoller() endPoller { return endPoller{make(chan logEnd, 1), make(chan struct{}, 1)} }

func (p endPoller) run(ctx context.Context, f *feed) {
	pool := wire.NewPool(f.dialer, 1)
	defer pool.Close()
	patience := cdc.RetryPolicy{MaxDelay: pollInterval} // It is for the feed to warn, and to give up.
	for ctx.Err() == nil {
		var end logEnd
		end.err = patience.Do(ctx, nil, "read the binlog's end", func() error {
			return pool.Do(ctx, func(c *wire.Conn) (err error) {
				if server := f.server.Load(); server != nil && server != c.Server {
					return errOtherServer
				}
				end.time = time.Now()
				if end.clock, err = binlog.Time(c); err == nil {
					end.Position, err = binlog.End(c)
				}
				end.seen = time.Now()
				return err
			})
		})
		select {
		case <-p.arrivals: // An older one that nobody took.
		default:
		}
		p.arrivals <- end
		select {
		case <-time.After(pollInterval):
		case <-p.wanted:
		case <-ctx.Done():
		}
	}
}

// hurry has the next poll made now, and not at the interval's end.
func (p endPoller) hurry() { signal(p.wanted) }

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
