package main

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	_ "modernc.org/sqlite" // the driver

	"github.com/dimflow/dimflow/cdc/sqlsink"
)

func fileToSQLite(_ context.Context, r *rig) ([]side, error) {
	rows, path := r.scaled(1_000_000), r.path("bare.db")
	ours, err := r.fileJob("dimsink", []string{"user_info"}, rows)
	inserts := child("inserts", "inserts", task{Rows: rows, Path: path})
	return []side{ours, {inserts.name, func(ctx context.Context) (sample, error) {
		s, err := inserts.run(ctx)
		if err != nil {
			return s, err
		}
		return s, checkSQLite(ctx, path, []string{"user_info"}, rows)
	}}}, err
}

// fileJob returns a side that loads a file into a new database. The file has
// inserts to the tables in turn, and each table has a rule.
func (r *rig) fileJob(name string, tables []string, rows int) (side, error) {
	base := r.path(fmt.Sprintf("%d-%d", len(tables), rows))
	rules := "source_table,sink_table,sink_columns,sink_pk,sink_extend\n"
	for _, table := range tables {
		rules += fmt.Sprintf("%s,dim_%[1]s,%q,id,\n", table, strings.Join(dimColumns, ","))
	}
	return side{name, func(ctx context.Context) (sample, error) {
		s, err := r.dimsink(ctx, rows, "-source", base+".jsonl", "-rules", base+".csv", "-store", "sqlite:"+base+".db")
		if err != nil {
			return s, err
		}
		return s, checkSQLite(ctx, base+".db", tables, rows)
	}}, errors.Join(os.WriteFile(base+".csv", []byte(rules), 0o666), writeInserts(base+".jsonl", tables, rows))
}

func writeInserts(path string, tables []string, rows int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out, each := bufio.NewWriterSize(file, 1<<20), rows/len(tables)
	for n := 1; n <= each; n++ {
		for i, table := range tables {
			_, _ = out.Write(append(newUser(i*each+n).message(table, false), '\n')) // Flush has the error.
		}
	}
	return errors.Join(out.Flush(), file.Sync(), file.Close())
}

// checkSQLite checks a database whose tables share the rows, and removes it.
func checkSQLite(ctx context.Context, path string, tables []string, rows int) error {
	db, err := sql.Open("sqlite", path)
	if err != nil {
		return err
	}
	store, err := sqlsink.NewSQLiteStore(db, sqlsink.StoreConfig{})
	for i, each := 0, rows/len(tables); i < len(tables) && err == nil; i++ {
		some := someUsers(i*each, (i+1)*each)
		err = checkDimension(ctx, store, "dim_"+tables[i], each, some[:max(1, len(some)/len(tables))])
	}
	return errors.Join(err, db.Close(), os.Remove(path))
}

// bareInserts writes ready-made rows with one prepared statement. The table
// and the settings are dimsink's, and a transaction is as large as its largest.
func bareInserts(ctx context.Context, t task) (sample, error) {
	db, err := sql.Open("sqlite", t.Path+"?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=cache_size(-3072)&_pragma=wal_autocheckpoint(8192)")
	if err != nil {
		return sample{}, err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, "CREATE TABLE "+userDimension+" ("+strings.Join(dimColumns, " TEXT, ")+" TEXT, PRIMARY KEY (id)) WITHOUT ROWID")
	if err != nil {
		return sample{}, err
	}
	rows := make([][]any, t.Rows)
	for i := range rows {
		rows[i] = newUser(i + 1).args()
	}
	var c clock
	c.start()
	for batch := range slices.Chunk(rows, 10_000) {
		if err := insertAll(db, batch); err != nil {
			return sample{}, err
		}
	}
	return c.stop(t.Rows), nil
}

// insertAll takes no context, for which the driver would start a goroutine at each row.
func insertAll(db *sql.DB, rows [][]any) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	insert, err := tx.Prepare("INSERT INTO " + userDimension + " VALUES (?" + strings.Repeat(",?", len(dimColumns)-1) + ")")
	for i := 0; i < len(rows) && err == nil; i++ {
		_, err = insert.Exec(rows[i]...)
	}
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
