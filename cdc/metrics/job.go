package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/dimflow/dimflow/cdc/metrics/internal/collect"
	"github.com/dimflow/dimflow/internal/util/measure"
)

// Job collects the dimflow_job_ metrics from a dimjob.Job's Stats. Commits, flush
// times and dead letters come from a [Commits] in the job's Config.OnCommit.
func Job[Stats interface{ Measure(measure.Report) }](stats func() Stats) prometheus.Collector {
	return collect.New("job", stats, func(r *collect.Report, s Stats) { s.Measure(r) })
}

// Join collects the dimflow_join_ metrics from the Stats of a dimjoin.Join or a dimjoin.AsOf.
func Join[Stats interface{ Measure(measure.Report) }](stats func() Stats) prometheus.Collector {
	return collect.New("join", stats, func(r *collect.Report, s Stats) { s.Measure(r) })
}
