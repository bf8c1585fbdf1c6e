package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/debezium"
	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/reference"
	"github.com/dimflow/dimflow/maxwell"
)

func TestMain(m *testing.M) { clitest.Main(m, main) }

// shop is a database with one order.
type shop struct {
	testenv.Database
	t *testing.T
}

func newShop(t *testing.T) shop {
	s := shop{testenv.NewDatabase(t, testenv.MySQL(t)), t}
	s.exec(`CREATE TABLE orders (id INT PRIMARY KEY, price DECIMAL(10,2)); INSERT INTO orders VALUES (1, 19.99);
		CREATE TABLE unused (id INT PRIMARY KEY)`)
	return s
}

func (s shop) exec(statements string) { testenv.Exec(s.t, s.DB, statements) }

func (s shop) command(args ...string) *clitest.Process {
	return clitest.Command(s.t, append([]string{"-source", s.URL.String(), "-exclude", "unused"}, args...)...)
}

// lines returns output's lines, with the database named shop.
func (s shop) lines(output string) []string {
	return strings.Split(strings.TrimSuffix(strings.ReplaceAll(output, s.Name, "shop"), "\n"), "\n")
}

func TestWrongUsage(t *testing.T) {
	for want, args := range map[string][]string{
		"-source must be mysql://":                  {},
		"-format must be debezium, maxwell or flat": {"-source", "mysql://root@127.0.0.1:1/shop", "-format", "canal"},
		"-tombstones needs -to kafka://":            {"-source", "mysql://root@127.0.0.1:1/shop", "-tombstones"},
		"-startup":                                  {"-source", "mysql://root@127.0.0.1:1/shop", "-startup", "soon"},
		"precise, string, double or numeric":        {"-decimals", "exact"},
	} {
		p := clitest.Command(t, args...).Exits(2)
		assert.Contains(t, p.Stderr(), want)
		assert.Empty(t, p.Stdout())
	}
}

func TestFollowsUntilSIGTERM(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	state := t.TempDir()
	p := s.command("-format", "flat", "-state", state).Start()
	p.Until("it prints the snapshot", func() bool { return strings.Contains(p.Stdout(), "READ") })
	s.exec(`INSERT INTO orders VALUES (2, NULL); INSERT INTO unused VALUES (1); UPDATE orders SET price = 200 WHERE id = 1;
		CREATE INDEX by_price ON orders (price); DELETE FROM orders WHERE id = 2`)
	p.Until("it prints the delete", func() bool { return strings.Contains(p.Stdout(), "DELETE") })
	p.Terminate()
	assert.Equal(t, []string{
		`{"op":"READ","before":{},"after":{"id":1,"price":19.99},"db":"shop","tableName":"orders"}`,
		`{"op":"CREATE","before":{},"after":{"id":2,"price":null},"db":"shop","tableName":"orders"}`,
		`{"op":"UPDATE","before":{"id":1,"price":19.99},"after":{"id":1,"price":200.00},"db":"shop","tableName":"orders"}`,
		`{"op":"DELETE","before":{"id":2,"price":null},"after":{},"db":"shop","tableName":"orders"}`,
	}, s.lines(p.Stdout()))

	s.exec("TRUNCATE orders")
	again := s.command("-format", "flat", "-state", state, "-once", "-schema-changes").Exits(0)
	assert.Equal(t, []string{`{"op":"DDL","before":{},"after":{},"db":"shop","tableName":"orders","sql":"TRUNCATE orders"}`}, s.lines(again.Stdout()))
}

func TestResumesIntoAFile(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	file := filepath.Join(t.TempDir(), "changes.jsonl")
	args := []string{"-tables", s.Name + ".ord*", "-to", file, "-state", t.TempDir(), "-once", "-schema-changes"}
	assert.Empty(t, s.command(args...).Exits(0).Stdout())
	s.exec("ALTER TABLE orders ADD day DATE; UPDATE orders SET id = 2, day = '2024-05-06'")
	s.command(append(args, "-startup", "latest", "-with-schema")...).Exits(0) // The checkpoint wins over -startup.

	written, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Equal(t, []string{
		`read shop.orders {"id":1,"price":"B88="}`,
		`schema shop.orders`,
		`delete shop.orders {"id":1,"price":19.99,"day":null}`,
		`insert shop.orders {"id":2,"price":19.99,"day":"2024-05-06"}`,
	}, reference.Describe(reference.Decode(t, debezium.NewDecoder(debezium.DecoderConfig{}), s.lines(string(written))...)))
}

func TestPrintsEachRowsStatement(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	logged, long := "SET binlog_rows_query_log_events = ON", "UPDATE orders SET price = 3 /* "+strings.Repeat("李", 100)+" */"
	if _, err := s.Exec("DO @@binlog_annotate_row_events"); err == nil {
		logged = "SET binlog_annotate_row_events = ON"
	}
	states := map[string]string{"maxwell": t.TempDir(), "debezium": t.TempDir(), "plain": t.TempDir()}
	printed := func(state string, args ...string) []string {
		return s.lines(s.command(append(args, "-once", "-state", states[state])...).Exits(0).Stdout())
	}
	for state := range states {
		printed(state)
	}
	s.exec(logged + "; BEGIN; INSERT INTO orders VALUES (2, 2); " + long + "; COMMIT")

	got := printed("maxwell", "-format", "maxwell", "-output-row-query")
	require.Len(t, got, 3)
	assert.Contains(t, got[0], `{"database":"shop","table":"orders","query":"INSERT INTO orders VALUES (2, 2)","type":"insert",`)
	assert.Contains(t, got[2], `"query":"`+long+`","type":"update"`)
	assert.Contains(t, printed("debezium", "-output-row-query")[1], `"query":"`+long+`"},"op":"u"`)
	assert.NotContains(t, printed("plain", "-format", "maxwell")[0], "query")
}

func TestReplacesMaxwell(t *testing.T) {
	t.Parallel()
	s, broker, topic := newShop(t), testenv.Kafka(t), testenv.Name("cdcprint")
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Host))
	require.NoError(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), clitest.Patience)
	defer cancel()
	admin := kadm.NewClient(client)
	_, err = admin.CreateTopic(ctx, 1, 1, nil, topic)
	require.NoError(t, err)
	defer func() { _, _ = admin.DeleteTopic(ctx, topic) }()

	args := []string{"-format", "maxwell", "-to", broker.JoinPath(topic).String(), "-state", t.TempDir(), "-once", "-schema-changes", "-truncates", "-tombstones"}
	s.command(args...).Exits(0)
	s.exec("UPDATE orders SET price = 200; DELETE FROM orders; ALTER TABLE orders ADD day DATE; TRUNCATE orders")
	s.command(args...).Exits(0)

	want := []string{
		`snapshot-start shop.orders`,
		`read shop.orders {"id":1,"price":19.99}`,
		`snapshot-end shop.orders`,
		`update shop.orders {"id":1,"price":19.99} {"id":1,"price":200.00}`,
		`delete shop.orders {"id":1,"price":200.00}`,
		`schema shop.orders`,
		`truncate shop.orders`,
	}
	var keys, values []string
	for client.AddConsumeTopics(topic); len(values) < len(want)+1; {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		for _, record := range fetches.Records() {
			keys, values = append(keys, s.lines(string(record.Key))...), append(values, s.lines(string(record.Value))...)
		}
	}
	assert.Equal(t, want, reference.Describe(reference.Decode(t, maxwell.NewDecoder(maxwell.DecoderConfig{}), values...)))
	assert.Equal(t, `{"database":"shop","table":"orders","pk.id":1}`, keys[3])
	assert.Equal(t, []string{keys[4], ""}, []string{keys[5], values[5]}, "the tombstone")
}

func TestItKeepsItsFlags(t *testing.T) { clitest.KeepsFlags(t) }
