package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc/jsonl"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

var (
	badRule  = rulesCSV("user;dim_user;name;id")
	goodRule = rulesCSV("user;dim_user;id,name;id")
)

// newUsers makes a table, and returns messages about it that are out of date.
func newUsers(t *testing.T) (db testenv.Database, messages string) {
	db = testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, db.DB, "CREATE TABLE user (id int PRIMARY KEY, name text); INSERT INTO user VALUES (1, 'newer')")
	for id := 1; id <= 2; id++ {
		messages += fmt.Sprintf(`{"database":%q,"table":"user","type":"insert","data":{"id":%d,"name":"older"}}`+"\n", db.Name, id)
	}
	return db, messages
}

func TestReplayAFile(t *testing.T) {
	t.Parallel()
	db, messages := newUsers(t)
	cache, path := newCache(t), filepath.Join(t.TempDir(), "dead.jsonl")
	letters, err := jsonl.OpenDeadLetters(path)
	require.NoError(t, err)
	defer letters.Close()
	store, address := newSQLite(t)
	runJob(t, store, badRule, messages, letters)
	replay := func(status int, rules string) string {
		return dimctl(t, status, "replay"+cache.flags, "-dead-letters", path, "-source", db.URL.String(), "-store", address, "-rules", writeFile(t, rules)).Stdout()
	}
	assert.Equal(t, 2, strings.Count(replay(1, badRule), "bad rule"))
	assert.Contains(t, dimctl(t, 3, "status -store", address).Stdout(), "2 records went to the dead letters")

	cache.set("dim_user:ID:1", `{"ID":"1","NAME":"cached"}`)
	assert.Empty(t, replay(0, goodRule))
	assert.NotContains(t, dimctl(t, 3, "status -store", address).Stdout(), "dead letters", "only the last run's bad rule is left")
	assert.Equal(t, []string{"ID=1 NAME=newer"}, dimtest.Lines(store, "DIM_USER"))
	assert.Error(t, cache.client.Do(t.Context(), cache.client.B().Get().Key(cache.prefix+"dim_user:ID:1").Build()).Error(), "the entry is gone")

	runJob(t, store, goodRule, "not JSON\n", letters)
	assert.Regexp(t, `^\{"position":".*dead.jsonl line 3","reason":".*"\}\n$`, replay(1, goodRule))
}

func TestReplayATopic(t *testing.T) {
	t.Parallel()
	db, messages := newUsers(t)
	broker, topic := testenv.Kafka(t), testenv.Name("dead")
	letters, err := kafkacdc.NewDeadLetters(kafkacdc.DeadLettersConfig{Brokers: []string{broker.Host}, Topic: topic})
	require.NoError(t, err)
	defer letters.Close()
	store, address := newSQLite(t)
	runJob(t, store, badRule, messages, letters)
	for _, summary := range []string{"Replayed 2 changes", "Replayed 0 changes"} { // The group remembers.
		p := dimctl(t, 0, "replay -dead-letters", broker.String()+"/"+topic+"?group="+topic,
			"-source", db.URL.String(), "-store", address, "-rules", writeFile(t, goodRule))
		assert.Contains(t, p.Stderr(), summary)
		assert.Equal(t, []string{"ID=1 NAME=newer"}, dimtest.Lines(store, "DIM_USER"))
	}
}
