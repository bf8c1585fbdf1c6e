package mysqlcdc

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

var errClosed = errors.New("mysqlcdc: the source is closed")

// Source is a server's tables as a [cdc.Source] and a [cdc.Selector]. One
// goroutine calls Next, Commit, Select and Close; any may call Stats and Snapshot.
type Source struct {
	config      *settings
	status      status
	checkpoints checkpointer
	reader      claimant

	selection *cdc.Selection // the last that came by context
	err       error          // final
}

var _ cdc.Selector = (*Source)(nil)

// NewSource checks the server, and fixes where the stream begins: at the
// checkpoint if there is one, and otherwise by [Config.Startup]. It makes one
// attempt, for as long as ctx allows. Reading starts at the first Next.
func NewSource(ctx context.Context, config Config) (*Source, error) {
	settings, err := newSettings(config)
	if err != nil {
		return nil, wrap(err)
	}
	source, err := openSource(ctx, settings)
	return source, wrap(err)
}

func openSource(ctx context.Context, settings *settings) (*Source, error) {
	c, err := settings.dialer.Dial(ctx)
	if err != nil {
		return nil, err
	}
	defer c.Quit()
	s := &Source{config: settings, checkpoints: checkpointer{settings: settings, tables: map[name]*tableState{}}}
	s.status.requested, s.status.snapshots = make(chan struct{}, 1), map[name]SnapshotStats{}
	ctx = withStoreListener(ctx, func(store *SQLStore) {
		if s.reader.owner != &store.ownership { // Only the first call writes, as a wrapper may keep the context.
			settings.filter.exclude, s.reader.owner = append(settings.filter.exclude, store.table), &store.ownership
		}
	})
	if err := c.Do(ctx, func() error { return s.open(ctx, c) }); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Source) open(ctx context.Context, c *wire.Conn) error {
	server, err := mysqlschema.Describe(c)
	if err != nil {
		return err
	}
	s.config.filter.ignoreCase = server.LowerCaseNames
	saved := &s.checkpoints
	resumed, err := saved.load(ctx, server)
	if err != nil {
		return err
	}
	today, err := server.Load(c, s.config.filter.covers)
	if err != nil {
		return err
	}
	if err := s.config.check(ctx, c, today); err != nil {
		return err
	}
	var start *lookup
	loader := layoutLoader{s.config, server}
	switch {
	case !resumed:
		saved.adopt = !s.config.Startup.takesSnapshot()
		start, err = loader.begin(ctx, c)
	case saved.cursor.GTIDs != nil && !saved.cursor.GTIDs.Suits(c.MariaDB):
		err = errors.New("the checkpoint is of another kind of server: delete it to take new snapshots")
	default:
		s.config.Logger.Info("resuming from the checkpoint", "position", saved.cursor.String())
		start, err = loader.resume(ctx, c, saved.resumePoint, today)
	}
	layouts := newLayouts(server, saved.catalog)
	switch {
	case err == nil:
		layouts.adopt(start)
	case resumed && errors.As(err, new(gapError)):
		layouts.lookUp(lookup{at: start.at}) // Next meets the gap again, and knows by then whether the reader heals.
	default:
		return err
	}
	saved.commitStream(resumePoint{start.at, layouts.catalog, saved.partial, saved.signs})
	saved.unsaved = true // Saved at once, or a crash before the first commit would move the start.
	if err := saved.save(ctx); err != nil {
		return err
	}
	s.reader.checkpoints = saved
	s.reader.begin(newLoop(loader, &s.status, saved.resumePoint, layouts, saved.tags()), cdc.Part{Resumed: resumed, Receipt: saved.receipt})
	s.reader.stream.decoder.firstRun = !resumed
	return nil
}

// Next implements [cdc.Source]. About once a second it sets Batch.CurrentAt, if
// no snapshot is pending and the stream has reached what was then the binlog's end.
// Each batch has a Claim of one part, and with an [SQLStore] a Lease.
func (s *Source) Next(ctx context.Context) (cdc.Batch, error) {
	if s.err != nil {
		return cdc.Batch{}, s.err
	}
	if selection := cdc.SelectionOf(ctx); selection != nil && selection != s.selection {
		s.selection = selection
		s.Select(*selection)
	}
	if s.reader.stream.epoch == 0 {
		s.Select(cdc.Selection{})
	}
	s.reader.out.memory.Begin(ctx, s)
	batch, err := s.reader.read(ctx)
	if err == nil || err == io.EOF || err == ctx.Err() || err == cdc.ErrRevoked { //nolint:errorlint // These come bare.
		return batch, err
	}
	if s.err = wrap(err); len(batch.Changes) > 0 {
		return batch, nil
	}
	return cdc.Batch{}, s.err
}

// Commit implements [cdc.Source]. It saves the checkpoint if
// [Config.CheckpointInterval] has passed since the last save.
func (s *Source) Commit(ctx context.Context) error {
	if errors.Is(s.err, errClosed) {
		return s.err
	}
	return wrap(s.reader.commit(ctx))
}

// Select implements [cdc.Selector]. Without Selection.Snapshot, each table that
// Selection.Tables wants is snapshotted once.
func (s *Source) Select(selection cdc.Selection) {
	// These leave the checkpoint without waiting for a commit, as Close saves it too.
	for _, n := range s.reader.reselect(selection) {
		s.checkpoints.setTable(n, nil)
	}
}

// Stats returns the source's state. It is safe to call from any goroutine.
func (s *Source) Stats() Stats { return s.status.read() }

// Snapshot asks for a new snapshot of a captured table, while the stream goes
// on. It is taken once Next is called, and after a crash too once that is committed.
func (s *Source) Snapshot(database, table string) error {
	if !s.status.request(&s.config.filter, name{database, table}) {
		return fmt.Errorf("mysqlcdc: %s.%s is not a captured table", database, table)
	}
	return nil
}

// Close saves the last committed checkpoint, and ends the connections. It leaves
// the checkpoint store open.
func (s *Source) Close() error {
	if errors.Is(s.err, errClosed) {
		return nil
	}
	s.err = errClosed
	s.reader.close()
	ctx, cancel := context.WithTimeout(context.Background(), s.config.Timeout)
	defer cancel()
	return wrap(s.checkpoints.save(ctx))
}
