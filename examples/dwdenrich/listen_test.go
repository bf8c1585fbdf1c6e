package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

func defineEmpty(t *testing.T, store dim.Store, joins []dimcache.Join) {
	for _, join := range joins {
		columns := []string{"ID", strings.ToUpper(strings.Fields(join.Select[0])[0])}
		for _, next := range join.Then {
			columns = append(columns, strings.ToUpper(next.On[0]))
		}
		_, err := store.Define(t.Context(), dim.Table{Name: strings.ToUpper(join.Table), Columns: columns, Key: columns[:1]})
		require.NoError(t, err)
		defineEmpty(t, store, join.Then)
	}
}

func TestListenFromBeforeRedisAnswers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "dim.db")
	defineEmpty(t, dimtest.SQLite(t, path), joins)
	link := testenv.NewProxy(t, testenv.Redis(t))
	link.SetDown(true)
	orders := topicOf(t, `{"database":"edu","table":"order_detail","type":"insert","data":{"id":1,"user_id":10}}`)
	p := clitest.Command(t, clitest.Listen, "-source", orders, "-store", "sqlite:"+path,
		"-cache", link.URL.String(), "-cache-keys", testenv.Name("dim")+":{table}:{value}").Start()
	p.Logs("retrying")
	assert.False(t, p.IsReady())

	link.SetDown(false)
	p.Until("it is ready", p.IsReady)
	p.Reaches("dimflow_committed_changes_total", 1)
	p.Reaches("dimflow_cache_misses_total", 1)
	p.Reaches("dimflow_kafka_source_up", 1)
	p.Terminate()
}
