// Package collect makes Prometheus collectors of Stats snapshots.
package collect

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/dimflow/dimflow/internal/util/measure"
)

// Namespace starts every metric's name.
const Namespace = "dimflow"

// New returns a collector that takes one snapshot a scrape, and has report turn
// it into metrics. Given the zero snapshot, report must name every metric.
func New[S any](subsystem string, stats func() S, report func(*Report, S)) prometheus.Collector {
	var zero S
	first := &Report{subsystem: subsystem, descs: map[string]*prometheus.Desc{}}
	report(first, zero)
	return &collector{descs: first.descs, report: func(r *Report) { report(r, stats()) }}
}

type collector struct {
	descs  map[string]*prometheus.Desc
	report func(*Report)
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.report(&Report{descs: c.descs, out: out})
}

// Report takes the metrics of one snapshot.
type Report struct {
	subsystem string
	descs     map[string]*prometheus.Desc
	out       chan<- prometheus.Metric // nil while the metrics are being learnt
}

// Counter reports a count that only grows.
func (r *Report) Counter(name, help string, count int64) { r.Counters(name, help)(float64(count)) }

// Gauge reports a value that goes up and down.
func (r *Report) Gauge(name, help string, value float64) { r.Gauges(name, help)(value) }

// Flag reports a gauge of 1 or 0.
func (r *Report) Flag(name, help string, set bool) {
	value := 0.0
	if set {
		value = 1
	}
	r.Gauge(name, help, value)
}

// Counters names a counter that has labels.
func (r *Report) Counters(name, help string, labels ...string) measure.Series {
	return r.series(prometheus.CounterValue, r.desc(name, help, labels))
}

// Gauges names a gauge that has labels, or that may have no value.
func (r *Report) Gauges(name, help string, labels ...string) measure.Series {
	return r.series(prometheus.GaugeValue, r.desc(name, help, labels))
}

// Times reports how many times something was done, and how long that took in all.
func (r *Report) Times(name, help string, count int64, sum time.Duration) {
	if desc := r.desc(name, help, nil); r.out != nil {
		r.out <- prometheus.MustNewConstSummary(desc, uint64(count), sum.Seconds(), nil)
	}
}

func (r *Report) desc(name, help string, labels []string) *prometheus.Desc {
	if r.out == nil {
		r.descs[name] = prometheus.NewDesc(prometheus.BuildFQName(Namespace, r.subsystem, name), help, labels, nil)
	}
	return r.descs[name]
}

func (r *Report) series(kind prometheus.ValueType, desc *prometheus.Desc) measure.Series {
	return func(value float64, labels ...string) {
		if r.out == nil {
			return
		}
		metric, err := prometheus.NewConstMetric(desc, kind, value, labels...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(desc, err)
		}
		r.out <- metric
	}
}
