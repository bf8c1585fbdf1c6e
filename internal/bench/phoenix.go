package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log"

	"github.com/redis/rueidis"

	"github.com/dimflow/dimflow/phoenix"
)

const (
	ourSchema   = "BENCH_DIM"
	flinkSchema = "FLINK_DIM"
)

func distinctKeys(ctx context.Context, r *rig) ([]side, error) {
	rows := r.scaled(200_000)
	topic, err := r.fillTopic(ctx, "distinct", rows, func(i int) (user, bool) { return newUser(i + 1), false })
	if err != nil {
		return nil, err
	}
	return []side{
		r.kafkaToPhoenix("dimsink", r.phoenixURL(), topic, rows, rows, someUsers(0, rows)),
		r.kafkaToPhoenix("direct", r.directURL(), topic, rows, rows, someUsers(0, rows)),
		{"limit", func(ctx context.Context) (sample, error) { return r.phoenixLimit(ctx, rows) }},
		// It never commits a last partial batch, of which each partition has one.
		r.flinkDim("flink-tuned", topic, rows-max(rows/20, partitions*1000), 1000, 0),
		r.flinkDim("flink", topic, r.scaled(30_000), 1, 0),
	}, r.warmPhoenix(ctx)
}

func (r *rig) phoenixLimit(ctx context.Context, rows int) (sample, error) {
	s, err := r.java(ctx, "PhoenixLimit", "thin", rows, 1000, 2)
	if err != nil {
		return s, err
	}
	return s, r.checkCount(ctx, "PHOENIX_LIMIT", rows)
}

// warmPhoenix lets the servers' JIT compilers finish.
func (r *rig) warmPhoenix(ctx context.Context) error {
	if !r.warm {
		return nil
	}
	r.warm = false
	log.Print("warming Phoenix up")
	_, err := r.phoenixLimit(ctx, r.scaled(300_000))
	return err
}

func (r *rig) phoenixURL() string { return "phoenix://" + r.phoenix + "/" + ourSchema }

func (r *rig) directURL() string { return r.phoenixURL() + "?zookeeper=" + r.hbase }

// jobFlags are those of the whole job, in a new consumer group.
func (r *rig) jobFlags(topic, store string) []string {
	return []string{
		"-source", "kafka://" + r.kafka + "/" + topic + "?group=bench_" + rand.Text(), "-rules", r.mysqlURL() + "/edu_config",
		"-store", store, "-cache", "redis://" + r.redis,
	}
}

func (r *rig) dropDimension(ctx context.Context, schema string) error {
	if _, err := r.phoenixDB.ExecContext(ctx, "CREATE SCHEMA IF NOT EXISTS "+schema); err != nil {
		return err
	}
	_, err := r.phoenixDB.ExecContext(ctx, "DROP TABLE IF EXISTS "+schema+"."+userDimension)
	if err == nil { // Each run is a new job, which would otherwise wait for the readers of the last.
		_, err = r.phoenixDB.ExecContext(ctx, "DROP TABLE IF EXISTS "+schema+".DIMFLOW_LEDGER")
	}
	return err
}

// kafkaToPhoenix returns our side: a topic into a new table, which must end with so many rows, and some as given.
func (r *rig) kafkaToPhoenix(name, address, topic string, changes, rows int, some []user) side {
	return side{name, func(ctx context.Context) (s sample, err error) {
		if err := r.dropDimension(ctx, ourSchema); err != nil {
			return s, err
		}
		stale, err := plantStale(ctx, r.redisClient, "dim:dim_user_info:ID:", some)
		if err != nil {
			return s, err
		}
		if s, err = r.dimsink(ctx, changes, r.jobFlags(topic, address)...); err != nil {
			return s, err
		}
		if err := checkInvalidated(ctx, r.redisClient, stale); err != nil {
			return s, err
		}
		store, err := phoenix.Open(r.phoenixURL(), phoenix.Config{}) // Phoenix itself reads the rows, whichever way they went.
		if err != nil {
			return s, err
		}
		defer store.Close()
		return s, checkDimension(ctx, store, userDimension, rows, some)
	}}
}

// flinkDim returns a side that stops after so many changes. They must leave
// at least so many rows or, for 0, one each.
func (r *rig) flinkDim(name, topic string, changes, perCommit, leastRows int) side {
	return side{name, func(ctx context.Context) (sample, error) {
		if err := r.dropDimension(ctx, flinkSchema); err != nil {
			return sample{}, err
		}
		s, err := r.java(ctx, "FlinkDim", topic, changes, perCommit)
		if err != nil {
			return s, err
		}
		return s, r.checkCount(ctx, flinkSchema+"."+userDimension, cmp.Or(leastRows, changes))
	}}
}

func (r *rig) checkCount(ctx context.Context, table string, least int) error {
	var count int
	if err := r.phoenixDB.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+table).Scan(&count); err != nil {
		return err
	}
	if count < least {
		return fmt.Errorf("wrong output: %s has %d rows, and should have at least %d", table, count, least)
	}
	return nil
}

// plantStale caches rows that the job must invalidate, and returns their keys.
func plantStale(ctx context.Context, client rueidis.Client, prefix string, users []user) (keys []string, _ error) {
	set := client.B().Mset().KeyValue()
	for _, u := range users {
		key := prefix + u.id()
		keys, set = append(keys, key), set.KeyValue(key, `{"ID":"`+u.id()+`"}`)
	}
	return keys, client.Do(ctx, set.Build()).Error()
}

func checkInvalidated(ctx context.Context, client rueidis.Client, keys []string) error {
	left, err := client.Do(ctx, client.B().Exists().Key(keys...).Build()).AsInt64()
	if err == nil && left > 0 {
		err = fmt.Errorf("wrong output: %d stale rows are still cached", left)
	}
	return err
}
