package status

import (
	"encoding/json"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

const theJob = "kafka:dim_app/topic_db"

var now = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

// viewOf returns a ledger in which the job feeds one dimension from one table.
func viewOf(t *testing.T, source, sink string, more ...ledger.Entry) *ledger.View {
	l := ledger.New(dimtest.SQLite(t, filepath.Join(t.TempDir(), "dim.db")))
	rule := tableprocess.Rule{SourceTable: source, SinkTable: sink, Columns: []string{"ID", "NAME"}}
	require.NoError(t, l.Create(t.Context()))
	require.NoError(t, l.Write(t.Context(), ledger.Edit{Put: append(more,
		ledger.Rule{Rule: rule, Job: theJob}, ledger.Feeder{Dimension: sink, Database: "edu", Table: source, Rule: rule.Source()})}))
	return l.View()
}

func report(age time.Duration, parts ...int32) ledger.Report {
	return ledger.Report{Job: theJob, Source: "kafka", Owned: parts, Total: 2, At: now.Add(-age)}
}

func with(r ledger.Report, change func(*ledger.Report)) ledger.Report { change(&r); return r }

func TestWhichReportsNeedAPerson(t *testing.T) {
	v := viewOf(t, "user", "DIM_USER")
	stopped := func(r *ledger.Report) { r.Stopped = true }
	troubled := func(r *ledger.Report) { r.Problems = []ledger.Problem{CacheDown()} }
	for name, c := range map[string]struct {
		reports []ledger.Report
		want    []string
	}{
		"none":                       {nil, []string{"no_job"}},
		"two instances":              {[]ledger.Report{report(0, 0), report(Interval, 1)}, nil},
		"killed":                     {[]ledger.Report{report(silentAfter, 0, 1)}, []string{"job_silent"}},
		"stopped":                    {[]ledger.Report{with(report(0, 0, 1), stopped)}, []string{"job_stopped"}},
		"finished long ago":          {[]ledger.Report{with(report(time.Hour, 0, 1), func(r *ledger.Report) { r.Stopped, r.Finished = true, true })}, nil},
		"one of two is killed":       {[]ledger.Report{report(0, 0), report(silentAfter, 1)}, []string{"partitions_unread"}},
		"one of two is restarting":   {[]ledger.Report{report(0, 0), with(report(Interval, 1), stopped)}, nil},
		"its parts have moved":       {[]ledger.Report{report(0, 0, 1), with(report(Interval, 1), troubled)}, nil},
		"both have the same problem": {[]ledger.Report{with(report(0, 0), troubled), with(report(0, 1), troubled)}, []string{"cache_down"}},
		"the group was renamed":      {[]ledger.Report{report(0, 0, 1), with(report(time.Hour, 0, 1), func(r *ledger.Report) { r.Job = "old" })}, nil},
		"another job runs, not ours": {[]ledger.Report{report(time.Hour, 0, 1), with(report(0, 0, 1), func(r *ledger.Report) { r.Job = "other" })}, []string{"job_silent"}},
		"a gone instance's letters":  {[]ledger.Report{report(0, 0, 1), with(report(time.Hour, 1), func(r *ledger.Report) { r.DeadLetters = 1 })}, []string{"dead_letters"}},
	} {
		var kinds []string
		for _, p := range Of(v, ledger.Reports{Instances: c.reports}, now).Problems {
			kinds = append(kinds, p.Kind)
		}
		assert.Equal(t, c.want, kinds, name)
	}
}

func TestTextAndJSON(t *testing.T) {
	debt := ledger.Debt{ID: "a", Dimension: "DIM_USER", Cause: "its rule\x1b[2J has changed", Since: now.Add(-time.Minute)}
	first := with(report(0, 0), func(r *ledger.Report) {
		r.Behind, r.Positions = new(1500*time.Millisecond), []string{"topic_db partition 0 offset 7"}
		r.Tables = map[string]ledger.TableReport{"DIM_USER": {Written: 1000, Activity: "checking", Rows: 12000}}
	})
	second := with(report(0, 1), func(r *ledger.Report) {
		r.Behind, r.DeadLetters, r.Tables = new(time.Second), 3, map[string]ledger.TableReport{"DIM_USER": {Written: 234}}
	})
	s := Of(viewOf(t, "user", "DIM_USER", debt), ledger.Reports{Instances: []ledger.Report{first, second}, Mended: 2}, now)
	assert.Equal(t, `1 problem needs a person.
  - 1 record went to the dead letters.
    Remove the cause that they give, and run dimctl replay or dimctl verify -repair.

The job dim_app/topic_db: running on 2 instances, 1.5 s behind MySQL
  at topic_db partition 0 offset 7

DIMENSION  SOURCES   WRITTEN  OWED
DIM_USER   edu.user  1,234    checking, 12,000 rows so far; a check owed for 60 s: its rule [2J has changed

RULES
user -> DIM_USER (ID,NAME) key (ID)
`, s.String())

	// Scripts depend on these names.
	text, err := json.Marshal(s)
	require.NoError(t, err)
	assert.JSONEq(t, `{
		"problems": [{"kind": "dead_letters", "message": "1 record went to the dead letters.",
			"remedy": "Remove the cause that they give, and run dimctl replay or dimctl verify -repair."}],
		"jobs": [{"name": "kafka:dim_app/topic_db", "source": "kafka", "state": "running", "instances": 2, "has_cache": false,
			"behind_seconds": 1.5, "positions": ["topic_db partition 0 offset 7"], "reported_at": "2030-01-02T03:04:05Z"}],
		"dimensions": [{"table": "DIM_USER", "rules": ["user -> DIM_USER (ID,NAME) key (ID)"], "sources": ["edu.user"], "rows_written": 1234,
			"owed": [{"cause": "its rule\u001b[2J has changed", "checks": 1, "since": "2030-01-02T03:03:05Z"}], "activity": "checking", "rows_done": 12000}],
		"databases": ["edu"], "dead_letters": 1, "at": "2030-01-02T03:04:05Z"}`, string(text))
}

func TestTheChartBreaksWhereTheLagIsUnknown(t *testing.T) {
	assert.Equal(t, chart{Path: "M297 98.0L298 50.0M300 2.0", Top: "10 s", Now: "10 s"}, chartOf([]time.Duration{0, 5 * time.Second, -1, 10 * time.Second}))
}
