package main

import (
	"context"
	"encoding/json"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

// childWord, as the first argument, has this program be one side. It then
// writes a CPU profile to the file that BENCH_PROFILE names, if any.
const childWord = "child"

// task is what a child needs to know. Each uses some of the fields.
type task struct {
	Rows   int
	Binlog binlogInput
	Tables []string
	Path   string
	Store  string
	Want   tally

	KeysPerCall, LocalBytes, Cores int

	addresses
}

var children = map[string]func(context.Context, task) (sample, error){
	"mysqlcdc": readBinlog, "canal": readBinlogByCanal, "select": selectAll,
	"cores": routeFromSource, "maxwell": routeByRouter, "expressions": routeByExpressions, "encoding/json": routeByMaps, "inserts": bareInserts, "dimcache": lookUp,
	"misses": missAll,
}

// child returns a side that runs one of children in a new process.
func child(name, function string, t task) side {
	return side{name, func(ctx context.Context) (sample, error) {
		path, err := self(ctx)
		if err != nil {
			return sample{}, err
		}
		encoded, err := json.Marshal(t)
		if err != nil {
			return sample{}, err
		}
		return selfTimed(ctx, path, childWord, function, string(encoded))
	}}
}

func runChild(ctx context.Context, function, encoded string) (err error) {
	var t task
	if err := json.Unmarshal([]byte(encoded), &t); err != nil {
		return err
	}
	if t.addresses, err = findServers(); err != nil {
		return err
	}
	if path := os.Getenv("BENCH_PROFILE"); path != "" {
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	s, err := children[function](ctx, t)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(s)
}

// clock times a child's work, and counts its allocations.
type clock struct {
	started time.Time
	mallocs uint64
}

// start does nothing after the first call, so call it for each row or batch.
func (c *clock) start() {
	if c.started.IsZero() {
		c.mallocs, c.started = mallocs(), time.Now()
	}
}

func (c *clock) stop(rows int) sample {
	return sample{Rows: rows, Seconds: time.Since(c.started).Seconds(), AllocsPerRow: float64(mallocs()-c.mallocs) / float64(rows)}
}

func mallocs() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}
