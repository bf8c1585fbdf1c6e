package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
)

// String returns the status for a terminal: the verdict first, then the jobs and the dimensions.
func (s Status) String() string {
	var text strings.Builder
	fmt.Fprintln(&text, s.Verdict())
	for _, p := range s.Problems {
		fmt.Fprintf(&text, "  - %s\n    %s\n", Printable(p.Message), Printable(p.Remedy))
	}
	for _, job := range s.Jobs {
		fmt.Fprintf(&text, "\n%s: %s\n", Printable(job.Title()), job.Summary())
		for _, line := range job.Details() {
			fmt.Fprintf(&text, "  %s\n", Printable(line))
		}
	}
	if len(s.Dimensions) == 0 {
		return text.String()
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nDIMENSION\tSOURCES\tWRITTEN\tOWED")
	for _, d := range s.Dimensions {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", Printable(d.Table), Printable(d.SourceNames()), number(d.RowsWritten), Printable(cmp.Or(d.Work(s.At), "-")))
	}
	_ = table.Flush() // A builder cannot fail.
	fmt.Fprintln(&text, "\nRULES")
	for _, d := range s.Dimensions {
		for _, rule := range d.Rules {
			fmt.Fprintln(&text, Printable(rule))
		}
	}
	return text.String()
}

// Printable keeps users' text from moving a terminal's cursor, or breaking a line.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// Verdict says in one sentence whether a person is needed.
func (s Status) Verdict() string {
	switch n := len(s.Problems); n {
	case 0:
		return "All is well."
	case 1:
		return "1 problem needs a person."
	default:
		return fmt.Sprintf("%d problems need a person.", n)
	}
}

// Title names the job for people. A MySQL source's own name is random text.
func (j Job) Title() string {
	if group, named := strings.CutPrefix(j.Name, "kafka:"); named {
		return "The job " + group
	}
	return "The job on " + map[string]string{"kafka": "Kafka", "binlog": "MySQL's binlog", "file": "a file"}[j.Source]
}

// Summary gives the job's state and lag.
func (j Job) Summary() string {
	if j.Instances == 0 {
		return j.State + " since " + j.ReportedAt.UTC().Format("2006-01-02 15:04:05 UTC")
	}
	return j.State + " on " + plural(int64(j.Instances), "instance") + ", " + j.Behind()
}

// Details has a line for each position, and for each topic of facts.
func (j Job) Details() (lines []string) {
	for _, position := range j.Positions {
		lines = append(lines, "at "+position)
	}
	for _, topic := range slices.Sorted(maps.Keys(j.Facts)) {
		lines = append(lines, "sent "+plural(j.Facts[topic], "fact")+" to "+topic)
	}
	return lines
}

// Behind says how far the store is behind MySQL.
func (j Job) Behind() string {
	if j.BehindSeconds == nil {
		return "lag behind MySQL unknown"
	}
	return span(time.Duration(*j.BehindSeconds*float64(time.Second))) + " behind MySQL"
}

// SourceNames lists the sources, but not each of many shards.
func (d Dimension) SourceNames() string {
	if len(d.Sources) > 3 {
		return fmt.Sprintf("%s and %d more", d.Sources[0], len(d.Sources)-1)
	}
	return cmp.Or(strings.Join(d.Sources, ", "), "none yet")
}

// Work says what is owed, and how far that has come. It is empty if there is none.
func (d Dimension) Work(now time.Time) string {
	var parts []string
	if d.Activity != "" {
		parts = append(parts, d.Activity+", "+plural(d.RowsDone, "row")+" so far")
	}
	if len(d.Owed) > 0 {
		parts = append(parts, fmt.Sprintf("a check owed for %s: %s", span(now.Sub(d.Owed[0].Since)), d.Owed[0].Cause))
	}
	if len(d.Owed) > 1 {
		parts = append(parts, plural(int64(len(d.Owed)-1), "more cause"))
	}
	return strings.Join(parts, "; ")
}

func span(d time.Duration) string {
	switch d = max(0, d); {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	default:
		return fmt.Sprintf("%.0f h", d.Hours())
	}
}

func number(n int64) string {
	digits := fmt.Sprint(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}
