package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
)

const factHeader = "source_table;source_type;sink_table;sink_columns;sink_where\n"

func (k topic) size() (n int) {
	ends, err := kadm.NewClient(k.client).ListEndOffsets(k.t.Context(), k.name)
	require.NoError(k.t, err)
	ends.Each(func(end kadm.ListedOffset) { n += int(max(0, end.Offset)) })
	return n
}

// records returns all that the topic holds, in order for each partition.
func (k topic) records() (records []*kgo.Record) {
	reader, err := kgo.NewClient(kgo.SeedBrokers(k.url.Host), kgo.ConsumeTopics(k.name))
	require.NoError(k.t, err)
	defer reader.Close()
	for n := k.size(); len(records) < n; {
		fetches := reader.PollFetches(k.t.Context())
		require.NoError(k.t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func (k topic) values() (values []string) {
	for _, r := range k.records() {
		assert.Nil(k.t, r.Key)
		values = append(values, string(r.Value))
	}
	return values
}

func TestFactsStraightFromMySQLBesideADimension(t *testing.T) {
	t.Parallel()
	d, kafka := newDirect(t, "base_source"), testenv.Kafka(t)
	added, changed := newTopic(t, kafka), newTopic(t, kafka)
	d.exec("CREATE TABLE pay (n INT PRIMARY KEY, amount DECIMAL(8,2), at DATETIME, doc JSON, kinds SET('a','b'), phone CHAR(11)); INSERT INTO pay (n) VALUES (1)")
	testenv.Exec(t, d.rules.DB, "CREATE TABLE table_process_dwd (source_table CHAR(99), source_type CHAR(9), sink_table CHAR(99), sink_columns TEXT, PRIMARY KEY (source_table, source_type))")
	addRule := func(cells ...any) {
		testenv.Exec(t, d.rules.DB, "REPLACE INTO table_process_dwd VALUES (?, ?, ?, ?)", cells...)
	}
	addRule("pay", "insert", added.name, "*, mask(phone, 3, 4) AS phone")
	addRule("base_source", "insert", added.name, "id")
	facts := []string{"-facts", kafka.String(), "-fact-rules", d.rules.URL.String()}
	assert.Contains(t, clitest.Command(t, append(facts, d.args[:6]...)...).Exits(2).Stderr(), "-state is needed")
	d.start(facts...)
	d.converges("the dimension is loaded", d.setRule("base_source", "dim_base_source", "id,source_site"))

	d.exec(`SET TIMESTAMP = 1700000000; INSERT INTO pay VALUES (2, 1.50, '2024-05-06 07:08:09', '{"a":[1]}', 'a,b', '13812345678'); INSERT INTO base_source (id) VALUES (99); SET TIMESTAMP = DEFAULT`)
	d.job.Until("the inserts are sent", func() bool { return added.size() >= 2 })
	addRule("pay", "update", changed.name, "n, amount * 2 AS twice, 0 AS ts")
	d.job.Logs("fact rule added")
	d.job.Terminate()

	d.exec("UPDATE pay SET amount = 2 WHERE n = 2; UPDATE pay SET amount = 3 WHERE n = 2; DELETE FROM pay")
	d.start(append(facts, "-once")...)
	assert.Regexp(t, changed.name+" +2 facts", d.job.Exits(0).Stderr())
	assert.ElementsMatch(t, []string{
		`{"n":2,"amount":1.50,"at":"2024-05-06 07:08:09","doc":{"a":[1]},"kinds":["a","b"],"phone":"138****5678","ts":1700000000}`, `{"id":99,"ts":1700000000}`,
	}, added.values(), "and none from the snapshot")
	assert.Equal(t, []string{`{"n":2,"twice":4.00,"ts":0}`, `{"n":2,"twice":6.00,"ts":0}`}, changed.values())
	assert.Contains(t, d.store.rows("dim_base_source"), "ID=99")
}

func TestFactRulesAloneNeedNoStoreAndAreNamedIfLeftOut(t *testing.T) {
	t.Parallel()
	kafka := testenv.Kafka(t)
	out := newTopic(t, kafka)
	out.name += "-new" // The broker creates it.
	const header = "source_table,operate_type,sink_type,sink_table,sink_columns\n"
	fact, changes := "f,insert,kafka,"+out.name+",id\n", writeFile(t, "changes", message("f", "insert", `{"id":1,"v":2}`))
	job := clitest.Command(t, "-source", changes, "-rules", writeFile(t, "rules.csv", header+fact), "-facts", kafka.String()).Exits(0)
	assert.Equal(t, []string{`{"id":1}`}, out.values())
	files, err := os.ReadDir(job.Cmd.Dir)
	require.NoError(t, err)
	assert.Empty(t, files)

	job = clitest.Command(t, "-source", changes, "-rules", writeFile(t, "rules.csv", header+fact+"t,insert,hbase,dim_t,id")).Exits(0)
	assert.Regexp(t, "left out.* -facts.*f insert -> topic "+out.name, job.Stderr())
	assert.Contains(t, clitest.Command(t, "-facts", out.url.String()).Exits(2).Stderr(), "with no topic")
}

func TestFactsThatCannotBeSentHoldThePosition(t *testing.T) {
	t.Parallel()
	kafka := testenv.Kafka(t)
	in, out := newTopic(t, kafka), newTopic(t, kafka)
	out.name += "-small"
	_, err := kadm.NewClient(out.client).CreateTopic(t.Context(), 1, 1, map[string]*string{"max.message.bytes": new("1000")}, out.name)
	require.NoError(t, err)
	in.send(message("f", "insert", `{"id":1,"v":"`+strings.Repeat("x", 2000)+`"}`) + message("f", "insert", `{"id":2}`))
	run := func(status int, topic string, more ...string) string {
		rules := writeFile(t, "facts.csv", factHeader+"f;insert;"+topic+";id,v")
		return clitest.Command(t, append(more, "-source", in.address(""), "-fact-rules", rules, "-facts", kafka.String(), "-once")...).Exits(status).Stderr()
	}
	assert.Contains(t, run(1, in.name), "which the job reads")
	assert.Contains(t, run(1, out.name), "raise its max.message.bytes")
	assert.EqualValues(t, 2, in.lag(""))
	assert.Contains(t, run(0, out.name, "-dead-letters", writeFile(t, "letters", "")), "Dead letters: 1")
	assert.Zero(t, in.lag(""))
}

// checkVersions returns what is wrong with the facts of rows that each went from version 0 up to
// versions-1. After a restart a row may go back, but it may never skip one.
func checkVersions(records []*kgo.Record, rows, versions int) error {
	next, partitions := map[int]int{}, map[int]int32{}
	for _, r := range records {
		var fact struct{ ID, V int }
		if err := json.Unmarshal(r.Value, &fact); err != nil {
			return err
		}
		if was, seen := partitions[fact.ID]; fact.V > next[fact.ID] || seen && was != r.Partition {
			return fmt.Errorf("row %d has version %d in partition %d, where %d is due", fact.ID, fact.V, r.Partition, next[fact.ID])
		}
		next[fact.ID], partitions[fact.ID] = fact.V+1, r.Partition
	}
	for id := range rows {
		if next[id] != versions {
			return fmt.Errorf("row %d ends before version %d", id, next[id])
		}
	}
	return nil
}

func TestKillsLoseNoFactAndKeepEachRowsOrder(t *testing.T) {
	t.Parallel()
	const rows, versions, kills = 1000, 40, 3
	kafka, random := testenv.Kafka(t), rand.New(rand.NewPCG(1, 2))
	db, out := testenv.NewDatabase(t, testenv.MySQL(t)), newTopic(t, kafka)
	testenv.Exec(t, db.DB, "CREATE TABLE f (id INT PRIMARY KEY, v INT)")
	args := []string{"-source", db.URL.String(), "-state", t.TempDir(), "-facts", kafka.String(), "-fact-rules", writeFile(t, "facts.csv", factHeader+"f;;"+out.name+";*")}
	clitest.Command(t, append(args, "-once")...).Exits(0)
	testenv.Exec(t, db.DB, "INSERT INTO f WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < ?) SELECT i, 0 FROM n", rows-1)
	for range kills {
		before, job := out.size(), clitest.Command(t, append(args, "-checkpoint-interval", "1ms")...).Start()
		job.Logs("fact rules loaded")
		testenv.Exec(t, db.DB, strings.Repeat("UPDATE f SET v = v + 1;", (versions-1)/kills))
		for out.size() == before && !job.Ended() {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(time.Duration(random.IntN(10)) * time.Millisecond)
		job.Kill()
	}
	clitest.Command(t, append(args, "-once")...).Exits(0)
	records := out.records()
	require.NoError(t, checkVersions(records, rows, versions))
	assert.True(t, slices.ContainsFunc(records, func(r *kgo.Record) bool { return r.Partition != records[0].Partition }))
	lost := slices.DeleteFunc(records, func(r *kgo.Record) bool { return strings.HasPrefix(string(r.Value), `{"id":5,"v":7,`) })
	assert.ErrorContains(t, checkVersions(lost, rows, versions), "row 5 has version 8")
}

func TestFactsWaitForAKafkaThatIsDownAndStopAtAMissingTopic(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	servers := testenv.Private(t, "KAFKA_PROPERTIES=auto.create.topics.enable=false").Start("kafka")
	facts := servers.URL("kafka")
	in, out := newTopic(t, testenv.Kafka(t)), newTopic(t, facts)
	rules := writeFile(t, "facts.csv", factHeader+"f;;"+out.name+";id,v\ng;;missing;id")
	job := clitest.Command(t, "-source", in.address(""), "-fact-rules", rules, "-facts", facts.String()).Start()
	caughtUp := func() bool { return in.lag("") == 0 }
	in.send(message("f", "insert", `{"id":0,"v":0}`))
	job.Until("the first is committed", caughtUp)
	servers.Kill("kafka")
	in.send(message("f", "update", `{"id":0,"v":1}`))
	job.Logs("retrying")
	assert.EqualValues(t, 1, in.lag(""))
	servers.Start("kafka")
	job.Until("the second is committed", caughtUp)
	require.NoError(t, checkVersions(out.records(), 1, 2))

	in.send(message("g", "insert", `{"id":1}`))
	assert.Contains(t, job.Exits(1).Stderr(), "topic missing does not exist")
	assert.EqualValues(t, 1, in.lag(""))
}

func TestATableThatIsADimensionTooHasEveryUpdateSent(t *testing.T) {
	t.Parallel()
	const rows, versions = 5, 2000
	kafka, store := testenv.Kafka(t), newSQLite(t)
	in, out := newTopic(t, kafka), newTopic(t, kafka)
	var lines strings.Builder
	for i := range rows * versions {
		lines.WriteString(message("t", "update", fmt.Sprintf(`{"id":%d,"name":"a","v":%d}`, i%rows, i/rows)))
	}
	in.send(lines.String())
	clitest.Command(t, "-source", in.address(""), "-rules", writeFile(t, "rules.csv", oneRule), "-store", store.address, "-once",
		"-facts", kafka.String(), "-fact-rules", writeFile(t, "facts.csv", factHeader+"t;update;"+out.name+";id,v")).Exits(0)
	records := out.records()
	assert.Len(t, records, rows*versions)
	assert.NoError(t, checkVersions(records, rows, versions))
	assert.Len(t, strings.Split(store.rows("dim_t"), ";"), rows)
}

func TestAGapStopsFactsAloneAndIsReportedBesideDimensions(t *testing.T) {
	t.Parallel()
	kafka, db := testenv.Kafka(t), testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, db.DB, "CREATE TABLE t (id INT PRIMARY KEY, name TEXT)")
	in, out := newTopic(t, kafka), newTopic(t, kafka)
	args := []string{"-facts", kafka.String(), "-fact-rules", writeFile(t, "facts.csv", factHeader+"f;;"+out.name+";id"), "-upstream", db.URL.String()}
	alone := slices.Concat(args, []string{"-source", in.address("alone")})
	both := slices.Concat(args, []string{"-source", in.address("both"), "-rules", writeFile(t, "rules.csv", oneRule), "-store", newSQLite(t).address, "-database", db.Name + ",d,edu", "-once"})
	fact := message("f", "insert", `{"id":1}`)
	in.send(fact)
	clitest.Command(t, both...).Exits(0)
	job := clitest.Command(t, append(alone, clitest.Listen)...).Start()
	job.Reaches(`dimflow_job_facts_total{topic="`+out.name+`"}`, 1)
	job.Until("it is ready, and its page has no problem", func() bool {
		_, page := job.Get("/status.json")
		var status struct{ Problems []any }
		return job.IsReady() && json.Unmarshal([]byte(page), &status) == nil && len(status.Problems) == 0
	})
	job.Terminate()

	in.send(fact)
	admin := kadm.NewClient(in.client)
	ends, err := admin.ListEndOffsets(t.Context(), in.name)
	require.NoError(t, err)
	_, err = admin.DeleteRecords(t.Context(), ends.Offsets())
	require.NoError(t, err)
	assert.Contains(t, clitest.Command(t, alone...).Exits(1).Stderr(), "out of range")
	assert.Contains(t, clitest.Command(t, both...).Exits(0).Stderr(), "their facts cannot be sent")
}
