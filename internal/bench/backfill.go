package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/sqlsink"
	"github.com/dimflow/dimflow/internal/util/pause"
)

const (
	smallRows     = 30
	backfillRules = "bench_backfill_rules"
)

// smallBackfill times a new rule's 30 rows, in an idle job and during a large table's backfill.
func smallBackfill(ctx context.Context, r *rig) ([]side, error) {
	var tables []string
	for i := range 10 {
		tables = append(tables, fmt.Sprintf("small_%d", i))
	}
	small, smallErr := r.load(ctx, "small", tables, len(tables)*smallRows, 100)
	large, largeErr := r.loadUsers(ctx, r.scaled(10_000_000), 100)
	beside := func(name, first string) side {
		return side{name, func(ctx context.Context) (sample, error) {
			return r.addRules(ctx, small.Database+","+large.Database, first, tables[1:])
		}}
	}
	return []side{beside("alone", tables[0]), beside("beside", "user_info")}, errors.Join(smallErr, largeErr)
}

// addRules starts a job with one rule, and returns the median time that each other one takes to be filled.
func (r *rig) addRules(ctx context.Context, databases, first string, tables []string) (s sample, err error) {
	addRule := func(table string) error {
		_, err := r.db.ExecContext(ctx, "INSERT INTO "+backfillRules+".table_process VALUES (?, ?, ?)", table, "dim_"+table, strings.Join(dimColumns, ","))
		return err
	}
	_, err = r.db.ExecContext(ctx, fmt.Sprintf("DROP DATABASE IF EXISTS %[1]s; CREATE DATABASE %[1]s;"+
		"CREATE TABLE %[1]s.table_process (source_table VARCHAR(64) PRIMARY KEY, sink_table TEXT, sink_columns TEXT)", backfillRules))
	if err = errors.Join(err, addRule(first)); err != nil {
		return s, err
	}
	dir, err := os.MkdirTemp(r.dir, "backfill")
	if err != nil {
		return s, err
	}
	db, err := sql.Open("sqlite", dir+"/dim.db?_pragma=busy_timeout(10000)")
	if err != nil {
		return s, err
	}
	defer db.Close()
	p, err := r.startDimsink(ctx, "-source", r.mysqlURL(), "-database", databases, "-rules", r.mysqlURL()+"/"+backfillRules,
		"-store", "sqlite:"+dir+"/dim.db", "-state", dir+"/state")
	if err != nil {
		return s, err
	}
	defer func() {
		var stopErr error
		s, stopErr = p.stop(s)
		err = errors.Join(err, stopErr, os.RemoveAll(dir))
	}()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	store, err := sqlsink.NewSQLiteStore(db, sqlsink.StoreConfig{})
	if err == nil {
		err = awaitRows(ctx, store, "dim_"+first, smallRows)
	}
	var times []float64
	for i := 0; i < len(tables) && err == nil; i++ {
		began := time.Now()
		err = errors.Join(addRule(tables[i]), awaitRows(ctx, store, "dim_"+tables[i], smallRows))
		times = append(times, time.Since(began).Seconds())
		err = errors.Join(err, checkDimension(ctx, store, "dim_"+tables[i], smallRows, someUsers((i+1)*smallRows, (i+2)*smallRows)), pause.For(ctx, 100*time.Millisecond))
	}
	if err != nil {
		return s, err
	}
	slices.Sort(times)
	return sample{Rows: smallRows, Seconds: times[len(times)/2]}, nil
}

func awaitRows(ctx context.Context, store dim.Store, table string, n int) error {
	for {
		rows, err := store.Scan(ctx, table, nil, n)
		if len(rows) == n || err != nil && !errors.Is(err, dim.ErrNoTable) {
			return err
		}
		if err := pause.For(ctx, 2*time.Millisecond); err != nil {
			return err
		}
	}
}
