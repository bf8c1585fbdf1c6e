package main

import (
	"context"
	"errors"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
)

func snapshotJSON(ctx context.Context, r *rig) ([]side, error) {
	in, err := r.loadUsers(ctx, r.scaled(1_000_000), 100)
	tables, want := numberedTables(100), tallyUsers(in.Rows)
	spread, spreadErr := r.load(ctx, "spread", tables, in.Rows, 100)
	return []side{
		child("select", "select", task{Binlog: in, Tables: []string{"user_info"}, Want: want}),
		r.printSnapshot("cdcprint", in),
		child("select-100", "select", task{Binlog: spread, Tables: tables, Want: want}),
		r.cdcprint("cdcprint-100", spread.Rows, "-tables", spread.Database+".*"),
		{"flink", func(ctx context.Context) (sample, error) { return r.java(ctx, "FlinkCdc", in.table(), in.Rows) }},
	}, errors.Join(err, spreadErr)
}

func (r *rig) printSnapshot(name string, in binlogInput) side {
	return r.cdcprint(name, in.Rows, "-tables", in.table())
}

// selectAll streams each table in turn, and drops the rows.
func selectAll(ctx context.Context, t task) (sample, error) {
	conn, err := client.ConnectWithContext(ctx, t.mysql, "root", "", "", patience)
	if err != nil {
		return sample{}, err
	}
	defer conn.Close()
	var got tally
	var c clock
	read := func(row []mysql.FieldValue) error {
		c.start()
		got.addID(row[0].AsInt64())
		for i := 1; i < len(row); i++ {
			if row[i].Type != mysql.FieldValueTypeNull {
				addValue(&got, i, row[i].AsString())
			}
		}
		return nil
	}
	for _, table := range t.Tables {
		if err := conn.ExecuteSelectStreaming("SELECT * FROM "+t.Binlog.Database+"."+table, new(mysql.Result), read, nil); err != nil {
			return sample{}, err
		}
	}
	return c.stop(got.Rows), got.check(t.Want)
}
