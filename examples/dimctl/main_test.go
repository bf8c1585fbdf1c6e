package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/jsonl"
	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/sample"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
	"github.com/dimflow/dimflow/maxwell"
)

func TestMain(m *testing.M) { clitest.Main(m, main) }

// dimctl runs the program to its end, and requires an exit status. The first
// argument is split at spaces, and the others are passed as they are.
func dimctl(t *testing.T, status int, words string, args ...string) *clitest.Process {
	t.Helper()
	return clitest.Command(t, append(strings.Fields(words), args...)...).Exits(status)
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func rulesCSV(rows ...string) string {
	return "source_table;sink_table;sink_columns;sink_pk\n" + strings.Join(rows, "\n")
}

// runJob runs the job over Maxwell's messages, by rules in CSV. The dead letters may be nil.
func runJob(t *testing.T, store dim.Store, rulesCSV, messages string, letters cdc.DeadLetters) {
	t.Helper()
	rules, err := tableprocess.ReadCSV(strings.NewReader(rulesCSV))
	require.NoError(t, err)
	source, err := jsonl.NewSource(strings.NewReader(messages), jsonl.SourceConfig{Decoder: maxwell.NewDecoder(maxwell.DecoderConfig{})})
	require.NoError(t, err)
	defer source.Close()
	job, err := dimjob.New(dimjob.Config{Source: source, Rules: tableprocess.Fixed(rules), Store: store, DeadLetters: letters})
	require.NoError(t, err)
	require.NoError(t, job.Run(context.Background()))
}

func newSQLite(t *testing.T) (store dim.Store, address string) {
	path := filepath.Join(t.TempDir(), "dim.db")
	return dimtest.SQLite(t, path), "sqlite:" + path
}

// sampleStore is what the job makes of the sample's changes, had they come from that database.
func sampleStore(t *testing.T, database string) (store dim.Store, address string) {
	store, address = newSQLite(t)
	runJob(t, store, sample.Rules, strings.ReplaceAll(sample.Changes, `"database":"edu"`, `"database":"`+database+`"`), nil)
	return store, address
}

// findings sums up each line that verify printed, as "different DIM_X 7 [NAME]".
func findings(t *testing.T, p *clitest.Process) (summaries []string) {
	for line := range strings.Lines(p.Stdout()) {
		var f audit.Finding
		require.NoError(t, json.Unmarshal([]byte(line), &f), line)
		summaries = append(summaries, fmt.Sprint(f.Problem, " ", f.Table, " ", f.Key["ID"], " ", f.Columns))
	}
	slices.Sort(summaries)
	return summaries
}

func TestUsage(t *testing.T) {
	t.Parallel()
	for words, message := range map[string]string{
		"":                           "dimctl verify -source",
		"fix -store x":               "must be a command",
		"get dim_x":                  "at least one COLUMN=VALUE",
		"get dim_x id=1 7":           "condition 2",
		"get dim_x id=1 ID=2":        "ID is given twice",
		"why dim_x":                  "give a table and then",
		"tables -store dim.db":       "-store must be",
		"plan":                       "-rules is required",
		"verify -rules r.csv":        "-source must be",
		"verify -grace 0":            "-grace",
		"bootstrap -source kafka://": "-source must be",
	} {
		p := dimctl(t, 2, words)
		assert.Contains(t, p.Stderr(), message)
		assert.Empty(t, p.Stdout())
	}
	assert.Contains(t, dimctl(t, 0, "-help").Stdout(), "dimctl replay")
	assert.Contains(t, dimctl(t, 0, "verify -help").Stdout(), "-repair")
	assert.Contains(t, dimctl(t, 1, "tables").Stderr(), "run dimsink to make it")
}

func TestGetAndTables(t *testing.T) {
	t.Parallel()
	_, address := sampleStore(t, "edu")
	assert.JSONEq(t, `{"ID":"5","SOURCE_SITE":"播客"}`, dimctl(t, 0, "get dim_base_source id=5 -store", address).Stdout())
	assert.JSONEq(t, `{"ID":"5","SOURCE_SITE":"播客"}`, dimctl(t, 0, "get Base_Source id=5 -store", address).Stdout())
	assert.Contains(t, dimctl(t, 0, "get -store", address, "DIM_USER_INFO", "nick_name=O'Brien; DROP TABLE x --").Stdout(), `"ID":"4"`)
	assert.Equal(t, 3, strings.Count(dimctl(t, 0, "get dim_base_subject_info category_id=1 -store", address).Stdout(), "\n"))
	assert.Empty(t, dimctl(t, 3, "get dim_user_info id=195 -store", address).Stdout())
	assert.Contains(t, dimctl(t, 1, "get dim_users id=1 -store", address).Stderr(), "no such dimension table")

	listing := dimctl(t, 0, "tables -store", address).Stdout()
	assert.Equal(t, 15, strings.Count(listing, "\n"))
	assert.Regexp(t, `\nDIM_BASE_SOURCE +5 +ID +ID,SOURCE_SITE\n`, listing)
}

func TestPlanChangesNothing(t *testing.T) {
	t.Parallel()
	p := dimctl(t, 0, "plan -store sqlite:new/dim.db -rules", writeFile(t, sample.Rules))
	assert.Equal(t, 14, strings.Count(p.Stdout(), "CREATE TABLE"))
	assert.Contains(t, p.Stdout(), "-- warning: DIM_USER_INFO: PASSWD")
	made, err := os.ReadDir(p.Cmd.Dir)
	require.NoError(t, err)
	assert.Empty(t, made)

	empty := writeFile(t, "")
	p = dimctl(t, 1, "plan -store", "sqlite:"+empty, "-rules", writeFile(t, rulesCSV("a;dim_a;id;id", "b;dim_b;name;id")))
	assert.Regexp(t, `^CREATE TABLE .*DIM_A.*;\n-- error: bad rule for source_table "b": the key column ID`, p.Stdout())
	text, err := os.ReadFile(empty)
	require.NoError(t, err)
	assert.Empty(t, text)
}

func TestItKeepsItsFlags(t *testing.T) { clitest.KeepsFlags(t) }
