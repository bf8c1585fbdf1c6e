package main

import (
	"database/sql"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

func TestMetricsOfAJobOnKafka(t *testing.T) {
	t.Parallel()
	topic, rules := newTopic(t, testenv.Kafka(t)), newRuleTable(t, testenv.MySQL(t), "user_info")
	topic.send(message("user_info", "insert", `{"id":1}`) + message("user_info", "delete", `{"id":1}`) + message("order_info", "insert", `{"id":1}`) + "bad\n")
	job := clitest.Command(t, clitest.Listen, "-source", topic.address(""), "-rules", rules.URL.String(), "-store", newSQLite(t).address,
		"-cache", testenv.Redis(t).String(), "-cache-keys", testenv.Name("k")+":{table}:{value}", "-dead-letters", filepath.Join(t.TempDir(), "dead")).Start()
	job.Until("it is ready", job.IsReady)
	job.Reaches(`dimflow_job_changes_total{operation="delete",table="DIM_USER_INFO"}`, 1)
	job.Reaches(`dimflow_job_skipped_total{reason="no_rule"}`, 1)
	job.Reaches("dimflow_dead_letters_total", 1)
	job.Reaches("dimflow_committed_changes_total", 2)
	job.Reaches("dimflow_kafka_source_lag_records", 0)
	assert.Positive(t, job.Metric("dimflow_invalidator_rows_total"))
	assert.Positive(t, job.Metric("dimflow_flush_duration_seconds_sum"))

	// The job sees every test's tables on the server, and must find none of these names.
	shop, keyless := testenv.Name("shop"), testenv.Name("keyless")
	testenv.Exec(t, rules.DB, "INSERT INTO table_process VALUES (?, 'dim_shop', 'id', NULL, NULL), (?, 'dim_keyless', 'name', NULL, NULL)", shop, keyless)
	job.Reaches("dimflow_job_rules_version", 2)
	job.Reaches(`dimflow_job_bad_rules{source_table="`+keyless+`"}`, 1)
	job.Reaches(`dimflow_job_bootstrap_needed{source_table="`+shop+`"}`, 1)
	_, text := job.Get("/metrics")
	problems, err := promlint.New(strings.NewReader(text)).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)

	topic.send(message(shop, "bootstrap-complete", `{}`))
	job.Reaches(`dimflow_job_bootstrap_needed{source_table="`+shop+`"}`, -1)
	job.Terminate()
}

func TestProbesFollowAMySQLSourceFromBeforeItAnswers(t *testing.T) {
	t.Parallel()
	edu := testenv.NewSample(t, testenv.MySQL(t))
	user := testenv.Name("probe")
	testenv.Exec(t, edu.DB, "CREATE USER "+user+" IDENTIFIED BY 'hunter2'; GRANT SELECT, REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO "+user)
	t.Cleanup(func() { testenv.Exec(t, edu.DB, "DROP USER "+user) })
	link := testenv.NewProxy(t, edu.URL)
	link.URL.User = url.UserPassword(user, "hunter2")
	link.SetDown(true)
	job := clitest.Command(t, clitest.Listen, "-source", link.URL.String(), "-store", newSQLite(t).address,
		"-rules", writeFile(t, "rules.csv", "source_table,sink_table,sink_columns\nuser_info,dim_user_info,id\n")).Start()
	failing := func(check string) {
		job.Until(check+" fails", func() bool { _, body := job.Get("/readyz"); return strings.HasPrefix(body, "not ready: "+check+" ") })
		status, _ := job.Get("/healthz")
		assert.Equal(t, http.StatusOK, status)
		_, text := job.Get("/metrics")
		assert.NotContains(t, text+job.Stderr(), "hunter2")
	}
	job.Logs("retrying")
	failing("start")

	link.SetDown(false)
	job.Until("it is ready", job.IsReady)
	job.Reaches(`dimflow_job_changes_total{operation="read",table="DIM_USER_INFO"}`, 200)
	job.Reaches(`dimflow_mysql_source_snapshots{state="done"}`, 1)

	link.SetDown(true)
	failing("source")
	job.Reaches("dimflow_mysql_source_up", 0)
	link.SetDown(false)
	job.Until("it is ready again", job.IsReady)
	assert.Positive(t, job.Metric("dimflow_mysql_source_reconnects_total"))
	job.Terminate()
}

func TestAnAddressThatIsTakenIsAnError(t *testing.T) {
	taken := testenv.NewProxy(t, &url.URL{}).URL.Host
	assert.Contains(t, clitest.Command(t, "-listen", taken).Exits(1).Stderr(), "-listen")
}

// These are the steps of docs/operating.md.
func TestADroppedTableIsRebuiltAndItsCacheCleared(t *testing.T) {
	t.Parallel()
	d, table := newDirect(t, "none"), testenv.Name("dim_users")
	d.args = append(d.args, "-once", "-cache", testenv.Redis(t).String())
	users := d.setRule("user_info", table, "id,email")
	d.start()
	d.job.Exits(0)

	db, err := sql.Open("sqlite", strings.TrimPrefix(d.store.address, "sqlite:"))
	require.NoError(t, err)
	defer db.Close()
	testenv.Exec(t, db, "DROP TABLE "+table)
	cache, key := newRedis(t, testenv.Redis(t)), "dim:"+table+":ID:999999"
	cache.plant(key)
	d.start()
	d.job.Exits(0)
	assert.Equal(t, dimtest.Expected(t, d.edu.DB, users), dimtest.Lines(d.store, table))
	assert.False(t, cache.has(key))
}
