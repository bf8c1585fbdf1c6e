package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

const oneRule = "source_table,sink_table,sink_columns\nt,dim_t,\"id,name\"\n"

func message(table, kind, data string) string {
	return `{"database":"edu","table":"` + table + `","type":"` + kind + `","data":` + data + "}\n"
}

func TestWithNoFlagsItLoadsTheSample(t *testing.T) {
	run := clitest.Command(t).Exits(0)
	assert.Empty(t, run.Stdout())
	assert.NotContains(t, run.Stderr(), "level=")
	assert.Regexp(t, `DIM_USER_INFO +196 rows`, run.Stderr())
	assert.Contains(t, run.Stderr(), "go run ./examples/dwdenrich")

	store := dimtest.SQLite(t, filepath.Join(run.Cmd.Dir, "dim.db"))
	tables, err := store.Tables(t.Context())
	require.NoError(t, err)
	assert.Len(t, tables, 14)
	assert.Contains(t, dimtest.Lines(store, "DIM_BASE_SUBJECT_INFO")[0], "ID=1 SUBJECT_NAME=JavaEE学科")
}

func TestEachFormatFromAPipe(t *testing.T) {
	rules := writeFile(t, "rules.csv", oneRule)
	for format, line := range map[string]string{
		"maxwell":  message("t", "insert", `{"id":1,"name":"a"}`),
		"debezium": `{"before":null,"after":{"id":1,"name":"a"},"source":{"db":"edu","table":"t"},"op":"c"}`,
		"canal":    `{"data":[{"id":"1","name":"a"}],"database":"edu","isDdl":false,"old":null,"pkNames":["id"],"table":"t","type":"INSERT"}`,
	} {
		store := newSQLite(t)
		run := clitest.Command(t, "-source", "-", "-rules", rules, "-format", format)
		run.Cmd.Stdin, run.Cmd.Env = strings.NewReader(line), append(run.Cmd.Env, "DIMFLOW_STORE="+store.address)
		run.Exits(0)
		assert.Equal(t, "ID=1 NAME=a", store.rows("dim_t"), format)

		other := map[string]string{"maxwell": "canal", "debezium": "maxwell", "canal": "debezium"}[format]
		run = clitest.Command(t, "-source", writeFile(t, "in.jsonl", line), "-rules", rules, "-format", other).Exits(1)
		assert.Contains(t, run.Stderr(), "-format "+format)
	}
}

func TestBadInputStopsTheJobOrGoesToTheDeadLetters(t *testing.T) {
	bad := []string{
		`{"database":"edu","table":"t","type":"insert","data":{"id":2,"name":"secret`,
		strings.TrimSpace(message("t", "insert", `{"id":3,"name":`+strings.Repeat("[", 5000)+strings.Repeat("]", 5000)+`}`)),
		strings.TrimSpace(message("t", "insert", `{"id":null,"name":"secret"}`)),
	}
	input := writeFile(t, "in.jsonl", message("t", "insert", `{"id":1}`)+strings.Join(bad, "\n")+"\n"+message("t", "insert", `{"id":5}`))
	store := newSQLite(t)
	args := []string{"-source", input, "-rules", writeFile(t, "rules.csv", oneRule), "-store", store.address}

	stopped := clitest.Command(t, args...).Exits(1).Stderr()
	assert.Contains(t, stopped, "in.jsonl line 2")
	assert.Contains(t, stopped, "-dead-letters")
	assert.Equal(t, "ID=1;ID=5", store.rows("dim_t"), "the rest of the batch")

	path := filepath.Join(t.TempDir(), "dead.jsonl")
	passed := clitest.Command(t, append(args, "-dead-letters", path)...).Exits(0).Stderr()
	assert.NotContains(t, stopped+passed, "secret")
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var records []string
	for line := range strings.Lines(string(text)) {
		var letter struct{ Reason, Position, Record string }
		require.NoError(t, json.Unmarshal([]byte(line), &letter))
		assert.NotEmpty(t, letter.Reason)
		assert.Contains(t, letter.Position, "in.jsonl line")
		records = append(records, letter.Record)
	}
	assert.Equal(t, bad, records)
}

func TestWrongUsageExitsTwoAndShowsNoPassword(t *testing.T) {
	for _, args := range [][]string{
		{"-nope"},
		{"mysql://root:hunter2@127.0.0.1/edu"},
		{"-source", "in.jsonl"},
		{"-format", "avro"},
		{"-workers", "-1"},
		{"-store", "oracle://scott:hunter2@127.0.0.1"},
		{"-store", "mysql://root:hunter2@127.0.0.1"},
		{"-store", "phoenix://root:hunter2@127.0.0.1:port"},
		{"-cache", "redis://:hunter2@127.0.0.1:port"},
		{"-rules", "mysql://root:hunter2@127.0.0.1"},
		{"-rules", "r.csv", "-source", "kafka://me:hunter2@127.0.0.1"},
	} {
		run := clitest.Command(t, args...).Exits(2)
		assert.NotContains(t, run.Stderr(), "hunter2", args)
	}
	assert.Contains(t, clitest.Command(t, "-version").Exits(0).Stdout(), "dimsink")
	assert.Contains(t, clitest.Command(t, "-help").Exits(0).Stdout(), "-dead-letters")
}

func TestItKeepsItsFlags(t *testing.T) { clitest.KeepsFlags(t) }
