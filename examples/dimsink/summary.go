package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/dimjob/open"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/examples/internal/cli"
)

func progress(job *open.Job) cli.Progress {
	if snapshot := cli.SnapshotProgress(job.Source); snapshot.What != "" {
		return snapshot
	}
	stats := job.Stats()
	changes := totalChanges(stats)
	for _, facts := range stats.Facts {
		changes += facts
	}
	if changes > 0 {
		return cli.Progress{What: "changes routed", Done: changes}
	}
	return cli.Progress{}
}

func sum(c dim.ChangeCounts) int64 { return c.Reads + c.Inserts + c.Updates + c.Deletes + c.Truncates }

func totalChanges(stats dimjob.Stats) (total int64) {
	for _, counts := range stats.Store.Changes {
		total += sum(counts)
	}
	return total
}

// summarize counts rows only for the sample, as that takes minutes in a large Phoenix table.
func (p *program) summarize(ctx context.Context, job *open.Job) error {
	stats, isSample := job.Stats(), p.app.At.Source == ""
	table := tabwriter.NewWriter(os.Stderr, 0, 0, 2, ' ', 0)
	for _, name := range stats.Tables {
		if isSample {
			rows, err := job.Store.Count(ctx, name)
			if err != nil {
				return err
			}
			fmt.Fprintf(table, "%s\t%d rows\n", name, rows)
		} else if changes := sum(stats.Store.Changes[name]); changes > 0 {
			fmt.Fprintf(table, "%s\t%d changes\n", name, changes)
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(stats.Facts)) {
		fmt.Fprintf(table, "topic %s\t%d facts\n", topic, stats.Facts[topic])
	}
	fmt.Fprintf(table, "%d changes made %d writes to %d tables. Skipped: %d with no rule, %d of other databases. Dead letters: %d.\n",
		totalChanges(stats), stats.Store.Writes, len(stats.Tables), stats.SkippedNoRule, stats.SkippedDatabase, stats.DeadLetters)
	summarizeHealing(table, stats)
	if len(stats.NeedBootstrap) > 0 && open.Scheme(p.app.At.Source) == "kafka" {
		fmt.Fprintf(table, "These tables need dimctl bootstrap: %s\n", strings.Join(stats.NeedBootstrap, " "))
	}
	if isSample && p.app.At.Store == cli.DefaultStore {
		fmt.Fprintln(table, "\nThe tables are in dim.db. Next, join the sample's orders with them:\n  go run ./examples/dwdenrich")
	}
	return table.Flush()
}

func summarizeHealing(out io.Writer, stats dimjob.Stats) {
	if stats.Healed > 0 {
		fmt.Fprintf(out, "Healed %d rows from MySQL.\n", stats.Healed)
	}
	if len(stats.Owed) == 0 {
		return
	}
	fmt.Fprintln(out, "These tables are still owed a check against MySQL, which a run with an -upstream that has their sources makes:")
	listed := map[string]bool{}
	for _, debt := range stats.Owed { // The oldest of each.
		if !listed[debt.Table] {
			listed[debt.Table] = true
			fmt.Fprintf(out, "  %s\tsince %s\t%s\n", debt.Table, debt.Since.Format(time.RFC3339), debt.Cause)
		}
	}
}
