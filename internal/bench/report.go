package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

const allocationLimit = 0.2

// printTables writes the results as Markdown, with the columns lined up.
func printTables(out io.Writer, all results) {
	printTable(out, "Work|Ours|Peer|Peer's|Ratio|Target|Met|Our MiB|Peer's MiB", rowsOf(targets, all))
	printTable(out, "Ten times the work|Figure|Against|Figure|Ratio|Target|Met|MiB|MiB", rowsOf(growth, all))
	printTable(out, "Work|µs of our CPU a row", costRows(all))
	printTable(out, "Limit|Ours|Target|Met", limitRows(all))
	alike := map[string][]string{}
	for _, name := range benchmarkNames() {
		for _, runs := range all[name].Sides {
			note := fmt.Sprintf("Medians of %d runs at scale %g, on %s", len(runs), all[name].Scale, all[name].Machine)
			note = strings.Replace(note, "Medians of 1 runs", "Single runs", 1)
			alike[note] = append(alike[note], name)
			break
		}
	}
	for _, note := range slices.Sorted(maps.Keys(alike)) {
		fmt.Fprintf(out, "%s: %s.\n", note, strings.Join(alike[note], ", "))
	}
}

func printTable(out io.Writer, header string, rows [][]string) {
	names := strings.Split(header, "|")
	table := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	for _, row := range append([][]string{names, slices.Repeat([]string{"---"}, len(names))}, rows...) {
		fmt.Fprintf(table, "| %s\t|\n", strings.Join(row, "\t| "))
	}
	_ = table.Flush()
	fmt.Fprintln(out)
}

func rowsOf(targets []target, all results) (rows [][]string) {
	for _, t := range targets {
		goal := fmt.Sprintf("≥ %g", t.goal)
		if t.metric.atMost {
			goal = fmt.Sprintf("≤ %g", t.goal)
		}
		ours, peer := t.figures(all, t.metric.of)
		if ours == 0 || peer == 0 {
			rows = append(rows, []string{t.work, "", t.peerName, "", "", goal, "not run", "", ""})
			continue
		}
		ourPeak, peerPeak := t.figures(all, sample.peak)
		if t.benchmark == "route" || t.benchmark == "cores" { // Both sides hold all of their input,
			ourPeak, peerPeak = 0, 0
		} else if t.peer == "inserts" { // as this one does.
			peerPeak = 0
		}
		rows = append(rows, []string{
			t.work, short(ours) + t.metric.unit, t.peerName, short(peer) + t.metric.unit,
			short(ours / peer), goal, yesOrNo(t.met(ours / peer)), mebibytes(ourPeak), mebibytes(peerPeak),
		})
	}
	return rows
}

// costRows has the processor time of our whole process, on all its cores and in the kernel, for each row.
func costRows(all results) (rows [][]string) {
	for _, t := range targets {
		cost, _ := t.figures(all, sample.cpuMicros)
		streams := t.isProgram() && t.metric.unit == rate.unit || t.ours == "mysqlcdc"
		if cost > 0 && streams && !slices.ContainsFunc(rows, func(row []string) bool { return row[0] == t.work }) && t.benchmark != "backfill" {
			rows = append(rows, []string{t.work, short(cost)})
		}
	}
	return rows
}

func limitRows(all results) (rows [][]string) {
	if ours, _ := targets[0].figures(all, sample.allocs); ours > 0 {
		rows = append(rows, []string{
			"Allocations a row, binlog to changes", fmt.Sprintf("%.3f", ours), fmt.Sprint("≤ ", allocationLimit), yesOrNo(ours <= allocationLimit),
		})
	}
	var highest float64
	for _, t := range slices.Concat(targets, growth) {
		if ours, _ := t.figures(all, sample.peak); t.isProgram() {
			highest = max(highest, ours)
		}
	}
	if highest > 0 {
		rows = append(rows, []string{
			"Peak MiB of dimsink, cdcprint and dwdenrich, in all of these", mebibytes(highest), fmt.Sprint("≤ ", memoryLimitMiB), yesOrNo(highest <= memoryLimitMiB),
		})
	}
	return rows
}

func yesOrNo(met bool) string {
	if met {
		return "yes"
	}
	return "**no**"
}

func mebibytes(n float64) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf("%.0f", n)
}

const (
	figuresStart = "<!-- The benchmark writes from here. -->\n"
	figuresEnd   = "<!-- The benchmark writes up to here. -->\n"
)

// writeDocs replaces the tables in base.md, and draws base.svg.
func writeDocs(base string, all results) error {
	for _, name := range benchmarkNames() {
		if all[name].Scale != 1 {
			return fmt.Errorf("-docs needs every benchmark at scale 1: run -only %s", name)
		}
	}
	page, err := os.ReadFile(base + ".md")
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), figuresStart)
	_, after, found := strings.Cut(rest, figuresEnd)
	if !found {
		return fmt.Errorf("%s.md needs these lines around its tables:\n%s%s", base, figuresStart, figuresEnd)
	}
	var tables, chart bytes.Buffer
	printTables(&tables, all)
	drawChart(&chart, all)
	return errors.Join(
		os.WriteFile(base+".md", []byte(before+figuresStart+"\n"+tables.String()+"\n"+figuresEnd+after), 0o666),
		os.WriteFile(base+".svg", chart.Bytes(), 0o666))
}
