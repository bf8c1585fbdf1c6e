package dimjob

import (
	"context"

	"github.com/dimflow/dimflow/broadcast"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// writer is the job's sink. It routes changes by the reader's version of the
// rules, and acts on what happens to whole tables.
type writer struct {
	*Config
	reader *reader
	stats  *counters
	sink   *dim.Sink
	join   *broadcast.Join[*ruleSet, cdc.Change, cdc.Change]

	workers   []worker
	routed    []cdc.Change
	rejects   cdc.Rejects // found during the call under way
	databases databasesSeen
	sweeps    map[sourceTable][]*sweep // of the backfills under way
}

type worker struct {
	rows    cdc.RowBuilder
	rejects cdc.Rejects
}

type sourceTable struct{ database, name string }

func newWriter(config *Config, reader *reader, stats *counters) (*writer, error) {
	w := &writer{
		Config: config, reader: reader, stats: stats,
		workers: make([]worker, config.Workers),
		sweeps:  map[sourceTable][]*sweep{},
	}
	var err error
	w.sink, err = dim.NewSink(config.Store, dim.SinkConfig{
		KeepDeleted: config.KeepDeleted, FlushKeys: config.FlushKeys, Retry: config.Retry, Logger: config.Logger,
	})
	if err != nil {
		return nil, err
	}
	w.join, err = broadcast.NewJoin(reader.rules, broadcast.JoinConfig[*ruleSet, cdc.Change, cdc.Change]{
		Process: w.route,
		Workers: config.Workers,
		Key:     func(set *ruleSet, c *cdc.Change) string { return set.router.Key(c) },
	})
	return w, err
}

func (w *writer) set() *ruleSet { return w.reader.version.Value }

func (w *writer) Write(ctx context.Context, changes []cdc.Change) error {
	w.rejects = nil
	for len(changes) > 0 {
		rows := 0
		for rows < len(changes) && changes[rows].Op.IsRow() {
			rows++
		}
		var err error
		if rows > 0 {
			err = w.writeRows(ctx, changes[:rows])
		} else {
			err = w.tableEvent(ctx, &changes[0])
		}
		if err != nil {
			return err
		}
		changes = changes[max(rows, 1):]
	}
	return w.rejects.Err()
}

func (w *writer) Flush(ctx context.Context) error { return w.sink.Flush(ctx) }

func (w *writer) Discard() { w.sink.Discard() }

func (w *writer) writeRows(ctx context.Context, changes []cdc.Change) (err error) {
	w.databases.note(changes, w.set(), w.Logger)
	w.routed, err = w.join.ProcessAt(ctx, w.reader.version, w.routed[:0], changes)
	defer clear(w.routed) // It would keep the batch's memory alive.
	for i := range w.workers {
		w.rejects, w.workers[i].rejects = append(w.rejects, w.workers[i].rejects...), nil
	}
	if err != nil {
		return err
	}
	if err := w.store(ctx, w.routed); err != nil {
		return err
	}
	return w.sweepAlong(ctx, changes)
}

func (w *writer) store(ctx context.Context, routed []cdc.Change) error {
	return w.rejects.Collect(w.sink.Write(ctx, routed))
}
