// Package auditmetrics has the Prometheus collector of package audit.
package auditmetrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/cdc/metrics/internal/collect"
)

// Auditor collects the dimflow_audit_ metrics from [audit.Auditor.Stats].
func Auditor(stats func() audit.Stats) prometheus.Collector {
	return collect.New("audit", stats, func(r *collect.Report, s audit.Stats) {
		read := r.Counters("rows_total", "Rows and cache entries that were compared.", "from")
		read(float64(s.SourceRows), "mysql")
		read(float64(s.Rows), "store")
		read(float64(s.Entries), "cache")
		found := r.Counters("findings_total", "Differences that lasted.", "problem")
		found(float64(s.Missing), "missing")
		found(float64(s.Extra), "extra")
		found(float64(s.Different), "different")
		found(float64(s.Stale), "stale")
		found(float64(s.Duplicate), "duplicate")
		r.Counter("repairs_total", "Findings that were repaired, and rows that a replay wrote.", s.Repaired)
		r.Gauge("suspects", "Differences that are waiting for another look.", float64(s.Suspects))
	})
}
