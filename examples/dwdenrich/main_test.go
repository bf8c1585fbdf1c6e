package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/sample"
	"github.com/dimflow/dimflow/internal/testenv"
)

func TestMain(m *testing.M) { clitest.Main(m, main) }

// runDimsink runs "go run ./examples/dimsink" in effect, and returns its folder.
func runDimsink(t *testing.T) string {
	dir := t.TempDir()
	dimsink := exec.Command(clitest.Build(t, "dimsink"))
	dimsink.Dir = dir
	output, err := dimsink.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return dir
}

const sameJoin = `
SELECT JSON_OBJECT('id', o.id, 'order_id', o.order_id, 'course_id', o.course_id, 'user_id', o.user_id,
  'province_id', o.province_id, 'source_id', o.source_id, 'final_amount', o.final_amount,
  'create_time', CAST(o.create_time AS CHAR), 'course_name', c.course_name, 'subject_name', s.subject_name,
  'category_name', g.category_name, 'province_name', p.name, 'source_site', r.source_site, 'user_level', u.user_level)
FROM order_detail o
LEFT JOIN course_info c ON c.id = o.course_id
LEFT JOIN base_subject_info s ON s.id = c.subject_id
LEFT JOIN base_category_info g ON g.id = s.category_id
LEFT JOIN base_province p ON p.id = o.province_id
LEFT JOIN base_source r ON r.id = o.source_id
LEFT JOIN user_info u ON u.id = o.user_id
ORDER BY o.id`

func joinInMySQL(t *testing.T) (lines []string) {
	db := testenv.NewSample(t, testenv.MySQL(t))
	db.RunSample(t, sample.TrafficSQL)
	rows, err := db.Query(sameJoin)
	require.NoError(t, err)
	defer rows.Close()
	for rows.Next() {
		var line string
		require.NoError(t, rows.Scan(&line))
		lines = append(lines, line)
	}
	require.NoError(t, rows.Err())
	return lines
}

func TestAfterDimsink(t *testing.T) {
	dir := runDimsink(t)
	command := func(t *testing.T, args ...string) *clitest.Process {
		p := clitest.Command(t, args...)
		p.Cmd.Dir = dir
		return p
	}
	printed := command(t).Exits(0).Stdout()
	lines := slices.Collect(strings.Lines(printed))
	require.Len(t, lines, 100)
	assert.Contains(t, printed, `"subject_name":"JavaEE学科"`)
	assert.Contains(t, lines[0], `"final_amount":100.50,`)

	t.Run("equals the join in MySQL", func(t *testing.T) {
		want := joinInMySQL(t)
		require.Len(t, want, len(lines))
		for i := range want {
			assert.JSONEq(t, want[i], lines[i])
		}
	})

	t.Run("through the cache", func(t *testing.T) {
		args := []string{"-cache", testenv.Redis(t).String(), "-cache-keys", testenv.Name("dim") + ":{table}:{value}", "-cache-lifetime", "10m"}
		run := func() string {
			p := command(t, args...).Exits(0)
			assert.Equal(t, printed, p.Stdout())
			return p.Stderr()
		}
		cold, warm := run(), run()
		// A run that waits a second for Redis goes round it, and says so. Only then may warming take more runs.
		if strings.Contains(cold+warm, "cannot use Redis") {
			for deadline := time.Now().Add(clitest.Patience); !strings.Contains(warm, "store_queries=0") && time.Now().Before(deadline); {
				warm = run()
			}
		}
		assert.Contains(t, warm, "store_queries=0")
	})

	t.Run("from Kafka", func(t *testing.T) {
		address := topicOf(t, sample.Changes) + "?group=" + testenv.Name("dwd")
		assert.Equal(t, printed, command(t, "-source", address, "-once").Exits(0).Stdout())
		assert.Empty(t, command(t, "-source", address, "-once").Exits(0).Stdout(), "the offsets were committed")
	})

	t.Run("absent dimensions are null", func(t *testing.T) {
		p := command(t, "-source", "-")
		p.Cmd.Stdin = strings.NewReader(`{"database":"edu","table":"order_detail","type":"insert","ts":1,"data":{"id":1,"course_id":999,"user_id":10,"source_id":null}}
{"database":"edu","table":"order_detail","type":"delete","ts":2,"data":{"id":1}}
`)
		assert.Equal(t, `{"id":1,"course_id":999,"user_id":10,"source_id":null,"course_name":null,"subject_name":null,"category_name":null,`+
			`"province_name":null,"source_site":null,"user_level":"5"}`+"\n", p.Exits(0).Stdout())
	})

	t.Run("a bad line stops it", func(t *testing.T) {
		p := command(t, "-source", "-")
		p.Cmd.Stdin = strings.NewReader("{\n")
		assert.Contains(t, p.Exits(1).Stderr(), "standard input line 1")
	})
}

func queryFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "query.sql")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// topicOf returns the address of a new topic that holds the lines.
func topicOf(t *testing.T, lines string) string {
	server, topic := testenv.Kafka(t), testenv.Name("topic_db")
	// The broker may hear of the topic seconds after it is created.
	client, err := kgo.NewClient(kgo.SeedBrokers(server.Host), kgo.DefaultProduceTopic(topic), kgo.UnknownTopicRetries(40))
	require.NoError(t, err)
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopic(t.Context(), 1, 1, nil, topic)
	require.NoError(t, err)
	var records []*kgo.Record
	for line := range strings.Lines(lines) {
		records = append(records, kgo.StringRecord(line))
	}
	require.NoError(t, client.ProduceSync(t.Context(), records...).FirstErr())
	return server.JoinPath(topic).String()
}

func TestBeforeDimsink(t *testing.T) {
	p := clitest.Command(t).Exits(1)
	assert.Contains(t, p.Stderr(), "run dimsink")
	assert.Empty(t, p.Stdout())
	assert.NoFileExists(t, filepath.Join(p.Cmd.Dir, "dim.db"))
}

func TestItKeepsItsFlags(t *testing.T) { clitest.KeepsFlags(t) }
