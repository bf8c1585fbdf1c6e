package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
)

// keyChanges has the job follow 5,000 transactions that each give a row a new key, with minimal and with full row images.
func keyChanges(ctx context.Context, r *rig) ([]side, error) {
	const shift = 1_000_000
	in, err := r.load(ctx, "moves", []string{"user_info"}, r.scaled(5000), 100)
	rules := r.path("moves.csv")
	withImages := func(image string) side {
		return side{image, func(ctx context.Context) (sample, error) {
			state, path := r.path("moves-state"), r.path("moves.db")
			run := func(script string) (sample, error) {
				if _, err := r.db.ExecContext(ctx, script); err != nil {
					return sample{}, err
				}
				return r.dimsink(ctx, in.Rows, "-source", r.mysqlURL()+"/"+in.Database, "-rules", rules, "-store", "sqlite:"+path, "-state", state)
			}
			if _, err := run(fmt.Sprintf("UPDATE %s SET id = id + %d WHERE id <= %[2]d", in.table(), shift)); err != nil {
				return sample{}, err
			}
			var moves strings.Builder
			for id := 1; id <= in.Rows; id++ {
				fmt.Fprintf(&moves, "UPDATE %s SET id = %d WHERE id = %d;", in.table(), id, id+shift)
			}
			s, err := run("SET binlog_row_image = " + image + ";" + moves.String() + "SET binlog_row_image = DEFAULT")
			if err != nil {
				return s, err
			}
			return s, errors.Join(checkSQLite(ctx, path, []string{"user_info"}, in.Rows), os.RemoveAll(state))
		}}
	}
	text := fmt.Sprintf("source_table,sink_table,sink_columns\nuser_info,dim_user_info,%q\n", strings.Join(dimColumns, ","))
	return []side{withImages("minimal"), withImages("full")}, errors.Join(err, os.WriteFile(rules, []byte(text), 0o666))
}
