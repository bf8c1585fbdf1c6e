package main

import (
	"bytes"
	"database/sql"
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/internal/testenv"
)

func TestPrintedCatchesFaults(t *testing.T) {
	var good string
	for id := 1; id <= 4; id++ {
		good += string(newUser(id).message("user_info", false)) + "\n"
	}
	check := func(output string) error {
		var p printed
		if err := p.read(strings.NewReader(output), 4); err != nil {
			return err
		}
		return p.check(4)
	}
	require.NoError(t, check(good))
	for fault, output := range map[string]string{
		"a lost row":     good[strings.Index(good, "\n")+1:],
		"a doubled row":  strings.Replace(good, `{"id":3`, `{"id":2`, 1),
		"a wrong value":  strings.Replace(good, "u1@", "u2@", 1),
		"a lost NULL":    strings.Replace(good, `"passwd":null,`, "", 1),
		"malformed JSON": strings.Replace(good, "}}", "}", 1),
	} {
		assert.ErrorContains(t, check(output), "wrong output", fault)
	}
}

func TestTallyCatchesFaults(t *testing.T) {
	swapped := newUser(2)
	swapped[1], swapped[2] = swapped[2], swapped[1]
	for fault, second := range map[string]user{"none": newUser(2), "doubled": newUser(1), "wrong": newUser(2).withStatus(1002), "swapped": swapped} {
		var got tally
		got.addRow(second)
		got.addRow(newUser(1))
		assert.Equal(t, fault == "none", got.check(tallyUsers(2)) == nil, fault)
	}
}

func TestRoutersAgreeWithTheInput(t *testing.T) {
	for _, name := range []string{"maxwell", "cores", "expressions", "encoding/json"} {
		s, err := children[name](t.Context(), task{Rows: 1000, Cores: 2})
		require.NoError(t, err, name)
		assert.Equal(t, 1000, s.Rows)
	}
	_, err := routeAll(1000, user.dimension, func([]byte, *tally) error { return nil })
	assert.ErrorContains(t, err, "wrong output")
}

func TestStoreCheckCatchesFaults(t *testing.T) {
	check := func(fault string) error {
		path := filepath.Join(t.TempDir(), "dim.db")
		_, err := bareInserts(t.Context(), task{Rows: 10, Path: path})
		require.NoError(t, err)
		db, err := sql.Open("sqlite", path)
		require.NoError(t, err)
		_, err = db.Exec(fault)
		require.NoError(t, err)
		require.NoError(t, db.Close())
		return checkSQLite(t.Context(), path, []string{"user_info"}, 10)
	}
	require.NoError(t, check("SELECT 1"))
	for _, fault := range []string{
		"DELETE FROM DIM_USER_INFO WHERE id = '3'",
		"UPDATE DIM_USER_INFO SET id = '11' WHERE id = '3'",
		"UPDATE DIM_USER_INFO SET email = NULL WHERE id = '3'",
	} {
		assert.ErrorContains(t, check(fault), "wrong output", fault)
	}
}

func TestCacheCheckCatchesAStaleRow(t *testing.T) {
	client, err := rueidis.NewClient(addresses{redis: testenv.Redis(t).Host}.redisOption())
	require.NoError(t, err)
	defer client.Close()
	keys, err := plantStale(t.Context(), client, "stale:", []user{{testenv.Name("id")}})
	require.NoError(t, err)
	assert.ErrorContains(t, checkInvalidated(t.Context(), client, keys), "1 stale")
	require.NoError(t, client.Do(t.Context(), client.B().Del().Key(keys...).Build()).Error())
	assert.NoError(t, checkInvalidated(t.Context(), client, keys))
}

func TestReport(t *testing.T) {
	all := results{}
	for _, target := range slices.Concat(targets, growth) {
		if all[target.benchmark].Sides == nil {
			all[target.benchmark] = result{Scale: 1, Sides: map[string][]sample{}}
		}
		for _, side := range []string{target.ours, target.peer} {
			all[target.benchmark].Sides[side] = []sample{{Rows: 1000, Seconds: 1, WholeSeconds: 1, P99Millis: 1, PeakMiB: 50}}
		}
	}
	all["binlog"].Sides["mysqlcdc"] = []sample{{Rows: 90_000, Seconds: 1}, {Rows: 1, Seconds: 1}, {Rows: 6000, Seconds: 1}}
	all["latency"].Sides["dimsink"] = []sample{{P99Millis: 4, PeakMiB: 101}}

	base := filepath.Join(t.TempDir(), "performance")
	require.NoError(t, all.save(base+".json"))
	all, err := loadResults(base + ".json")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(base+".md", []byte("above\n"+figuresStart+"obsolete\n"+figuresEnd+"below\n"), 0o666))
	require.NoError(t, writeDocs(base, all))

	page, err := os.ReadFile(base + ".md")
	require.NoError(t, err)
	text := string(bytes.Join(bytes.Fields(page), []byte(" ")))
	assert.Contains(t, text, "| 6.00 k/s | go-mysql canal | 1.00 k/s | 6.00 | ≥ 5 | yes |")
	assert.Contains(t, text, "| 4.00 | ≤ 3 | **no** |")
	assert.Contains(t, text, "| 101 | ≤ 100 | **no** |")
	assert.Regexp(t, "^above .* below$", text)
	assert.NotContains(t, text, "obsolete")
	chart, err := os.ReadFile(base + ".svg")
	require.NoError(t, err)
	assert.NoError(t, xml.Unmarshal(chart, new(struct{})))
	assert.NotContains(t, string(chart), "NaN")

	delete(all, "cache")
	assert.ErrorContains(t, writeDocs(base, all), "-only cache")
}
