package dim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/dimflow/dimflow/cdc"
)

// SinkConfig configures a [Sink]. The zero value is safe.
type SinkConfig struct {
	_ [0]func() // Not comparable, so that a field of any type can be added.

	// KeepDeleted leaves deleted rows in the store, so that late facts still
	// join. That covers a row's old key, and TRUNCATE.
	KeepDeleted bool

	// FlushKeys is how many distinct keys may wait for a flush. The default is
	// 10,000. All changes of one key in a flush cost the store one write.
	FlushKeys int

	// MaxBytes bounds the rows and records that wait, and those being written.
	// The default is 8 MiB. Doubtful keys take up to four times as much.
	MaxBytes int

	// Retry says how to ride out an outage of the store.
	Retry cdc.RetryPolicy

	// Logger is told of retries. Nil is silent.
	Logger *slog.Logger
}

// Sink writes changes to a [Store], at one write for each key in a flush. The
// changes must be under a [Table.Layout] of tables that exist.
//
// A full buffer goes to the store in the background, while a second one fills.
// That write ends with the context of the Write that began it, and the next
// call then makes it again. So end with Flush or Discard, after which nothing runs.
//
// Where the store cannot fence a table (see [ReportFenced]), an older write may
// land late. A key is then doubtful if an attempt to write it has failed, or if it
// is among the first written under a new [Fence]. For 20 minutes Flush reads such
// keys again, writes the latest values of those that have changed, and tells the
// [DamageHandler]. So call Flush about every second, even with nothing to write.
type Sink struct {
	config     SinkConfig
	store      Applier
	waiting    *buffer
	spare      *buffer
	background *backgroundWrite // the write of spare, if one is under way
	rejects    cdc.Rejects      // found during the call under way
	doubts     *doubts
	stats      sinkStats
}

var _ cdc.Sink = (*Sink)(nil)

// NewSink returns a sink that writes to store.
func NewSink(store Applier, config SinkConfig) (*Sink, error) {
	switch {
	case store == nil:
		return nil, errors.New("dim: the store is nil")
	case config.FlushKeys < 0:
		return nil, errors.New("dim: SinkConfig.FlushKeys is negative")
	case config.MaxBytes < 0:
		return nil, errors.New("dim: SinkConfig.MaxBytes is negative")
	}
	config.FlushKeys = cmp.Or(config.FlushKeys, 10_000)
	config.MaxBytes = cmp.Or(config.MaxBytes, 8<<20)
	return &Sink{config: config, store: store, waiting: newBuffer(), spare: newBuffer(), doubts: newDoubts(4 * config.MaxBytes)}, nil
}

// Write implements [cdc.Sink]. It ignores schema changes and snapshot marks.
func (s *Sink) Write(ctx context.Context, changes []cdc.Change) error {
	s.stats.countChanges(changes)
	for i := range changes {
		if err := s.write(ctx, &changes[i]); err != nil {
			return s.finish(err)
		}
	}
	return s.finish(nil)
}

// Flush implements [cdc.Sink].
func (s *Sink) Flush(ctx context.Context) error {
	if err := s.flush(ctx); err != nil {
		return s.finish(err)
	}
	return s.finish(s.recheck(ctx))
}

// FlushTable is Flush for one table, which does not wait for the others' rows.
func (s *Sink) FlushTable(ctx context.Context, table string) error {
	return s.finish(s.flushTable(ctx, table))
}

// Discard drops what is not flushed, and returns once no write is under way.
func (s *Sink) Discard() {
	s.cancelBackground()
	s.waiting.reset()
}

// finish returns err, having dropped the buffers, or else the call's rejects.
func (s *Sink) finish(err error) error {
	rejects := s.rejects
	s.rejects = nil
	if err != nil {
		s.Discard()
		return err
	}
	return rejects.Err()
}

func (s *Sink) write(ctx context.Context, c *cdc.Change) error {
	c = withWholeKey(c)
	switch {
	case s.config.KeepDeleted && (c.Op == cdc.OpDelete || c.Op == cdc.OpTruncate):
		return nil
	case c.Op == cdc.OpTruncate:
		return s.truncate(ctx, c.Table.Name)
	case !c.Op.IsRow():
		return nil
	case len(c.Table.Key) == 0:
		return fmt.Errorf("dim: table %s has no key: route changes to a dimension's layout first", c.Table)
	case !c.Changes(c.Table.Key):
		return s.put(ctx, Write{Row: c.Row(), Delete: c.Op == cdc.OpDelete}, c)
	case c.After.IsPartial():
		return s.move(ctx, c)
	}
	if err := s.put(ctx, Write{Row: c.After}, c); err != nil {
		return err
	}
	return s.deleteOldKey(ctx, c)
}

func (s *Sink) put(ctx context.Context, w Write, c *cdc.Change) error {
	if err := s.store.Check(w); err != nil {
		s.rejects = append(s.rejects, refuse(c, err))
		return nil
	}
	if !s.waiting.admits(c.Table) {
		if err := s.flush(ctx); err != nil {
			return err
		}
		s.waiting.admits(c.Table)
	}
	s.waiting.add(w, c)
	if s.isFull() {
		return s.writeInBackground(ctx)
	}
	return nil
}

func refuse(c *cdc.Change, cause error) *cdc.Reject {
	return c.Reject(fmt.Errorf("the store refuses this row of %s: %w", c.Table.Name, cause))
}

func (s *Sink) deleteOldKey(ctx context.Context, c *cdc.Change) error {
	old := Write{Row: c.Before, Delete: true}
	if s.config.KeepDeleted || s.store.Check(old) != nil { // A key that it refuses was never stored.
		return nil
	}
	return s.put(ctx, old, c)
}

// move gives the stored row its new key. The new row is durable before the old
// one goes, so a crash between the two loses no column.
func (s *Sink) move(ctx context.Context, c *cdc.Change) error {
	if err := s.flush(ctx); err != nil {
		return err
	}
	stored, err := s.find(ctx, Write{Row: c.Before})
	if err != nil {
		return err
	}
	row := c.After
	if len(stored) > 0 { // Otherwise this is a replay, or the row was never stored: only patch.
		row = row.Fill(stored[0])
	}
	refusedBefore := len(s.rejects)
	if err := s.put(ctx, Write{Row: row}, c); err != nil {
		return err
	}
	if err := s.flush(ctx); err != nil || len(s.rejects) > refusedBefore {
		return err
	}
	return s.deleteOldKey(ctx, c)
}

func (s *Sink) truncate(ctx context.Context, table string) error {
	if err := s.flush(ctx); err != nil {
		return err
	}
	attempts := 0
	err := s.retry(ctx, "empty "+table, func() error {
		attempts++
		return s.store.Truncate(ctx, table)
	})
	if err != nil || attempts > 1 { // An attempt may still land, over the rows that come next.
		s.doubts.expectReplay()
	}
	if err == nil {
		s.doubts.truncated(table)
	}
	return err
}

func (s *Sink) retry(ctx context.Context, what string, attempt func() error) error {
	err := s.config.Retry.Do(ctx, s.config.Logger, what, func() error { return s.stats.attempt(attempt) })
	if ctx.Err() != nil { // The work is dropped, and no later call need come to clear its error.
		s.stats.forgetFailure()
	}
	return err
}
