package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// factKinds each have a rule and a topic.
var factKinds = [...]struct{ table, operation string }{{"order_detail", "insert"}, {"cart_info", "insert"}, {"order_detail", "update"}}

const factColumns = "id,order_id,course_id,user_id,final_amount,create_time"

// newFact returns a change, and the kind and message of its fact. One in 20 is a dimension's, and has none.
func newFact(i int) (change []byte, kind int, fact []byte) {
	if i%20 == 0 {
		return newUser(i+1).message("user_info", false), 0, nil
	}
	kind, old := i%len(factKinds), ""
	if factKinds[kind].operation == "update" {
		old = `,"old":{"final_amount":1.00}`
	}
	kept := fmt.Sprintf(`"id":%d,"order_id":%d,"course_id":%d,"user_id":%d,"final_amount":%d.50,"create_time":"2022-02-22 09:%02d:00"`, i, i/3, i%20, i%9973, i%500, i%60)
	change = fmt.Appendf(nil, `{"database":"edu","table":%q,"type":%q,"ts":1798218821,"xid":%d,"xoffset":%d,"data":{%s,"province_id":%d,"source_id":%d}%s}`,
		factKinds[kind].table, factKinds[kind].operation, i/3, i%3, kept, i%34, i%4, old)
	return change, kind, []byte("{" + kept + `,"ts":1798218821}`)
}

// addFact takes a flat object with no comma in its values, whatever the order of its members.
func (t *tally) addFact(kind int, fact []byte) {
	sum := uint64(kind)
	for member := range bytes.SplitSeq(bytes.Trim(fact, "{}"), []byte(",")) {
		sum += uint64(crc32.ChecksumIEEE(member))
	}
	t.addID(int64(sum))
}

func factsToTopics(ctx context.Context, r *rig) ([]side, error) {
	changes := r.scaled(3_000_000)
	var want tally
	for i := range changes {
		if _, kind, fact := newFact(i); fact != nil {
			want.addFact(kind, fact)
		}
	}
	topic, err := r.fillTopicWith(ctx, "facts", changes, func(i int) *kgo.Record {
		change, _, _ := newFact(i)
		return &kgo.Record{Key: []byte(strconv.Itoa(i)), Value: change}
	})
	rules := r.path("facts.csv")
	return []side{
		{"dimsink", func(ctx context.Context) (sample, error) {
			return r.splitFacts(ctx, rules, want, func(run string) (*process, error) {
				return r.startDimsink(ctx, "-source", "kafka://"+r.kafka+"/"+topic+"?group="+run, "-fact-rules", rules, "-facts", "kafka://"+r.kafka, "-once")
			})
		}},
		{"flink", func(ctx context.Context) (sample, error) {
			if err := r.buildPeers(); err != nil {
				return sample{}, err
			}
			return r.splitFacts(ctx, rules, want, func(string) (*process, error) {
				return start(ctx, peerScript, "FlinkFacts", topic, rules, strconv.Itoa(partitions))
			})
		}},
	}, err
}

// splitFacts writes rules for new topics, runs a job to its end, and checks what those hold.
func (r *rig) splitFacts(ctx context.Context, rulesFile string, want tally, job func(run string) (*process, error)) (sample, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.kafka))
	if err != nil {
		return sample{}, err
	}
	defer client.Close()
	admin, run := kadm.NewClient(client), fmt.Sprint("bench_dwd_", time.Now().UnixNano())
	rules, topics, kinds := "source_table;source_type;sink_table;sink_columns\n", []string{}, map[string]int{}
	for i, kind := range factKinds {
		topics = append(topics, fmt.Sprint(run, "_", i))
		rules, kinds[topics[i]] = rules+fmt.Sprintf("%s;%s;%s;%s\n", kind.table, kind.operation, topics[i], factColumns), i
	}
	_, err = admin.CreateTopics(ctx, partitions, 1, nil, topics...)
	defer func() { _, _ = admin.DeleteTopics(context.WithoutCancel(ctx), topics...) }()
	if err = errors.Join(err, os.WriteFile(rulesFile, []byte(rules), 0o666)); err != nil {
		return sample{}, err
	}
	p, err := job(run)
	if err != nil {
		return sample{}, err
	}
	s, err := p.wait(watchTopics(ctx, admin, topics, want.Rows, p))
	if s.WholeSeconds = time.Since(p.started).Seconds(); err != nil {
		return s, err
	}
	var got tally
	client.AddConsumeTopics(topics...)
	for held := countRecords(ctx, admin, topics); got.Rows < held && err == nil; {
		fetches := client.PollFetches(ctx)
		err = fetches.Err()
		fetches.EachRecord(func(r *kgo.Record) { got.addFact(kinds[r.Topic], r.Value) })
	}
	return s, errors.Join(err, got.check(want))
}

// watchTopics times either job alike: from when the topics are first seen to hold a record, to when they hold all.
func watchTopics(ctx context.Context, admin *kadm.Client, topics []string, total int, p *process) (s sample) {
	var first int
	var began time.Time
	for ended := false; !ended; {
		select {
		case <-p.logged:
			ended = true
		case <-time.After(50 * time.Millisecond):
		}
		held := countRecords(ctx, admin, topics)
		if first == 0 {
			first, began = held, time.Now()
		}
		s, ended = sample{Rows: held - first, Seconds: time.Since(began).Seconds()}, ended || held >= total
	}
	return s
}

// countRecords leaves out the partitions that do not answer. The check of the output then fails.
func countRecords(ctx context.Context, admin *kadm.Client, topics []string) (held int) {
	ends, _ := admin.ListEndOffsets(ctx, topics...)
	ends.Each(func(end kadm.ListedOffset) { held += int(max(0, end.Offset)) })
	return held
}
