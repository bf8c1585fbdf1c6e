package mysqlcdc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

var errClosed = errors.New("mysqlcdc: the source is closed")

// Source is a server's tables as a [cdc.Source] and a [cdc.Selector]. One
// goroutine calls Next, Commit, Select and Close; any may call Stats and Snapshot.
type Source struct {
	// Goroutines read the binlog, its end and chunks of tables, and keep no state
	// that counts. Next does the rest, so between two calls the state is exactly
	// what has been delivered, and Commit only copies it.
	state  *engine
	ledger ledger
	closed bool
}

var _ interface {
	cdc.Source
	cdc.Selector
} = (*Source)(nil)

// NewSource checks the server, and fixes where the stream begins: at the
// checkpoint if there is one, and otherwise by [Config.Startup]. It makes one
// attempt, for as long as ctx allows. Reading starts at the first Next.
func NewSource(ctx context.Context, config Config) (*Source, error) {
	settings, err := newSettings(config)
	if err != nil {
		return nil, wrap(err)
	}
	if store, ok := config.Checkpoints.(*SQLStore); ok {
		settings.filter.exclude = append(settings.filter.exclude, store.table)
	}
	c, err := settings.dialer.Dial(ctx)
	if err != nil {
		return nil, wrap(err)
	}
	defer c.Quit()
	s := &Source{ledger: ledger{settings: settings, tables: map[name]tableState{}}}
	if err := c.Do(ctx, func() error { return s.open(ctx, c, settings) }); err != nil {
		return nil, wrap(err)
	}
	return s, nil
}

func (s *Source) open(ctx context.Context, c *wire.Conn, settings *settings) error {
	server, err := mysqlschema.Describe(c)
	if err != nil {
		return err
	}
	settings.filter.ignoreCase = server.LowerCaseNames
	today, err := server.Load(c, settings.filter.covers)
	if err != nil {
		return err
	}
	if err := settings.check(ctx, c, today); err != nil {
		return err
	}
	l := &s.ledger
	resumed, err := l.load(ctx, server)
	if err != nil {
		return err
	}
	layouts := newLayouts(settings, server, l.catalog)
	if resumed {
		if l.cursor.GTIDs != nil && !l.cursor.GTIDs.Suits(c.MariaDB) {
			return errors.New("the checkpoint is of another kind of server: delete it to take new snapshots")
		}
		settings.Logger.Info("resuming from the checkpoint", "position", l.cursor.String())
		err = explainLoss(layouts.resume(ctx, c, l.cursor, today), l.cursor)
	} else {
		l.adopt = !settings.Startup.takesSnapshot()
		l.cursor, err = layouts.begin(ctx, c)
	}
	if err != nil {
		return err
	}
	// Saved at once, or a crash before the first commit would move the start.
	l.setStream(l.cursor, l.partial, layouts.catalog)
	if err := l.save(ctx); err != nil {
		return err
	}
	s.state = newEngine(settings, layouts, l)
	return nil
}

// Next implements [cdc.Source]. About once a second it sets Batch.CurrentAt, if
// no snapshot is pending and the stream has reached what was then the binlog's end.
func (s *Source) Next(ctx context.Context) (cdc.Batch, error) {
	if s.closed {
		return cdc.Batch{}, errClosed
	}
	return s.state.next(ctx)
}

// Commit implements [cdc.Source]. It saves the checkpoint if
// [Config.CheckpointInterval] has passed since the last save.
func (s *Source) Commit(ctx context.Context) error {
	if s.closed {
		return errClosed
	}
	e, l := s.state, &s.ledger
	l.setStream(e.cursor, e.partial, e.settledCatalog)
	e.tags.commit()
	if e.out.mustSave || e.isOver() || time.Since(l.savedAt) >= l.CheckpointInterval {
		if err := l.save(ctx); err != nil {
			return wrap(err)
		}
	}
	e.out.uncommitted, e.out.mustSave = false, false
	return nil
}

// Select implements [cdc.Selector]. Without Selection.Snapshot, each table that
// Selection.Tables wants is snapshotted once.
func (s *Source) Select(selection cdc.Selection) { s.state.reselect(selection) }

// Snapshot asks for a new snapshot of a captured table, while the stream goes
// on. It is taken once Next is called, and after a crash too once that is committed.
func (s *Source) Snapshot(database, table string) error {
	e := s.state
	e.shared.Lock()
	defer e.shared.Unlock()
	t := e.shared.catalog.Table(database, table)
	if t == nil || !e.filter.captures(t.Database, t.Name) {
		return fmt.Errorf("mysqlcdc: %s.%s is not a captured table", database, table)
	}
	e.shared.requests = append(e.shared.requests, nameOf(t.Table))
	signal(e.requested)
	return nil
}

// Close saves the last committed checkpoint, and ends the connections. It leaves
// the checkpoint store open.
func (s *Source) Close() error {
	if s.closed {
		return nil
	}
	s.closed = true
	s.state.close()
	ctx, cancel := context.WithTimeout(context.Background(), s.ledger.Timeout)
	defer cancel()
	return wrap(s.ledger.save(ctx))
}
