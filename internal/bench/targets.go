package main

import (
	"fmt"
	"strconv"
)

const memoryLimitMiB = 100

// metric is a figure that two sides are compared by.
type metric struct {
	of     func(sample) float64
	unit   string
	atMost bool // less is better
}

var (
	rate      = metric{of: sample.rate, unit: "/s"}
	wholeRate = metric{of: sample.wholeRate, unit: "/s"}
	p99       = metric{of: sample.p99, unit: " ms", atMost: true}
	memory    = metric{of: sample.peak, unit: " MiB", atMost: true}
)

// target is the ratio that one side of a benchmark should reach to another.
type target struct {
	work, peerName        string
	benchmark, ours, peer string
	metric                metric
	goal                  float64
}

var targets = []target{
	{"Binlog to changes, every value read", "go-mysql canal", "binlog", "mysqlcdc", "canal", rate, 5},
	{"The same, one row a transaction", "go-mysql canal", "binlog-single", "mysqlcdc", "canal", rate, 3},
	{"Binlog to Debezium JSON", "Flink CDC", "binlog-json", "debezium", "flink", rate, 12},
	{"Binlog to Maxwell JSON", "Flink CDC", "binlog-json", "maxwell", "flink", rate, 12},
	{"Snapshot to JSON", "Flink CDC", "snapshot", "cdcprint", "flink", rate, 15},
	{"Snapshot to JSON", "bare SELECT", "snapshot", "cdcprint", "select", rate, 0.95},
	{"The same rows in 100 tables", "bare SELECTs", "snapshot", "cdcprint-100", "select-100", rate, 0.95},
	{"Kafka to Phoenix, distinct keys", "Flink, a commit a row", "phoenix", "dimsink", "flink", rate, 10},
	{"Kafka to Phoenix, distinct keys", "Flink, tuned", "phoenix", "dimsink", "flink-tuned", rate, 1},
	{"Kafka to Phoenix, distinct keys", "PhoenixLimit", "phoenix", "dimsink", "limit", rate, 0.9},
	{"Kafka to Phoenix, distinct keys, direct", "Flink, tuned", "phoenix", "direct", "flink-tuned", rate, 3},
	{"Kafka to Phoenix, distinct keys, direct", "through the Query Server", "phoenix", "direct", "dimsink", rate, 2},
	{"Kafka to HBase, distinct keys", "Flink, a put a row", "hbase", "dimsink", "flink", rate, 12},
	{"Kafka to HBase, distinct keys", "HBaseLimit", "hbase", "dimsink", "limit", rate, 0.9},
	{"Kafka to Phoenix, 1,000 hot keys", "Flink, a commit a row", "hot-keys", "dimsink", "flink", rate, 500},
	{"Decode and route on one core, 95% facts", "encoding/json into maps", "route", "maxwell", "encoding/json", rate, 10},
	{"The same, with a filter and two expressions", "a plain rule", "route", "expressions", "maxwell", rate, 0.7},
	{"Kafka to Kafka, joined with six dimensions", "Flink, async Jedis", "join", "dwdenrich", "flink", rate, 10},
	{"The same join, as of the commit", "cdcprint", "as-of", "dwdenrich", "cdcprint", rate, 0.5},
	{"Facts to topics", "Flink", "facts", "dimsink", "flink", rate, 5},
	{"Decode and route from memory, two cores", "one core", "cores", "two", "one", rate, 1.7},
	{"A file into SQLite", "bare prepared inserts", "sqlite", "dimsink", "inserts", rate, 0.8},
	{"A 30-row backfill during one of 10 million", "the same, alone", "backfill", "beside", "alone", rate, 0.5},
	{"Key changes with minimal row images", "with full ones", "key-changes", "minimal", "full", rate, 0.5},
	{"One change to a fresh lookup, p99", "bare Phoenix write and read", "latency", "dimsink", "phoenix", p99, 3},
	{"One change to a fresh lookup, p99", "the same, kept prepared", "latency", "dimsink", "phoenix-kept", p99, 3},
	{"One change to a fresh lookup, p99, direct", "through the Query Server", "latency", "direct", "dimsink", p99, 0.5},
	{"Cache misses, 100 keys a call, direct", "through the Query Server", "misses", "direct", "query-server", rate, 3},
	{"Cache hits, one key a call", "Jedis, 16 threads", "cache", "one-key", "jedis", rate, 3},
	{"Cache hits, 100 keys a call", "Jedis, 16 threads", "cache", "100-keys", "jedis", rate, 5},
	{"Cache hits, in-process tier", "Jedis, 16 threads", "cache", "in-process", "jedis", rate, 50},
}

// growth compares ten times the work with the work. The goals allow for the machine's noise.
var growth = []target{
	{"Binlog to JSON, 10 million rows", "1 million", "more-rows", "binlog-x10", "binlog", rate, 0.9},
	{"Binlog to JSON, 10 million rows", "1 million", "more-rows", "binlog-x10", "binlog", memory, 1.2},
	{"Snapshot to JSON, 10 million rows", "1 million", "more-rows", "snapshot-x10", "snapshot", rate, 0.9},
	{"Snapshot to JSON, 10 million rows", "1 million", "more-rows", "snapshot-x10", "snapshot", memory, 1.2},
	{"A file into SQLite, 2 million rows", "200,000", "more-rows", "job-x10", "job", rate, 0.9},
	{"A file into SQLite, 2 million rows", "200,000", "more-rows", "job-x10", "job", memory, 1.2},
	{"Snapshot to JSON, 1,000 tables", "100", "more-tables", "snapshot-x10", "snapshot", wholeRate, 0.9},
	{"A file into SQLite, 1,000 tables and rules", "100", "more-tables", "job-x10", "job", wholeRate, 0.9},
}

// figures returns the medians of the two sides, which are 0 if they have not run.
func (t target) figures(all results, of func(sample) float64) (ours, peer float64) {
	sides := all[t.benchmark].Sides
	return median(sides[t.ours], of), median(sides[t.peer], of)
}

func (t target) met(ratio float64) bool {
	if t.metric.atMost {
		return ratio <= t.goal
	}
	return ratio >= t.goal
}

// isProgram reports whether our side is dimsink or cdcprint, to which the memory limit applies.
func (t target) isProgram() bool {
	return t.ours != "mysqlcdc" && t.benchmark != "route" && t.benchmark != "cores" && t.benchmark != "cache" && t.benchmark != "misses"
}

// short writes a figure to three digits.
func short(x float64) string {
	switch {
	case x >= 999_500:
		return short(x/1e6) + " M"
	case x >= 999.5:
		return short(x/1e3) + " k"
	case x >= 99.95:
		return fmt.Sprintf("%.0f", x)
	case x >= 9.995:
		return fmt.Sprintf("%.1f", x)
	default:
		return strconv.FormatFloat(x, 'f', 2, 64)
	}
}
