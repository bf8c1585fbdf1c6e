package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// releasedSuffix marks a side that the programs of an earlier release run.
const releasedSuffix = "-released"

// sinceRelease compares our sides with the same sides of an earlier release.
var sinceRelease = []target{
	overRelease("Binlog to changes", "binlog", "mysqlcdc", rate, 1),
	overRelease("The same, one row a transaction", "binlog-single", "mysqlcdc", rate, 1),
	overRelease("Binlog to Debezium JSON", "binlog-json", "debezium", rate, 1.6),
	overRelease("Binlog to Maxwell JSON", "binlog-json", "maxwell", rate, 1.4),
	overRelease("Snapshot to JSON", "snapshot", "cdcprint", rate, 1),
	overRelease("The same rows in 100 tables", "snapshot", "cdcprint-100", rate, 1),
	overRelease("Kafka to Phoenix, distinct keys", "phoenix", "dimsink", rate, 1),
	overRelease("Kafka to Phoenix, 1,000 hot keys", "hot-keys", "dimsink", rate, 2.5),
	overRelease("Decode and route on one core", "route", "maxwell", rate, 1),
	overRelease("A file into SQLite", "sqlite", "dimsink", rate, 1),
	overRelease("The same, 100 tables", "more-tables", "job", wholeRate, 1),
	overRelease("The same, 1,000 tables", "more-tables", "job-x10", wholeRate, 1),
	overRelease("Key changes with minimal row images", "key-changes", "minimal", rate, 10),
}

func overRelease(work, benchmark, side string, m metric, goal float64) target {
	return target{work, "the release", benchmark, side, side + releasedSuffix, m, goal}
}

// buildReleased builds the programs of the checkout that -released names, this one among them.
func (r *rig) buildReleased(ctx context.Context) error {
	if r.released == "" {
		return nil
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", r.path("released")+"/", "./examples/dimsink", "./examples/cdcprint", "./internal/bench")
	build.Dir = r.released
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("-released: %w\n%s", err, output)
	}
	return nil
}

type releasedKey struct{}

// withReleased adds, after each side that is compared with the release, the release's own.
func (r *rig) withReleased(benchmark string, sides []side) (all []side) {
	for _, s := range sides {
		all = append(all, s)
		if r.released != "" && slices.ContainsFunc(sinceRelease, func(t target) bool { return t.benchmark == benchmark && t.ours == s.name }) {
			all = append(all, side{s.name + releasedSuffix, func(ctx context.Context) (sample, error) {
				return s.run(context.WithValue(ctx, releasedKey{}, r.path("released")))
			}})
		}
	}
	return all
}

// program returns the path of dimsink or cdcprint for the side that runs under ctx.
func (r *rig) program(ctx context.Context, name string) string {
	if folder, ok := ctx.Value(releasedKey{}).(string); ok {
		return filepath.Join(folder, name)
	}
	return filepath.Join(r.bin, name)
}

// self is program for this one.
func self(ctx context.Context) (string, error) {
	if folder, ok := ctx.Value(releasedKey{}).(string); ok {
		return filepath.Join(folder, "bench"), nil
	}
	return os.Executable()
}
