package dimjob

import (
	"context"

	"github.com/dimflow/dimflow/cdc"
)

// writer takes a batch to the store: its runs of rows through the pipeline, and
// what happens to whole tables in between.
type writer struct {
	rows   *rowRouter
	tables *tableEvents
	sink   cdc.Sink
	routed []cdc.Change
}

func (w *writer) write(ctx context.Context, batch cdc.Batch) error {
	var rejects cdc.Rejects
	for v, changes := batch.State.(version), batch.Changes; len(changes) > 0; {
		rows := 0
		for rows < len(changes) && changes[rows].Op.IsRow() {
			rows++
		}
		var err error
		if rows > 0 {
			err = w.writeRows(ctx, v, changes[:rows], &rejects)
		} else {
			err = w.tables.handle(ctx, v.Value, &changes[0])
		}
		if err = rejects.Collect(err); err != nil {
			return err
		}
		changes = changes[max(rows, 1):]
	}
	return rejects.Err()
}

func (w *writer) writeRows(ctx context.Context, v version, changes []cdc.Change, rejects *cdc.Rejects) (err error) {
	w.routed, err = w.rows.route(ctx, v, w.routed[:0], changes)
	defer clear(w.routed) // It would keep the batch's memory alive.
	if err = rejects.Collect(err); err == nil {
		err = rejects.Collect(w.sink.Write(ctx, w.routed))
	}
	if err != nil {
		return err
	}
	return w.tables.noteRows(ctx, v.Value, changes)
}
