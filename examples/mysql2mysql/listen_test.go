package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
)

func TestItWaitsForASourceThatIsDownAtTheStart(t *testing.T) {
	r := newRig(t)
	r.exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
	link := testenv.NewProxy(t, r.from.URL)
	link.SetDown(true)
	p := r.command("-once", "-source", link.URL.String()).Start()
	p.Logs("retrying")
	link.SetDown(false)
	assert.Contains(t, p.Exits(0).Stderr(), "rows=2")
}

func TestListenFromBeforeTheTargetAnswers(t *testing.T) {
	r := newRig(t)
	r.exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
	link := testenv.NewProxy(t, r.to.URL)
	link.SetDown(true)
	r.target = link.URL.String()
	p := r.command(clitest.Listen).Start()
	p.Logs("retrying")
	assert.False(t, p.IsReady())

	link.SetDown(false)
	p.Until("it is ready", p.IsReady)
	p.Reaches(`dimflow_mysql_source_snapshots{state="done"}`, 1)
	p.Until("the rows are committed", func() bool { return p.Metric("dimflow_committed_changes_total") >= 2 })
	p.Terminate()
}
