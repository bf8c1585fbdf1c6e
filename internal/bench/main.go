// Bench runs dimflow beside its peers on the same data, and prints the ratios.
// "make bench" runs it on new servers, and docs/performance.md has the method.
// It runs on Linux, from the module's root.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// benchmark is some work, and the sides that each do it.
type benchmark struct {
	name string

	// prepare makes the input, and returns the sides.
	prepare func(context.Context, *rig) ([]side, error)
}

// side is one way to do a benchmark's work. Its run checks the output.
type side struct {
	name string
	run  func(context.Context) (sample, error)
}

var benchmarks = []benchmark{
	{"binlog", binlogBatched}, {"binlog-single", binlogSingle}, {"binlog-json", binlogJSON}, {"snapshot", snapshotJSON},
	{"phoenix", distinctKeys}, {"hbase", plainHBase}, {"hot-keys", hotKeys}, {"route", decodeAndRoute}, {"cores", twoCores}, {"sqlite", fileToSQLite},
	{"facts", factsToTopics}, {"latency", idleLatency}, {"cache", cacheHits}, {"misses", cacheMisses}, {"more-rows", moreRows}, {"more-tables", moreTables},
	{"join", sixDimensions}, {"as-of", asOfTheCommit}, {"backfill", smallBackfill}, {"key-changes", keyChanges},
}

type options struct {
	only, sides, results, docs, bin, released string
	runs                                      int
	scale                                     float64
	warm                                      bool
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if len(os.Args) == 4 && os.Args[1] == childWord {
		err = runChild(ctx, os.Args[2], os.Args[3])
	} else {
		err = parseFlags().run(ctx)
	}
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func parseFlags() options {
	var o options
	flag.StringVar(&o.only, "only", "", "the `benchmarks` to run, comma-separated (default all): "+strings.Join(benchmarkNames(), " "))
	flag.StringVar(&o.sides, "sides", "", "run only these `sides`, comma-separated, and save nothing")
	flag.IntVar(&o.runs, "runs", 3, "how many runs a figure is the median of; 0 only prints the saved results")
	flag.Float64Var(&o.scale, "scale", 1, "multiplies the size of the work")
	flag.BoolVar(&o.warm, "warm", true, "warm Phoenix or HBase up before it is first measured")
	flag.StringVar(&o.results, "results", "bench-results.json", "the `file` of results; a benchmark that runs replaces its own")
	flag.StringVar(&o.docs, "docs", "", "the `folder` whose performance.md and performance.svg get the figures")
	flag.StringVar(&o.bin, "bin", "", "a `folder` with the dimsink, cdcprint and dwdenrich to measure (default build them)")
	flag.StringVar(&o.released, "released", "", "the `folder` of an earlier release's source, whose programs then run beside ours")
	flag.Parse()
	return o
}

func benchmarkNames() (names []string) {
	for _, b := range benchmarks {
		names = append(names, b.name)
	}
	return names
}

func (o options) run(ctx context.Context) error {
	names := benchmarkNames()
	if o.only != "" {
		names = strings.Split(o.only, ",")
	}
	for _, name := range names {
		if !slices.Contains(benchmarkNames(), name) {
			return fmt.Errorf("-only: there is no benchmark %q; -help lists them", name)
		}
	}
	if o.scale <= 0 || o.runs < 0 {
		return errors.New("-scale must be above 0, and -runs at least 0")
	}
	saved, err := loadResults(o.results)
	if err != nil {
		return err
	}
	if o.runs > 0 {
		err = o.measureAll(ctx, names, saved)
	}
	if o.sides != "" {
		return err
	}
	if printTables(os.Stdout, saved); o.released != "" {
		fmt.Println()
		printTable(os.Stdout, "Work|Ours|Against|Its|Ratio|Target|Met|Our MiB|Its MiB", rowsOf(sinceRelease, saved))
	}
	if err != nil || o.docs == "" {
		return err
	}
	return writeDocs(filepath.Join(o.docs, "performance"), saved)
}

// measureAll goes on after a benchmark fails, as the others take long to repeat.
func (o options) measureAll(ctx context.Context, names []string, saved results) (failures error) {
	r, err := newRig(ctx, o)
	if err != nil {
		return err
	}
	defer r.close()
	if err := r.buildReleased(ctx); err != nil {
		return err
	}
	for _, name := range names {
		result, err := o.measure(ctx, r, benchmarks[slices.Index(benchmarkNames(), name)])
		if err == nil && o.sides == "" {
			saved[name] = result
			err = saved.save(o.results)
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", name, err))
			log.Printf("%s failed: %v", name, err)
		}
		if ctx.Err() != nil {
			break
		}
	}
	return failures
}

// measure has the sides take turns, so that a drift in the machine's speed falls on all of them.
func (o options) measure(ctx context.Context, r *rig, b benchmark) (result, error) {
	measured := result{Scale: o.scale, Machine: describeMachine(), Sides: map[string][]sample{}}
	sides, err := b.prepare(ctx, r)
	if err != nil {
		return measured, err
	}
	for range o.runs {
		for _, side := range r.withReleased(b.name, sides) {
			if o.sides != "" && !slices.Contains(strings.Split(o.sides, ","), side.name) {
				continue
			}
			s, err := side.run(ctx)
			if err != nil {
				return measured, fmt.Errorf("%s: %w", side.name, err)
			}
			log.Printf("%s, %s: %s", b.name, side.name, s)
			measured.Sides[side.name] = append(measured.Sides[side.name], s)
		}
	}
	return measured, nil
}
