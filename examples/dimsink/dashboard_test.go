package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
)

// dashboardQueries returns the panels' queries with Grafana's variables filled in,
// and without the default that would hide a metric that is gone.
func dashboardQueries(t *testing.T) (queries []string) {
	text, err := os.ReadFile("../../docs/monitoring/dashboard.json")
	require.NoError(t, err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal(text, &dashboard))
	fill := strings.NewReplacer("$job", "dimsink", "$__rate_interval", "5m", " or vector(0)", "")
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets)
		for _, target := range panel.Targets {
			queries = append(queries, fill.Replace(target.Expr))
		}
	}
	require.Len(t, queries, strings.Count(string(text), `"expr"`))
	for _, variable := range regexp.MustCompile(`label_values\((\w+), (\w+)\)`).FindAllStringSubmatch(string(text), -1) {
		queries = append(queries, variable[1]+"{"+variable[2]+`="dimsink"}`)
	}
	return queries
}

// scrape starts a Prometheus on a job, and returns a function that reports whether a query finds a number.
func (s *site) scrape(job *clitest.Process) func(query string) bool {
	t := s.t
	config := writeFile(t, "prometheus.yml", fmt.Sprintf(
		"scrape_configs: [{job_name: dimsink, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", job.Address()))
	prometheus := clitest.Command(t, "--config.file", config, "--storage.tsdb.path", "data", "--web.listen-address", "127.0.0.1:0")
	prometheus.Cmd.Path = testenv.Program(t, "prometheus")
	listening := regexp.MustCompile(`"Listening on".* address=(\S+)`)
	s.start(prometheus).Until("it listens", func() bool { return listening.MatchString(prometheus.Stderr()) })
	prometheus.Logs("ready to receive")
	api := "http://" + listening.FindStringSubmatch(prometheus.Stderr())[1] + "/api/v1/query?query="
	return func(query string) bool {
		reply, err := http.Get(api + url.QueryEscape(query))
		require.NoError(t, err)
		defer reply.Body.Close()
		var answer struct {
			Error string
			Data  struct{ Result []struct{ Value [2]any } }
		}
		require.NoError(t, json.NewDecoder(reply.Body).Decode(&answer))
		require.Empty(t, answer.Error, query)
		return len(answer.Data.Result) > 0 && answer.Data.Result[0].Value[1] != "NaN"
	}
}

func TestEveryQueryOfTheDashboardFindsARunningJobsMetrics(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "prometheus")
	s := newSite(t, testenv.MySQL(t), newSQLite(t), 1, "CREATE TABLE wares (id INT PRIMARY KEY); INSERT INTO wares SELECT n FROM "+rowsUpTo(1000)).feed("topic")
	// At this rate, work stays owed throughout.
	job := s.start(s.job(clitest.Listen, "-heal-rate", "1", "-cache", testenv.Redis(t).String(), "-cache-keys", testenv.Name("k")+":{table}:{value}"))
	job.Until("it is ready", job.IsReady)
	s.editRules("INSERT INTO table_process VALUES ('keyless', 'dim_keyless', 'name', NULL, NULL)")
	finds, queries := s.scrape(job), dashboardQueries(t)
	s.until("every query finds a number", func() (empty []string) {
		s.setMark()
		for _, query := range queries {
			if !finds(query) {
				empty = append(empty, query)
			}
		}
		return empty
	})
	s.waitFor("the page shows the check's progress", func() bool { _, page := job.Get("/"); return strings.Contains(page, "checking, ") })
	assert.False(t, finds(`dimflow_job_table{job="dimsink"}`), "a planted slip")
}
