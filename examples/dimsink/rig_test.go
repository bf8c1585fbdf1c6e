package main

import (
	"context"
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/sqlsink"
	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/sample"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
	"github.com/dimflow/dimflow/phoenix"
)

func TestMain(m *testing.M) { clitest.Main(m, main) }

func sampleRules(t *testing.T) []tableprocess.Rule {
	rules, err := tableprocess.ReadCSV(strings.NewReader(sample.Rules))
	require.NoError(t, err)
	require.Len(t, rules, 14)
	return rules
}

func writeFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// store is a dimension store, with its address for -store.
type store struct {
	dim.Store
	address string
}

func newSQLite(t *testing.T) store {
	path := filepath.Join(t.TempDir(), "dim.db")
	return store{dimtest.SQLite(t, path), "sqlite:" + path}
}

func newMySQL(t *testing.T) store {
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	s, err := sqlsink.NewMySQLStore(db.DB, sqlsink.StoreConfig{})
	require.NoError(t, err)
	return store{s, db.URL.String()}
}

func newPhoenix(t *testing.T, server *url.URL, schema string) store {
	address := server.JoinPath(schema).String()
	s, err := phoenix.Open(address, phoenix.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return store{s, address}
}

func (s store) rows(table string) string { return strings.Join(dimtest.Lines(s, table), ";") }

// equals reports whether the rules' tables equal MySQL's.
func (s store) equals(t *testing.T, db testenv.Database, rules ...tableprocess.Rule) bool {
	return !slices.ContainsFunc(rules, func(rule tableprocess.Rule) bool {
		return !slices.Equal(dimtest.Expected(t, db.DB, rule), dimtest.Lines(s, rule.SinkTable))
	})
}

func (s store) assertEquals(t *testing.T, db testenv.Database, rules ...tableprocess.Rule) {
	t.Helper()
	for _, rule := range rules {
		assert.Equal(t, dimtest.Expected(t, db.DB, rule), dimtest.Lines(s, rule.SinkTable), rule.SinkTable)
	}
}

// newRuleTable makes a table_process with the sample's rules for the given source tables, or for all.
func newRuleTable(t *testing.T, server *url.URL, only ...string) testenv.Database {
	db := testenv.NewDatabase(t, server)
	db.RunSample(t, sample.RulesSQL)
	if len(only) > 0 {
		testenv.Exec(t, db.DB, "DELETE FROM table_process WHERE NOT FIND_IN_SET(source_table, ?)", strings.Join(only, ","))
	}
	return db
}

// topic is a Kafka topic of four partitions.
type topic struct {
	t      *testing.T
	client *kgo.Client
	url    *url.URL
	name   string
}

func newTopic(t *testing.T, server *url.URL) topic {
	name := testenv.Name("topic_db")
	// The broker may hear of the topic seconds after it is created.
	client, err := kgo.NewClient(kgo.SeedBrokers(server.Host), kgo.DefaultProduceTopic(name), kgo.UnknownTopicRetries(40))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	_, err = kadm.NewClient(client).CreateTopic(t.Context(), 4, 1, nil, name)
	require.NoError(t, err)
	return topic{t, client, server.JoinPath(name), name}
}

func (k topic) address(group string) string { return k.url.String() + "?group=" + k.name + group }

// send produces JSON lines, partitioned by table.
func (k topic) send(lines string) {
	var records []*kgo.Record
	for line := range strings.Lines(lines) {
		var message struct{ Table string }
		_ = json.Unmarshal([]byte(line), &message) // A test may send a broken one.
		records = append(records, kgo.KeyStringRecord(message.Table, strings.TrimSpace(line)))
	}
	require.NoError(k.t, k.client.ProduceSync(k.t.Context(), records...).FirstErr())
}

// lag returns how many records a group has not committed.
func (k topic) lag(group string) (lag int64) {
	admin := kadm.NewClient(k.client)
	ends, err := admin.ListEndOffsets(k.t.Context(), k.name)
	require.NoError(k.t, err)
	committed, _ := admin.FetchOffsets(k.t.Context(), k.name+group) // The group may not exist yet.
	ends.Each(func(end kadm.ListedOffset) {
		at, _ := committed.Lookup(k.name, end.Partition)
		lag += end.Offset - max(0, at.At)
	})
	return lag
}

type redis struct {
	t *testing.T
	rueidis.Client
}

func newRedis(t *testing.T, server *url.URL) redis {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{server.Host}, DisableCache: true})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return redis{t, client}
}

// plant caches a row as a Java reader does.
func (r redis) plant(key string) {
	require.NoError(r.t, r.Do(context.Background(), r.B().Setex().Key(key).Seconds(600).Value(`{"ID":"1"}`).Build()).Error())
}

func (r redis) has(key string) bool {
	n, err := r.Do(context.Background(), r.B().Exists().Key(key).Build()).AsInt64()
	require.NoError(r.t, err)
	return n > 0
}
