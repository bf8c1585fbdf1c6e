package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/phoenix"
)

// sixDimensions joins a topic's orders through a warm Redis. Flink has fewer, as it would take long.
func sixDimensions(ctx context.Context, r *rig) ([]side, error) {
	store, ours, theirs := "phoenix://"+r.phoenix+"/BENCH_JOIN", r.scaled(2_000_000), r.scaled(200_000)
	topic, err := r.fillShop(ctx, ours)
	if err != nil {
		return nil, err
	}
	shorter, err := r.fillShop(ctx, theirs)
	if err == nil {
		err = r.storeDimensions(ctx, topic, store)
	}
	if err == nil {
		err = r.warmDimensions(ctx, store)
	}
	return []side{
		{"dwdenrich", func(ctx context.Context) (sample, error) {
			return r.joinOrders(ctx, ours, func(to string) (*process, error) {
				return start(ctx, filepath.Join(r.bin, "dwdenrich"), "-source", "kafka://"+r.kafka+"/"+topic+"?group="+to,
					"-store", store, "-cache", "redis://"+r.redis, "-to", "kafka://"+r.kafka+"/"+to, "-once")
			})
		}},
		{"flink", func(ctx context.Context) (sample, error) {
			if err := r.buildPeers(); err != nil {
				return sample{}, err
			}
			return r.joinOrders(ctx, theirs, func(to string) (*process, error) { return start(ctx, peerScript, "FlinkJoin", shorter, to) })
		}},
	}, err
}

// fillShop makes a topic of the dimensions' rows, and then some orders.
func (r *rig) fillShop(ctx context.Context, orders int) (string, error) {
	var rows [][]byte
	for _, d := range smallDimensions {
		for id := 1; id <= d.rows; id++ {
			rows = append(rows, d.message(id))
		}
	}
	return r.fillTopicWith(ctx, "shop", len(rows)+buyers+orders, func(i int) *kgo.Record {
		record := &kgo.Record{Key: []byte(strconv.Itoa(i))}
		switch id := i - len(rows) + 1; {
		case i < len(rows):
			record.Value = rows[i]
		case id <= buyers:
			record.Value = newUser(id).message("user_info", false)
		default:
			record.Value = insertMessage("order_detail", i, order(id-buyers).members())
		}
		return record
	})
}

// storeDimensions runs the DIM job to the topic's end, so that its ledger lets every order pass.
func (r *rig) storeDimensions(ctx context.Context, topic, store string) error {
	rules := "source_table;sink_table;sink_columns\nuser_info;dim_user_info;" + strings.Join(dimColumns, ",") + "\n"
	for _, d := range smallDimensions {
		rules += fmt.Sprintf("%s;dim_%[1]s;%s\n", d.name, d.columns)
	}
	if err := os.WriteFile(r.path("shop.csv"), []byte(rules), 0o666); err != nil {
		return err
	}
	_, err := r.dimsink(ctx, 0, "-source", "kafka://"+r.kafka+"/"+topic+"?group=dim_"+topic, "-rules", r.path("shop.csv"), "-store", store, "-cache", "redis://"+r.redis)
	return err
}

// warmDimensions makes the entries that both sides read.
func (r *rig) warmDimensions(ctx context.Context, address string) error {
	store, err := phoenix.Open(address, phoenix.Config{})
	if err != nil {
		return err
	}
	defer store.Close()
	cache, err := dimcache.New(store, r.redisClient, dimcache.Config{RedisTimeout: patience, Lease: patience, LoadTimeout: patience})
	if err != nil {
		return err
	}
	defer cache.Close()
	for _, d := range append([]dimensionTable{{name: "user_info", rows: buyers}}, smallDimensions...) {
		var keys [][]string
		for id := 1; id <= d.rows; id++ {
			keys = append(keys, []string{strconv.Itoa(id)})
		}
		if _, err := cache.GetMany(ctx, "dim_"+d.name, keys); err != nil {
			return err
		}
	}
	return nil
}

// joinOrders runs a job into a new topic, and checks every value of every record there.
func (r *rig) joinOrders(ctx context.Context, orders int, job func(to string) (*process, error)) (sample, error) {
	to := "bench_wide_" + rand.Text()
	client, _, err := r.newTopic(ctx, to)
	if err != nil {
		return sample{}, err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	defer func() { _, _ = admin.DeleteTopic(context.WithoutCancel(ctx), to) }()
	p, err := job(to)
	if err != nil {
		return sample{}, err
	}
	s, err := p.wait(watchTopics(ctx, admin, []string{to}, orders, p))
	if err != nil {
		return s, err
	}
	var got tally
	client.AddConsumeTopics(to)
	for held := countRecords(ctx, admin, []string{to}); got.Rows < held && err == nil; {
		fetches := client.PollFetches(ctx)
		err = fetches.Err()
		fetches.EachRecord(func(r *kgo.Record) { got.addFact(0, r.Value) })
	}
	return s, errors.Join(err, got.check(tallyJoined(orders)))
}

func tallyJoined(orders int) (t tally) {
	for o := order(1); int(o) <= orders; o++ {
		t.addFact(0, o.joined(firstLevel(o.buyer())))
	}
	return t
}
