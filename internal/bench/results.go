package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"

	"github.com/natefinch/atomic"
)

// sample is one run of one side.
type sample struct {
	Rows         int     `json:"rows"`
	Seconds      float64 `json:"seconds"`                // from the first row to the last
	WholeSeconds float64 `json:"wholeSeconds,omitempty"` // from the start of the process
	CPUSeconds   float64 `json:"cpuSeconds,omitempty"`
	PeakMiB      float64 `json:"peakMiB,omitempty"`
	AllocsPerRow float64 `json:"allocsPerRow,omitempty"`
	P50Millis    float64 `json:"p50Millis,omitempty"`
	P99Millis    float64 `json:"p99Millis,omitempty"`
}

func (s sample) rate() float64      { return float64(s.Rows) / s.Seconds }
func (s sample) wholeRate() float64 { return float64(s.Rows) / s.WholeSeconds }
func (s sample) peak() float64      { return s.PeakMiB }
func (s sample) allocs() float64    { return s.AllocsPerRow }
func (s sample) cpuMicros() float64 { return 1e6 * s.CPUSeconds / float64(max(s.Rows, 1)) }
func (s sample) p99() float64       { return s.P99Millis }

func (s sample) String() string {
	if s.P99Millis > 0 {
		return fmt.Sprintf("p50 %.1f ms, p99 %.1f ms", s.P50Millis, s.P99Millis)
	}
	text := fmt.Sprintf("%d rows at %s/s; %.1f s in all, %.2f s of CPU, %.0f MiB", s.Rows, short(s.rate()), s.WholeSeconds, s.CPUSeconds, s.PeakMiB)
	if s.AllocsPerRow > 0 {
		text += fmt.Sprintf(", %.2f allocations a row", s.AllocsPerRow)
	}
	return text
}

// result is the runs of one benchmark, whose sides took turns.
type result struct {
	Scale   float64             `json:"scale"`
	Machine string              `json:"machine"`
	Sides   map[string][]sample `json:"sides"`
}

// results are by benchmark.
type results map[string]result

func loadResults(path string) (results, error) {
	saved := results{}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return saved, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	if err != nil {
		return nil, fmt.Errorf("-results: %w", err)
	}
	return saved, nil
}

func (r results) save(path string) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	return atomic.WriteFile(path, bytes.NewReader(append(text, '\n')))
}

// median returns 0 for no samples.
func median(samples []sample, figure func(sample) float64) float64 {
	if len(samples) == 0 {
		return 0
	}
	var figures []float64
	for _, s := range samples {
		figures = append(figures, figure(s))
	}
	slices.Sort(figures)
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}

func describeMachine() string {
	field := func(file, name string) string {
		text, _ := os.ReadFile(file)
		if match := regexp.MustCompile(`(?m)^` + name + `\s*:\s*(.*?)( kB)?$`).FindSubmatch(text); match != nil {
			return string(match[1])
		}
		return runtime.GOARCH
	}
	kib, _ := strconv.ParseFloat(field("/proc/meminfo", "MemTotal"), 64)
	return fmt.Sprintf("%d cores (%s), %.0f GiB, %s/%s, %s",
		runtime.NumCPU(), field("/proc/cpuinfo", "model name"), kib/(1<<20), runtime.GOOS, runtime.GOARCH, runtime.Version())
}
