// Package measure lets a component name its metrics without linking Prometheus,
// and package metrics collect them without linking the component.
package measure

import "time"

// Series reports the value under one set of label values.
type Series = func(value float64, labels ...string)

// Report takes the metrics of one snapshot.
type Report interface {
	Counter(name, help string, count int64)
	Gauge(name, help string, value float64)
	Flag(name, help string, set bool)
	Counters(name, help string, labels ...string) Series
	Gauges(name, help string, labels ...string) Series
	Times(name, help string, count int64, sum time.Duration)
}
