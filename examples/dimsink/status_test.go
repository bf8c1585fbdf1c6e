package main

import (
	"encoding/json"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
)

// onlooker watches a job as an operator does: by dimctl status, and by its page.
type onlooker struct {
	*site
	job *clitest.Process
}

func kindsOf(t *testing.T, text string) (status audit.Status, kinds []string) {
	require.NoError(t, json.Unmarshal([]byte(text), &status), text)
	for _, p := range status.Problems {
		kinds = append(kinds, p.Kind)
	}
	return status, kinds
}

// sees waits until both name just these problems, and returns the status and how long that took.
func (o onlooker) sees(want ...string) (status audit.Status, took time.Duration) {
	o.t.Helper()
	began := time.Now()
	o.until(fmt.Sprint("the problems are ", want), func() []string {
		code, text := o.job.Get("/status.json")
		if code != 200 {
			return []string{text}
		} else if _, kinds := kindsOf(o.t, text); !slices.Equal(kinds, want) {
			return []string{"the page has " + text}
		}
		time.Sleep(500 * time.Millisecond) // A process for each look would starve the job.
		dimctl := o.program("dimctl", "status", "-json", "-store", o.store.address)
		exit := dimctl.Wait()
		var kinds []string
		if status, kinds = kindsOf(o.t, dimctl.Stdout()); !slices.Equal(kinds, want) {
			return []string{"dimctl has " + dimctl.Stdout()}
		}
		assert.Equal(o.t, 3*min(1, len(want)), exit)
		assert.NotContains(o.t, text+dimctl.Stdout(), "127.0.0.1")
		return nil
	})
	return status, time.Since(began)
}

// names requires that a cause is named, in a browser too. Only a long test, which has the machine to itself, times that.
func (o onlooker) names(kind, words string) {
	o.t.Helper()
	status, took := o.sees(kind)
	assert.Contains(o.t, status.Problems[0].Message, words)
	if o.t.Logf("%s was named after %s", kind, took.Round(100*time.Millisecond)); os.Getenv("DIMFLOW_TEST_LONG") != "" {
		assert.Less(o.t, took, 30*time.Second)
	}
	assert.Contains(o.t, o.look(kind), words)
}

// look returns the page as Chromium has it. It leaves pictures in the folder DIMFLOW_TEST_PICTURES, if that is set.
func (o onlooker) look(name string) string {
	address := "http://" + o.job.Address()
	if folder := os.Getenv("DIMFLOW_TEST_PICTURES"); folder != "" {
		testenv.Browse(o.t, address, "--window-size=1160,760", "--screenshot="+filepath.Join(folder, name+".png"))
	}
	dom := html.UnescapeString(testenv.Browse(o.t, address))
	assert.NotContains(o.t, dom, "127.0.0.1")
	assert.NotContains(o.t, dom, "hunter2")
	return dom
}

const aShop = "CREATE TABLE wares (id INT PRIMARY KEY, name TEXT); INSERT INTO wares VALUES (1, 'hunter2'), (2, 'b')"

func TestStatusAndThePageNameEachCause(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "chromium")
	store := newMySQL(t)
	storeLink := testenv.NewProxy(t, testenv.MySQL(t))
	store.address = strings.Replace(store.address, testenv.MySQL(t).Host, storeLink.URL.Host, 1)
	s := newSite(t, testenv.MySQL(t), store, 1, aShop)
	s.useTopic()
	clitest.Build(t, "dimctl")
	position := t.TempDir()
	startMaxwell := func() *clitest.Process {
		relay := s.relay(s.shards...)
		relay.Cmd.Args = append(relay.Cmd.Args, "-state", position)
		return s.start(relay)
	}
	maxwell := startMaxwell()
	o := onlooker{s, s.start(s.job(clitest.Listen))}
	s.converges("the first load")
	status, _ := o.sees()
	assert.Len(t, status.Jobs[0].Positions, 4)
	assert.Equal(t, []string{s.shards[0].Name + ".wares"}, status.Dimensions[1].Sources)
	assert.Contains(t, o.look("healthy"), "All is well.")

	s.kill(maxwell)
	s.exec("UPDATE wares SET name = 'c' WHERE id = 2")
	o.names("producer_silent", "Maxwell")
	why := s.program("dimctl", "why", "-source", s.shards[0].URL.String(), "-rules", s.rules.URL.String(), "-store", store.address, "wares", "2")
	assert.Contains(t, lastLine(why.Exits(3).Stdout()), "Maxwell")
	startMaxwell()
	s.converges("the producer is back")

	s.editRules("UPDATE table_process SET sink_pk = 'colour' WHERE source_table = 'wares'")
	o.names("bad_rule", "COLOUR")
	s.editRules("UPDATE table_process SET sink_pk = NULL")

	storeLink.SetDown(true)
	o.names("store_down", "The store does not answer")
	storeLink.SetDown(false)
	o.sees()
}

func TestStatusOfAJobOnTheBinlog(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), newSQLite(t), 1, aShop+"; INSERT INTO wares SELECT n + 2, '' FROM "+rowsUpTo(5000))
	redis, mysql := testenv.NewProxy(t, testenv.Redis(t)), testenv.NewProxy(t, s.shards[0].URL)
	s.source = []string{"-source", mysql.URL.String(), "-state", t.TempDir(), "-upstream", "none"}
	clitest.Build(t, "dimctl")
	s.source = append(s.source, clitest.Listen, "-cache", redis.URL.String(), "-cache-keys", testenv.Name("k")+":{table}:{value}")
	// At this rate the backfill cannot end before the page is seen. The next run finishes it.
	o := onlooker{s, s.start(s.job("-snapshot-rate", "20"))}
	o.job.Logs(`"a backfill has begun" table=DIM_WARES`)
	s.waitFor("the page shows its progress", func() bool { _, page := o.job.Get("/"); return strings.Contains(page, "backfilling, ") })
	s.release(o.job).Terminate()
	o.job = s.start(s.job())
	o.job.Logs(`"a backfill has ended" table=DIM_WARES`)

	redis.SetDown(true)
	status, _ := o.sees("cache_down")
	assert.EqualValues(t, 5002, status.Dimensions[1].RowsWritten)
	redis.SetDown(false)
	if os.Getenv("DIMFLOW_TEST_LONG") != "" { // It takes 20 s to show.
		mysql.SetDown(true)
		o.sees("source_down")
	}
	s.release(o.job).Terminate()
	assert.Contains(t, s.program("dimctl", "status", "-store", s.store.address).Exits(3).Stdout(), "The job stopped")
}
