package main

import (
	"context"
	"log/slog"

	"github.com/go-mysql-org/go-mysql/canal"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
)

func binlogBatched(ctx context.Context, r *rig) ([]side, error) { return binlogSides(ctx, r, 100) }
func binlogSingle(ctx context.Context, r *rig) ([]side, error)  { return binlogSides(ctx, r, 1) }

func binlogSides(ctx context.Context, r *rig, perTransaction int) ([]side, error) {
	in, err := r.loadUsers(ctx, r.scaled(1_000_000), perTransaction)
	t := task{Binlog: in, Want: tallyUsers(in.Rows)}
	return []side{child("mysqlcdc", "mysqlcdc", t), child("canal", "canal", t)}, err
}

func readBinlog(ctx context.Context, t task) (sample, error) {
	source, err := mysqlcdc.NewSource(ctx, mysqlcdc.Config{
		Address: t.mysqlURL(), Tables: []string{t.Binlog.table()},
		Startup: mysqlcdc.StartAtPosition(t.Binlog.File, int64(t.Binlog.Position)),
	})
	if err != nil {
		return sample{}, err
	}
	defer source.Close()
	var got tally
	var c clock
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	read := func(_ context.Context, changes []cdc.Change) error {
		for i := range changes {
			if change := &changes[i]; change.Op.IsRow() {
				c.start()
				got.addPacked(change.After)
			}
		}
		if got.Rows >= t.Binlog.Rows {
			stop()
		}
		return nil
	}
	if err := cdc.Run(ctx, source, cdc.SinkFunc(read), cdc.RunConfig{}); err != nil {
		return sample{}, err
	}
	return c.stop(got.Rows), got.check(t.Want)
}

func (t *tally) addPacked(row cdc.Row) {
	id, _ := row.Value(0).Int64()
	t.addID(id)
	for i := range row.Len() {
		addValue(t, i, row.Value(i).String())
	}
}

func readBinlogByCanal(ctx context.Context, t task) (sample, error) {
	config := canal.NewDefaultConfig()
	config.Addr, config.User, config.Charset = t.mysql, "root", "utf8mb4"
	config.Dump.ExecutionPath, config.Logger = "", slog.New(slog.DiscardHandler)
	reader, err := canal.NewCanal(config)
	if err != nil {
		return sample{}, err
	}
	handler := &canalHandler{input: t.Binlog, done: make(chan sample, 1)}
	reader.SetEventHandler(handler)
	failed := make(chan error, 1)
	go func() { failed <- reader.RunFrom(mysql.Position{Name: t.Binlog.File, Pos: t.Binlog.Position}) }()
	select {
	case s := <-handler.done:
		return s, handler.got.check(t.Want)
	case err := <-failed:
		return sample{}, err
	case <-ctx.Done():
		return sample{}, ctx.Err()
	}
}

type canalHandler struct {
	canal.DummyEventHandler
	input binlogInput
	got   tally
	clock clock
	done  chan sample
}

func (h *canalHandler) OnRow(event *canal.RowsEvent) error {
	if h.got.Rows >= h.input.Rows || event.Table.Schema != h.input.Database {
		return nil
	}
	h.clock.start()
	for _, row := range event.Rows {
		for i, value := range row {
			switch value := value.(type) {
			case int64:
				h.got.addID(value)
			case string:
				addValue(&h.got, i, value)
			}
		}
	}
	if h.got.Rows >= h.input.Rows {
		h.done <- h.clock.stop(h.got.Rows)
	}
	return nil
}
