package debezium

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/pause"
)

const (
	// patience is the longest that Decode waits. It has no context, so it must
	// return for its source to commit, to give up a partition, or to end.
	patience = time.Second

	// questionTimeout bounds a question, and so its goroutine's life.
	questionTimeout = 2 * time.Minute

	// The layouts are read again after this many times as long as the last reading
	// took, which bounds the load on the server, and never sooner than minRest.
	restFactor = 9
	minRest    = 100 * time.Millisecond

	// maxSkew is how far ahead a message's time may be and still be believed.
	maxSkew = time.Hour
)

var errWaiting = cdc.Retryable(errors.New("waiting for the upstream"))

// question is asked of the upstream on a goroutine of its own, and must touch
// none of the decoder's state. It returns what records the answer there.
type question func(ctx context.Context) (record func(), err error)

type answer struct {
	record func()
	err    error
}

// upstream asks one question at a time, and keeps the layouts that it was told.
type upstream struct {
	config *DecoderConfig

	pending  chan answer
	failedAt time.Time // the first failure of the outage under way
	warnedAt time.Time

	tables   map[string][]*cdc.Table // by name, in lower case
	version  int                     // counts the readings of tables
	readAt   time.Time               // when the last one began
	restEnds time.Time
	ahead    time.Duration // the most that the producer's clock was seen to be ahead of ours
}

// ask waits for an answer and records it. That may be of an earlier question
// that had none in time, so the caller must see what it still needs.
func (u *upstream) ask(q question) error {
	if u.pending == nil {
		u.pending = make(chan answer, 1)
		go func(reply chan<- answer) {
			ctx, cancel := context.WithTimeout(context.Background(), questionTimeout)
			defer cancel()
			record, err := q(ctx)
			if ctx.Err() != nil {
				err = cdc.Retryable(err)
			}
			reply <- answer{record, err}
		}(u.pending)
	}
	timeout := time.After(patience)
	select {
	case <-timeout:
		return errWaiting
	case a := <-u.pending:
		if u.pending = nil; a.err != nil {
			return u.failed(a.err, timeout)
		}
		u.failedAt = time.Time{}
		a.record()
		return nil
	}
}

// failed returns the error for Decode. In an outage it first waits for next, as
// the source comes back at once.
func (u *upstream) failed(err error, next <-chan time.Time) error {
	if u.failedAt.IsZero() {
		u.failedAt = time.Now()
	}
	if limit := u.config.Retry.Limit; !cdc.IsRetryable(err) || limit > 0 && time.Since(u.failedAt) >= limit {
		return fmt.Errorf("%w: cannot read the upstream: %s", cdc.ErrDecoderConfig, err.Error()) // Not wrapped, as it is final.
	}
	if time.Since(u.warnedAt) >= 5*time.Second {
		u.warnedAt = time.Now()
		u.config.Logger.Warn("cannot read the upstream for the types of a message; retrying", "error", err)
	}
	<-next
	return fmt.Errorf("read the upstream: %w", err)
}

// isStale reports whether the layouts must be read for a message that was sent at
// the given millisecond. DDL need not show in the stream, and a DECIMAL's bytes
// look the same at any scale, so the layouts must be newer than the message. In
// case its clock is behind or it has no time, they also expire with each rest.
func (u *upstream) isStale(sentAt int64) bool {
	now, sent := time.Now(), time.UnixMilli(sentAt)
	if sent.Sub(now) > maxSkew {
		sent = time.Time{}
	}
	u.ahead = max(u.ahead, sent.Sub(now))
	return !now.Before(u.restEnds) || sent.Sub(u.readAt) > u.ahead
}

func (u *upstream) readTables() question {
	rest := min(time.Until(u.restEnds), questionTimeout/2)
	return func(ctx context.Context) (func(), error) {
		_ = pause.For(ctx, rest)
		began := time.Now()
		tables, err := u.config.Upstream.Tables(ctx)
		took := time.Since(began)
		return func() {
			u.tables = map[string][]*cdc.Table{}
			for _, t := range tables {
				name := strings.ToLower(t.Name)
				u.tables[name] = append(u.tables[name], t)
			}
			u.version, u.readAt, u.restEnds = u.version+1, began, time.Now().Add(max(minRest, restFactor*took))
		}, err
	}
}

// table returns the layout for a message's names, or nil. A message with no
// database takes that of its table's name, if all such have the same types.
func (u *upstream) table(database, name string) *cdc.Table {
	named := u.tables[strings.ToLower(name)]
	if database == "" && len(named) > 0 && !slices.ContainsFunc(named, func(t *cdc.Table) bool {
		return !slices.EqualFunc(t.Columns, named[0].Columns, func(a, b cdc.Column) bool { return a.Name == b.Name && sameType(&a, &b) })
	}) {
		return named[0]
	}
	var folded *cdc.Table
	for _, t := range named {
		if t.Database == database && t.Name == name {
			return t
		} else if strings.EqualFold(t.Database, database) {
			folded = t
		}
	}
	return folded
}

func sameType(a, b *cdc.Column) bool {
	return a.Type == b.Type && a.Length == b.Length && a.Scale == b.Scale && a.Unsigned == b.Unsigned
}
