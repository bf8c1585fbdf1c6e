package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

func TestListenFromBeforeRedisAnswers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "dim.db")
	_, err := dimtest.SQLite(t, path).Define(t.Context(), dim.Table{Name: "DIM_USER_INFO", Columns: []string{"ID", "USER_LEVEL"}, Key: []string{"ID"}})
	require.NoError(t, err)
	query := queryFile(t, "SELECT o.id, u.user_level FROM order_detail o JOIN dim_user_info u ON u.id = o.user_id")
	link := testenv.NewProxy(t, testenv.Redis(t))
	link.SetDown(true)
	orders := topicOf(t, `{"database":"edu","table":"order_detail","type":"insert","data":{"id":1,"user_id":10}}`)
	p := clitest.Command(t, clitest.Listen, "-query", query, "-source", orders, "-store", "sqlite:"+path,
		"-cache", link.URL.String(), "-cache-keys", testenv.Name("dim")+":{table}:{value}").Start()
	p.Logs("retrying")
	assert.False(t, p.IsReady())

	link.SetDown(false)
	p.Until("it is ready", p.IsReady)
	p.Reaches("dimflow_committed_changes_total", 1)
	p.Reaches(`dimflow_join_facts_total{result="unmatched"}`, 1)
	p.Reaches("dimflow_cache_misses_total", 1)
	p.Reaches("dimflow_kafka_source_up", 1)
	p.Terminate()
}
