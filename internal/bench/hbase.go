package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/hbasestore"
	"github.com/dimflow/dimflow/internal/store/hbase"
)

// The sides take turns in one table of this namespace, which the Java peers name too.
const hbaseNamespace = "bench_hbase"

func (r *rig) hbaseURL() string { return "hbase://" + r.hbase + "/" + hbaseNamespace }

func plainHBase(ctx context.Context, r *rig) ([]side, error) {
	rows := r.scaled(400_000)
	topic, err := r.fillTopic(ctx, "distinct", rows, func(i int) (user, bool) { return newUser(i + 1), false })
	if err != nil {
		return nil, err
	}
	limit := r.javaToHBase("limit", rows, "HBaseLimit", rows, 1000, 2)
	if r.warm { // It lets the server's JIT compiler finish.
		_, err = limit.run(ctx)
	}
	byRow := r.scaled(50_000)
	return []side{r.kafkaToHBase(topic, rows), limit, r.javaToHBase("flink", byRow, "FlinkHBase", topic, byRow)}, err
}

// inEmptyHBase runs work, which must leave what check wants, with an empty table.
func (r *rig) inEmptyHBase(ctx context.Context, work func() (sample, error), check func(dim.Store) error) (sample, error) {
	client, table := hbase.New(hbase.Config{Quorum: []string{r.hbase}}), hbaseNamespace+":"+strings.ToLower(userDimension)
	defer client.Close()
	if err := client.DropTable(ctx, table); err != nil && !errors.Is(err, dim.ErrNoTable) {
		return sample{}, err
	}
	if err := errors.Join(client.CreateNamespace(ctx, hbaseNamespace), client.CreateTable(ctx, table, "info")); err != nil {
		return sample{}, err
	}
	s, err := work()
	if err != nil {
		return s, err
	}
	store, err := hbasestore.Open(r.hbaseURL(), hbasestore.Config{})
	if err != nil {
		return s, err
	}
	defer store.Close()
	return s, check(store)
}

func (r *rig) kafkaToHBase(topic string, rows int) side {
	return side{"dimsink", func(ctx context.Context) (sample, error) {
		some := someUsers(0, rows)
		stale, err := plantStale(ctx, r.redisClient, "dim_user_info:", some)
		if err != nil {
			return sample{}, err
		}
		return r.inEmptyHBase(ctx,
			func() (sample, error) { return r.dimsink(ctx, rows, r.jobFlags(topic, r.hbaseURL())...) },
			func(store dim.Store) error {
				return errors.Join(checkInvalidated(ctx, r.redisClient, stale), checkDimension(ctx, store, userDimension, rows, some))
			})
	}}
}

// javaToHBase returns a peer that must leave at least so many rows.
func (r *rig) javaToHBase(name string, rows int, class string, args ...any) side {
	return side{name, func(ctx context.Context) (sample, error) {
		return r.inEmptyHBase(ctx,
			func() (sample, error) { return r.java(ctx, class, args...) },
			func(store dim.Store) error {
				count, err := store.Count(ctx, userDimension)
				if err == nil && count < int64(rows) {
					err = fmt.Errorf("wrong output: %s has %d rows, and should have at least %d", userDimension, count, rows)
				}
				return err
			})
	}}
}
