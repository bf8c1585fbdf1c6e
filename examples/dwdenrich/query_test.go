package main

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/sample"
	"github.com/dimflow/dimflow/internal/testenv"
)

// manual returns the code blocks of a language in the page on joins.
func manual(t *testing.T, language string) (blocks []string) {
	text, err := os.ReadFile("../../docs/joins.md")
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)\n```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// records returns the values of a topic's first records, by their keys.
func records(t *testing.T, address string, count int) map[string]string {
	client, err := kgo.NewClient(kgo.SeedBrokers(testenv.Kafka(t).Host), kgo.ConsumeTopics(filepath.Base(address)))
	require.NoError(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), clitest.Patience)
	defer cancel()
	values := map[string]string{}
	for len(values) < count {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { values[string(r.Key)] = string(r.Value) })
	}
	return values
}

func TestTheManualLeadsToAWideTopic(t *testing.T) {
	folder, query, commands := runDimsink(t), manual(t, "sql")[0], manual(t, "sh")
	run := func(command string, addresses ...string) string {
		_, flags, _ := strings.Cut(strings.NewReplacer("\\\n", "", "'", "").Replace(command), "dwdenrich")
		words := strings.Fields(flags + " -once")
		for i, word := range words {
			if strings.Contains(word, "://") {
				words[i], addresses = addresses[0], addresses[1:]
			}
		}
		require.NoError(t, os.WriteFile(filepath.Join(folder, "orders.sql"), []byte(query), 0o600))
		p := clitest.Command(t, append(words, "-cache-lifetime=10m", "-cache-keys", testenv.Name("dim")+":{table}:{value}")...)
		p.Cmd.Dir = folder
		return p.Exits(0).Stdout()
	}
	first := manual(t, "json")[0]
	printed := run(commands[0])
	assert.Equal(t, first, strings.Split(printed, "\n")[0])

	wide := topicOf(t, "")
	run(commands[1], topicOf(t, sample.Changes), "sqlite:dim.db", testenv.Redis(t).String(), wide)
	got := records(t, wide, strings.Count(printed, "\n"))
	assert.Equal(t, first, got[`{"id":1}`])

	db, wide := testenv.NewSample(t, testenv.MySQL(t)), topicOf(t, "")
	query = strings.ReplaceAll(query, "dim_", "")
	run(commands[2], db.URL.String(), wide)
	db.RunSample(t, sample.TrafficSQL)
	run(commands[2], db.URL.String(), wide)
	assert.Contains(t, records(t, wide, len(got))[`{"id":1}`], `{"id":1,"final_amount":100.50,"course_name":`)
}

func TestBadAndUnmatchedFacts(t *testing.T) {
	folder := runDimsink(t)
	var messages string
	for _, data := range []string{`{"id":1,"user_id":10}`, `{"id":2}`, `{"id":3,"user_id":999}`, `{"id":4,"user_id":10}`} {
		messages += `{"database":"edu","table":"order_detail","type":"insert","data":` + data + "}\n"
	}
	source := topicOf(t, messages) + "?group=" + testenv.Name("dwd")
	query := queryFile(t, "SELECT o.id FROM order_detail o JOIN dim_user_info u ON u.id = o.user_id")
	command := func(args ...string) *clitest.Process {
		p := clitest.Command(t, append([]string{"-query", query, "-source", source, "-once"}, args...)...)
		p.Cmd.Dir = folder
		return p
	}
	const joined = `{"id":1}` + "\n" + `{"id":4}` + "\n"
	stopped := command().Exits(1)
	assert.Equal(t, joined, stopped.Stdout())
	assert.Contains(t, stopped.Stderr(), "partition 0 offset 1: ")
	assert.Contains(t, stopped.Stderr(), "add -dead-letters")

	// The position does not move while the output fails.
	link := testenv.NewProxy(t, testenv.Kafka(t))
	link.SetDown(true)
	command("-absent-is-null", "-retry-limit", "1ms", "-to", link.URL.JoinPath("wide").String()).Exits(1)

	output := filepath.Join(folder, "out.jsonl")
	require.NoError(t, os.WriteFile(output, []byte(`{"torn`), 0o600))
	assert.Contains(t, command("-dead-letters", "letters.jsonl", "-to", output).Exits(0).Stderr(), "facts=4 joined=2 filtered=0 unmatched=1 rejected=1")
	text, err := os.ReadFile(output)
	require.NoError(t, err)
	assert.Equal(t, `{"torn`+"\n"+joined, string(text))
	text, err = os.ReadFile(filepath.Join(folder, "letters.jsonl"))
	require.NoError(t, err)
	assert.Regexp(t, `^.*the fact has no column user_id.*\n.*an inner join found no row: dim_user_info.*999.*\n$`, string(text))
	assert.Empty(t, command().Exits(0).Stdout())

	assert.Contains(t, command("-to", "redis://127.0.0.1:1").Exits(2).Stderr(), "-to must be")
	query = queryFile(t, "SELECT o.id FROM order_detail o\nRIGHT JOIN dim_user_info u ON u.id = o.user_id")
	assert.Contains(t, command().Exits(2).Stderr(), "-query: line 2, column 1")
}
