package main

import (
	"fmt"
	"io"
	"strings"
)

type bar struct{ label, side, color string }

const (
	oursColor  = "#0b7285"
	flinkColor = "#e8590c"
	otherColor = "#adb5bd"
)

// panels each have a scale of their own.
var panels = []struct {
	title, benchmark string
	bars             []bar
}{
	{"Kafka to Phoenix, distinct keys", "phoenix", []bar{
		{"dimsink, direct", "direct", oursColor}, {"dimsink", "dimsink", oursColor}, {"Flink, a commit a row", "flink", flinkColor},
		{"Flink, tuned", "flink-tuned", flinkColor}, {"Ready rows into Phoenix", "limit", otherColor},
	}},
	{"Kafka to Phoenix, 1,000 hot keys", "hot-keys", []bar{{"dimsink", "dimsink", oursColor}, {"Flink, a commit a row", "flink", flinkColor}}},
	{"Binlog to JSON", "binlog-json", []bar{{"cdcprint", "debezium", oursColor}, {"Flink CDC", "flink", flinkColor}}},
	{"Snapshot to JSON", "snapshot", []bar{
		{"cdcprint", "cdcprint", oursColor}, {"Flink CDC", "flink", flinkColor}, {"Bare SELECT, no JSON", "select", otherColor},
	}},
	{"Cache hits, one key a call", "cache", []bar{{"dimcache", "one-key", oursColor}, {"Jedis, 16 threads", "jedis", flinkColor}}},
}

// drawChart writes an SVG of rates, and beside them peak memory on one scale.
func drawChart(out io.Writer, all results) {
	const (
		width, lineHeight   = 880, 22
		rateX, rateWidth    = 190, 360
		memoryX, mibPerUnit = 640, 8
	)
	var body strings.Builder
	text := func(x, y int, attributes, s string) {
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y, attributes, s)
	}
	draw := func(x, y int, length float64, color, label string) {
		fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"16\" fill=\"%s\"/>\n", x, y-13, max(length, 1), color)
		text(x+int(length)+6, y, "", label)
	}
	y := lineHeight
	text(rateX, y, ` fill="#666"`, "Rows a second (longer is better)")
	text(memoryX, y, ` fill="#666"`, "Peak memory (shorter is better)")
	for _, panel := range panels {
		y += lineHeight * 3 / 2
		text(12, y, ` font-weight="bold"`, panel.title)
		sides, fastest := all[panel.benchmark].Sides, 0.0
		for _, b := range panel.bars {
			fastest = max(fastest, median(sides[b.side], sample.rate))
		}
		for _, b := range panel.bars {
			y += lineHeight
			speed, peak := median(sides[b.side], sample.rate), median(sides[b.side], sample.peak)
			text(rateX-8, y, ` text-anchor="end"`, b.label)
			draw(rateX, y, rateWidth*speed/fastest, b.color, short(speed))
			draw(memoryX, y, peak/mibPerUnit, b.color, mebibytes(peak)+" MiB")
		}
	}
	fmt.Fprintf(out, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13" role="img">
<title>Rates and peak memory of dimflow and its peers</title>
<rect width="100%%" height="100%%" fill="white"/>
%s</svg>
`, width, y+lineHeight, &body)
}
