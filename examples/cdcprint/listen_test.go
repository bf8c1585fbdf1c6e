package main

import (
	"testing"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
)

func TestListen(t *testing.T) {
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, db.DB, "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
	link := testenv.NewProxy(t, db.URL)
	link.SetDown(true)
	p := clitest.Command(t, clitest.Listen, "-source", link.URL.String(), "-to", testenv.Kafka(t).JoinPath(testenv.Name("listen")).String()).Start()
	p.Logs("retrying")
	link.SetDown(false)
	p.Until("it is ready", p.IsReady)
	p.Reaches("dimflow_kafka_sink_records_total", 2)
	p.Reaches(`dimflow_mysql_source_snapshots{state="done"}`, 1)
	p.Until("a flush is counted", func() bool { return p.Metric("dimflow_flush_duration_seconds_count") > 0 })

	link.SetDown(true)
	p.Until("it is not ready", func() bool { return !p.IsReady() })
	link.SetDown(false)
	p.Until("it is ready again", p.IsReady)
	p.Terminate()
}
