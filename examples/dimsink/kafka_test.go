package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/sample"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

func TestTheSampleThroughKafkaEqualsMySQL(t *testing.T) {
	t.Parallel()
	edu := testenv.NewSample(t, testenv.MySQL(t))
	edu.RunSample(t, sample.TrafficSQL)
	rules := newRuleTable(t, testenv.MySQL(t))
	topic := newTopic(t, testenv.Kafka(t))
	topic.send(sample.Changes)
	cache := newRedis(t, testenv.Redis(t))

	for name, store := range map[string]store{
		"phoenix": newPhoenix(t, testenv.Phoenix(t), "EDU_REALTIME"), "sqlite": newSQLite(t), "mysql": newMySQL(t),
	} {
		for _, group := range []string{name, name + "-replay"} {
			javaKeys := []string{"dim:dim_base_subject_info:ID:1", "dim:dim_base_subject_info:id:1", "dim:dim_user_info:ID:195"}
			for _, key := range javaKeys {
				cache.plant(key)
			}
			clitest.Command(t, "-source", topic.address(group), "-rules", rules.URL.String(), "-store", store.address,
				"-cache", testenv.Redis(t).String(), "-once").Exits(0)

			store.assertEquals(t, edu, sampleRules(t)...)
			assert.Contains(t, store.rows("DIM_BASE_SUBJECT_INFO"), "ID=1 SUBJECT_NAME=JavaEE学科", group)
			assert.Contains(t, store.rows("DIM_BASE_SOURCE"), "ID=5 SOURCE_SITE=播客", group)
			assert.NotContains(t, store.rows("DIM_USER_INFO"), "ID=195 ", group)
			assert.Zero(t, topic.lag(group))
			for _, key := range javaKeys {
				assert.False(t, cache.has(key), "%s after %s", key, group)
			}
		}
	}
}

func TestEditingTheRuleTableReconfiguresTheRunningJob(t *testing.T) {
	t.Parallel()
	rules := newRuleTable(t, testenv.MySQL(t), "user_info")
	topic := newTopic(t, testenv.Kafka(t))
	store := newPhoenix(t, testenv.Phoenix(t), testenv.Name("rules"))
	link := testenv.NewProxy(t, rules.URL)
	job := clitest.Command(t, "-source", topic.address(""), "-rules", link.URL.String(), "-store", store.address).Start()
	edit := func(statement, logged string) {
		testenv.Exec(t, rules.DB, statement)
		job.Logs(logged)
	}
	send := func(lines string) {
		topic.send(lines)
		job.Until("the messages are committed", func() bool { return topic.lag("") == 0 })
	}
	send(message("user_info", "insert", `{"id":1,"status":"1001"}`) + message("user_info", "insert", `{"id":2,"status":"1001"}`))

	edit("INSERT INTO table_process VALUES ('shop', 'dim_shop', 'id', NULL, 'SALT_BUCKETS=2')", "rule added")
	send(message("shop", "insert", `{"id":1,"name":"a"}`))
	assert.Equal(t, "ID=1", store.rows("dim_shop"))

	link.Cut()
	edit("UPDATE table_process SET sink_columns = 'id,name' WHERE source_table = 'shop'", "DIM_SHOP (ID,NAME)")
	send(message("shop", "insert", `{"id":2,"name":"b"}`))
	assert.Equal(t, "ID=1;ID=2 NAME=b", store.rows("dim_shop"))

	edit("UPDATE table_process SET sink_columns = REPLACE(sink_columns, ',status', '') WHERE source_table = 'user_info'", "OPERATE_TIME) key")
	send(message("user_info", "update", `{"id":1,"gender":"F","status":"1002"}`))
	assert.Equal(t, "ID=1 GENDER=F;ID=2 STATUS=1001", store.rows("dim_user_info"))

	edit("DELETE FROM table_process WHERE source_table = 'shop'", "rule deleted")
	edit("INSERT INTO table_process VALUES ('evil', 'dim_evil', 'id', 'id', '; DROP TABLE dim_shop')", "source_table=evil")
	send(message("shop", "delete", `{"id":2}`) + message("evil", "insert", `{"id":1}`) + message("user_info", "delete", `{"id":2}`))
	assert.Equal(t, "ID=1;ID=2 NAME=b", store.rows("dim_shop"))
	assert.Equal(t, "ID=1 GENDER=F", store.rows("dim_user_info"))

	job.Terminate()
	for _, text := range []string{"CREATE TABLE", "ALTER TABLE", "still owed", "  DIM_USER_INFO  since"} {
		assert.Contains(t, job.Stderr(), text)
	}
}

func TestRestartsOfTheQueryServerAndRedisLoseNothing(t *testing.T) {
	t.Parallel()
	servers := testenv.Private(t, testenv.SharedHBase(t), "REDIS_FLAGS=--appendonly yes --appendfsync always").Start("redis", "queryserver")
	topic := newTopic(t, testenv.Kafka(t))
	schema := testenv.Name("restart")
	store := newPhoenix(t, testenv.Phoenix(t), schema)
	job := clitest.Command(t, "-source", topic.address(""), "-rules", writeFile(t, "rules.csv", oneRule), "-flush-keys", "100",
		"-store", servers.URL("queryserver").JoinPath(schema).String(), "-store-settle", "1s", "-cache", servers.URL("redis").String()).Start()

	const perRound = 3000
	var want []string
	for round, server := range []string{"queryserver", "redis"} {
		var lines strings.Builder
		first := 10000 + round*perRound
		for id := first; id < first+perRound; id++ {
			lines.WriteString(message("t", "insert", fmt.Sprintf(`{"id":%d,"name":"%s"}`, id, server)))
			want = append(want, fmt.Sprintf("ID=%d NAME=%s", id, server))
		}
		lastKey := fmt.Sprintf("dim:dim_t:ID:%d", first+perRound)
		topic.send(lines.String())
		job.Until("rows are flowing", func() bool { rows, _ := store.Count(t.Context(), "dim_t"); return rows > int64(round*perRound) })
		newRedis(t, servers.URL("redis")).plant(lastKey)
		retries := strings.Count(job.Stderr(), "retrying")
		servers.Kill(server)

		topic.send(message("t", "delete", fmt.Sprintf(`{"id":%d}`, first+perRound)))
		job.Until("it retries", func() bool { return strings.Count(job.Stderr(), "retrying") > retries })
		require.Positive(t, topic.lag(""), "the offset waits for %s", server)
		servers.Start(server)
		job.Until("it has caught up", func() bool { return topic.lag("") == 0 })
		assert.False(t, newRedis(t, servers.URL("redis")).has(lastKey))
	}
	job.Terminate()
	assert.Equal(t, want, dimtest.Lines(store, "dim_t"))
}

func TestABadMessageInKafkaNamesItsOffset(t *testing.T) {
	t.Parallel()
	topic, letters, store := newTopic(t, testenv.Kafka(t)), newTopic(t, testenv.Kafka(t)), newSQLite(t)
	topic.send("not JSON\n" + message("t", "insert", `{"id":1}`))
	args := []string{"-source", topic.address(""), "-rules", writeFile(t, "rules.csv", oneRule), "-store", store.address, "-once"}
	assert.Regexp(t, topic.name+` partition \d offset \d`, clitest.Command(t, args...).Exits(1).Stderr())
	assert.Positive(t, topic.lag(""))

	clitest.Command(t, append(args, "-dead-letters", letters.url.String())...).Exits(0)
	assert.Equal(t, "ID=1", store.rows("dim_t"))
	assert.Equal(t, []int64{0, 1}, []int64{topic.lag(""), letters.lag("")})
}

func TestATopicThatIsAddedToTheSourceIsReadAndOwesNothing(t *testing.T) {
	t.Parallel()
	first, second, store := newTopic(t, testenv.Kafka(t)), newTopic(t, testenv.Kafka(t)), newSQLite(t)
	first.send(message("t", "insert", `{"id":1}`))
	second.send(message("t", "insert", `{"id":2}`))
	args := []string{"-rules", writeFile(t, "rules.csv", oneRule), "-store", store.address, "-once", "-source"}
	clitest.Command(t, append(args, first.address(""))...).Exits(0)
	both := strings.Replace(first.address(""), "?", ","+second.name+"?", 1)
	for _, changes := range []string{"1 changes made", "0 changes made"} {
		log := clitest.Command(t, append(args, both)...).Exits(0).Stderr()
		assert.Contains(t, log, changes)
		assert.NotContains(t, log, "missed changes")
	}
	assert.Equal(t, "ID=1;ID=2", store.rows("dim_t"))
}
