package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
	"github.com/dimflow/dimflow/cdc/metrics"
	"github.com/dimflow/dimflow/cdc/metrics/cachemetrics"
	"github.com/dimflow/dimflow/cdc/metrics/kafkametrics"
	"github.com/dimflow/dimflow/cdc/metrics/mysqlmetrics"
	"github.com/dimflow/dimflow/cdc/metrics/phoenixmetrics"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/dimcache/dimjoin"
	"github.com/dimflow/dimflow/phoenix"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func always[S any](stats S) func() S { return func() S { return stats } }

// everything has every collector, with a different number in each field.
func everything(t *testing.T) *prometheus.Registry {
	commits := metrics.NewCommits()
	commits.Observe(cdc.Commit{Changes: 7, DeadLetters: 3, FlushTime: 250 * time.Millisecond})
	commits.Observe(cdc.Commit{})
	bad := &tableprocess.RuleError{Rule: tableprocess.Rule{SourceTable: "shop\xff"}, Err: assert.AnError}
	store := phoenix.Stats{Upserts: 1, Deletes: 2, Refusals: 3, Commits: 4, Queries: 5, DDL: 6, Repairs: 7, Unsettled: 8}
	store.Pool.InUse, store.Pool.Idle, store.Pool.WaitCount, store.Pool.WaitDuration = 9, 10, 11, 12*time.Second

	registry := prometheus.NewPedanticRegistry()
	for _, collector := range []prometheus.Collector{
		commits,
		metrics.Job(always(dimjob.Stats{
			Tables: []string{"DIM_A", "DIM_IDLE"}, RulesVersion: 3, RulesCurrentAt: time.Now().Add(time.Hour),
			BadRules: []*tableprocess.RuleError{bad, bad}, NeedBootstrap: []string{"用户"},
			Owed: []dimjob.Debt{{Table: "DIM_A", Since: time.Now().Add(time.Hour)}, {Table: "DIM_A"}}, Healed: 17, Distrusted: true,
			Unmatched: []tableprocess.Rule{{SourceTable: "typo"}},
			Facts:     map[string]int64{"dwd_a": 18}, FactGaps: 19,
			SkippedNoRule: 4, SkippedDatabase: 5, SkippedByStep: 6, Lag: 1500 * time.Millisecond,
			CompleteThrough: time.Now(), BehindMySQL: 21 * time.Second, ProducerSilent: 20 * time.Second,
			Store: dim.SinkStats{
				Changes: map[string]dim.ChangeCounts{"DIM_A": {Reads: 7, Inserts: 8, Updates: 9, Deletes: 10, Truncates: 11}, "DIM_GONE": {Reads: 12}},
				Writes:  13, Calls: 14, Failures: 15, CallTime: 16 * time.Second, Err: errors.New("hunter2"),
			},
		})),
		metrics.Join(always(dimjoin.Stats{Joined: 1, Filtered: 2, Unmatched: 3, Rejected: 4, Inexact: 5})),
		cachemetrics.Cache(always(dimcache.Stats{
			Hits: 12, LocalHits: 2, LocalBytes: 3, Misses: 4, Garbled: 5, StoreQueries: 6, StoreErrors: 7, RedisErrors: 8, RedisDown: true,
		})),
		cachemetrics.Invalidator(always(dimcache.InvalidatorStats{Rows: 1, Sweeps: 2, RedisErrors: 3, OtherStores: 4})),
		kafkametrics.Source(always(kafkacdc.SourceStats{Records: 2, Changes: 3, Rejects: 4, Revocations: 5, Partitions: 6, Lag: 7, Reachable: true})),
		kafkametrics.Sink(always(kafkacdc.SinkStats{Records: 1, Bytes: 2, Rejects: 3})),
		mysqlmetrics.Source(always(mysqlcdc.Stats{Changes: 3, Reconnects: 4, Reachable: true, Lag: 5 * time.Second, Snapshots: []mysqlcdc.SnapshotStats{
			{Database: "edu", Table: "a", Rows: 6, EstimatedRows: 7}, {Database: "edu", Table: "b", Done: true}, {Database: "edu", Table: "c", Done: true},
		}})),
		phoenixmetrics.Store(always(store)),
	} {
		problems, err := testutil.CollectAndLint(collector)
		require.NoError(t, err)
		assert.Empty(t, problems)
		require.NoError(t, registry.Register(collector))
	}
	return registry
}

func scrape(t *testing.T, registry *prometheus.Registry) string {
	_, body := get(newHandler(t, metrics.HandlerConfig{Gatherer: registry}), "/metrics")
	return body
}

// Lines may be added to the file, and none changed: dashboards and alerts depend on them.
func TestNamesLabelsAndTypesAreKept(t *testing.T) {
	want, err := os.ReadFile("testdata/metrics.txt")
	require.NoError(t, err)
	got := regexp.MustCompile(`(?m)^# HELP .*\n`).ReplaceAllString(scrape(t, everything(t)), "")
	got = regexp.MustCompile(`(?m)^(dimflow_last_commit_timestamp_seconds) \d\.\d+e\+09$`).ReplaceAllString(got, "$1 NOW")
	assert.Equal(t, string(want), got)
}

func TestTheManualNamesEveryMetricAndNoOther(t *testing.T) {
	manual, err := os.ReadFile("../../docs/operating.md")
	require.NoError(t, err)
	families, err := everything(t).Gather()
	require.NoError(t, err)
	names := map[string]bool{}
	for _, family := range families {
		names[family.GetName()] = true
		assert.Contains(t, string(manual), "| `"+family.GetName()+"`")
	}
	for _, name := range regexp.MustCompile(`\bdimflow_[a-z_]+[a-z]\b`).FindAllString(string(manual), -1) {
		assert.True(t, names[strings.TrimSuffix(name, "_sum")], name)
	}
}

func TestRulesHaveNoAgeUntilTheyAreLoaded(t *testing.T) {
	var stats dimjob.Stats
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics.Job(func() dimjob.Stats { return stats }))
	assert.NotContains(t, scrape(t, registry), "rules_age")
	stats.RulesCurrentAt = time.Now().Add(-1000 * time.Second)
	assert.Regexp(t, `\ndimflow_job_rules_age_seconds 10\d\d`, scrape(t, registry))
}

func TestTwoOfAKindShareARegistryUnderALabel(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for i := range int64(2) {
		labelled := prometheus.WrapRegistererWith(prometheus.Labels{"cache": fmt.Sprint(i)}, registry)
		require.NoError(t, labelled.Register(cachemetrics.Cache(always(dimcache.Stats{Misses: i + 5}))))
	}
	assert.Contains(t, scrape(t, registry), "dimflow_cache_misses_total{cache=\"0\"} 5\ndimflow_cache_misses_total{cache=\"1\"} 6\n")
}

func TestASourceIsReadyWhileItIsReachable(t *testing.T) {
	for _, reachable := range []bool{true, false} {
		for _, check := range []metrics.Check{
			kafkametrics.Ready(always(kafkacdc.SourceStats{Reachable: reachable})),
			mysqlmetrics.Ready(always(mysqlcdc.Stats{Reachable: reachable})),
		} {
			assert.Equal(t, reachable, check(context.Background()) == nil)
		}
	}
}

func TestAProgramLinksOnlyWhatItUses(t *testing.T) {
	list := func(args ...string) string {
		output, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	heavy := regexp.MustCompile(`(?m)^.*(franz-go|kafka|mysql|pingcap|sqlite|modernc|avatica).*$`)
	assert.Empty(t, heavy.FindAllString(list("-deps", ".", "./cachemetrics"), -1))
	assert.NotEmpty(t, heavy.FindAllString(list("-deps", "./kafkametrics"), -1), "the check does see Kafka")

	for line := range strings.Lines(list("-e", "-f", "{{.ImportPath}} {{.Deps}}", "../../...")) {
		if name, deps, _ := strings.Cut(line, " "); strings.Contains(deps, "prometheus") {
			assert.Regexp(t, `/cdc/metrics|/examples/|/internal/`, name, "a core package imports Prometheus")
		}
	}
}
