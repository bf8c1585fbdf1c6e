package main

import (
	"cmp"
	"fmt"
	"strconv"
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

var hundredGoods = "CREATE TABLE goods (id INT PRIMARY KEY, code VARCHAR(10) UNIQUE, name VARCHAR(20));" +
	"INSERT INTO goods SELECT n, CONCAT('c', n), 'first' FROM " + rowsUpTo(100)

func TestAPurgedBinlogIsHealed(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Private(t).Start("mysql").URL("mysql"), newSQLite(t), 1, hundredGoods).feed("binlog")
	s.job("-once").Exits(0)
	s.exec("DELETE FROM goods WHERE id % 3 = 0; UPDATE goods SET name = 'second' WHERE id < 50; FLUSH BINARY LOGS")
	s.waitFor("the old log is purged", func() bool { // The server keeps it while it thinks that a reader has it.
		logs := s.query(s.shards[0], "SHOW BINARY LOGS")
		s.exec("PURGE BINARY LOGS TO '" + logs[len(logs)-1]["LOG_NAME"] + "'")
		return len(logs) == 1
	})

	assert.Regexp(t, "binlog.*\nWith -upstream", s.job("-once", "-upstream", "none").Exits(1).Stderr())
	require.NotEmpty(t, s.differences())
	s.job("-once").Exits(0)
	assert.Empty(t, s.differences())
}

func TestAGapInTheTopicIsHealedOrStopsTheJob(t *testing.T) {
	t.Parallel()
	for name, forgotten := range map[string]bool{"retention passed the offsets": false, "the offsets were forgotten": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, testenv.MySQL(t), newSQLite(t), 1, hundredGoods).feed("topic")
			s.relayed()
			s.job("-once").Exits(0)
			s.exec("DELETE FROM goods WHERE id % 3 = 0; UPDATE goods SET name = 'second' WHERE id < 50; INSERT INTO goods VALUES (101, 'c101', 'new')")
			s.relayed()
			s.loseRecords(forgotten)

			for range 2 { // A stop must not make it forget the gap.
				assert.Contains(t, lastLine(s.job("-once", "-upstream", "none").Exits(1).Stderr()), "-upstream")
			}
			s.start(s.job())
			s.converges("the gap")
		})
	}
}

// loseRecords deletes the topic's records, and perhaps the group's offsets.
func (s *site) loseRecords(forget bool) {
	admin := kadm.NewClient(s.topic.client)
	ends, err := admin.ListEndOffsets(s.t.Context(), s.topic.name)
	require.NoError(s.t, err)
	deleted, err := admin.DeleteRecords(s.t.Context(), ends.Offsets())
	require.NoError(s.t, cmp.Or(err, deleted.Error()))
	if forget {
		s.waitFor("the group is deleted", func() bool {
			reply, err := admin.DeleteGroup(s.t.Context(), s.topic.name)
			return err == nil && reply.Err == nil
		})
	}
}

func TestAGapStopsTheJobIfTheRulesServerLacksTheTables(t *testing.T) {
	t.Parallel()
	for name, forgotten := range map[string]bool{"retention passed the offsets": false, "the offsets were forgotten": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &site{t: t, rules: newRuleTable(t, testenv.MySQL(t), "none"), store: newSQLite(t)}
			s.editRules("INSERT INTO table_process VALUES ('elsewhere', 'dim_elsewhere', 'id', NULL, NULL)")
			s.useTopic()
			s.topic.send(message("elsewhere", "insert", `{"id":1}`))
			s.job("-once").Exits(0)
			s.topic.send(message("elsewhere", "delete", `{"id":1}`))
			s.loseRecords(forgotten)
			for range 2 {
				assert.Contains(t, lastLine(s.job("-once").Exits(1).Stderr()), "-upstream")
			}
		})
	}
}

func TestAUniqueKeyThatMovesBetweenRowsOfATopicByKey(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), newSQLite(t), 1, hundredGoods).feed("topic")
	s.editRules("UPDATE table_process SET sink_pk = 'code' WHERE source_table = 'goods'")
	s.relayed()
	s.job("-once").Exits(0)
	s.exec("DELETE FROM goods; INSERT INTO goods SELECT 1000 + n, CONCAT('c', n), 'second' FROM " + rowsUpTo(100))
	s.relayed()
	s.job("-once").Exits(0)
	assert.Empty(t, s.differences())
}

// Maxwell sends a change of key under the new key, so it can overtake the old key's last write.
func TestMaxwellsKeyChangesOnATopicByKey(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), newSQLite(t), 1, hundredGoods)
	s.useTopic()
	s.editRules("DELETE FROM table_process WHERE source_table = 'marks'")
	send := func(kind string, shift int, name, old string) {
		var records []*kgo.Record
		for n := 1; n <= 100; n++ {
			records = append(records, kgo.KeyStringRecord(strconv.Itoa(n+shift), fmt.Sprintf(
				`{"database":%q,"table":"goods","type":%q,"ts":%d,"data":{"id":%d,"code":"c%d","name":%q}%s}`,
				s.shards[0].Name, kind, time.Now().Unix(), n+shift, n, name, strings.ReplaceAll(old, "N", strconv.Itoa(n)))))
		}
		require.NoError(t, s.topic.client.ProduceSync(t.Context(), records...).FirstErr())
	}
	send("insert", 0, "first", "")
	s.job("-once").Exits(0)

	s.exec("UPDATE goods SET name = 'second'")
	send("update", 0, "second", `,"old":{"name":"first"}`)
	s.exec("UPDATE goods SET id = id + 1000")
	send("update", 1000, "second", `,"old":{"id":N}`)
	s.job("-once").Exits(0)
	assert.Empty(t, s.differences())
}

func TestTruncateBehindATopic(t *testing.T) {
	t.Parallel()
	reload := func(rows int, name string) string {
		return fmt.Sprintf("TRUNCATE goods; INSERT INTO goods SELECT n * 2, CONCAT('c', n), '%s' FROM %s", name, rowsUpTo(rows))
	}
	s := newSite(t, testenv.MySQL(t), newSQLite(t), 2, hundredGoods)
	s.execIn(1, "UPDATE goods SET id = id + 1000")
	job := s.feed("topic").start(s.job())
	s.converges("the first copy")
	s.exec(reload(200, "second"))
	s.converges("a reload of one shard")

	s.release(job).Terminate()
	s.exec("UPDATE goods SET name = 'third';" + reload(30, "fourth"))
	s.start(s.job())
	s.converges("a reload while the job was down, behind changes that it had yet to read")
}

func TestRuleEditsBehindATopicNeedNoBootstrap(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), newSQLite(t), 1, hundredGoods).feed("topic")
	s.editRules("DELETE FROM table_process WHERE source_table = 'goods'")
	s.start(s.job())
	s.converges("the marks")
	for _, edit := range []string{
		"INSERT INTO table_process VALUES ('goods', 'dim_goods', 'id,code', NULL, NULL)",
		"UPDATE table_process SET sink_columns = 'id,name' WHERE source_table = 'goods'",
		"UPDATE table_process SET sink_table = 'dim_wares' WHERE source_table = 'goods'",
	} {
		s.editRules(edit)
		s.converges(edit)
	}
}

func TestWorkStaysOwedUntilThereIsAnUpstream(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), newSQLite(t), 1, hundredGoods).feed("topic")
	s.editRules("UPDATE table_process SET sink_columns = 'id,code' WHERE source_table = 'goods'")
	s.relayed()
	assert.NotContains(t, s.job("-once", "-upstream", "none").Exits(0).Stderr(), "still owed")
	s.editRules("UPDATE table_process SET sink_columns = 'id,code,name' WHERE source_table = 'goods'")
	for range 2 {
		assert.Regexp(t, "still owed.*\n  DIM_GOODS ", s.job("-once", "-upstream", "none").Exits(0).Stderr())
	}

	rules := writeFile(t, "rules.csv", "source_table,sink_table,sink_columns\ngoods,dim_goods,\"id,code,name\"\n")
	summary := s.job("-once", "-rules", rules, "-upstream", s.shards[0].URL.String(), "-heal-rate", "1000").Exits(0).Stderr()
	assert.Contains(t, summary, "Healed 100 rows")
	assert.NotContains(t, summary, "still owed")
	assert.Empty(t, s.differences())
}

func TestDimctlRepairsShardsOnlyIfItReachesThemAll(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), newSQLite(t), 2, hundredGoods).feed("binlog")
	s.execIn(1, "UPDATE goods SET id = id + 1000")
	s.job("-once").Exits(0)
	dimctl := func(command string, more ...string) *clitest.Process {
		args := []string{command, "-source", s.shards[0].URL.String(), "-rules", s.rules.URL.String(), "-store", s.store.address}
		return s.program("dimctl", append(args, more...)...)
	}
	s.execIn(0, "DELETE FROM goods WHERE id = 1")
	s.execIn(1, "DELETE FROM goods WHERE id = 1002")
	letters := writeFile(t, "dead.jsonl", "")
	message := writeFile(t, "changes.jsonl", fmt.Sprintf(`{"database":%q,"table":"goods","type":"insert","data":{"id":1002}}`, s.shards[1].Name))
	wrongKey := writeFile(t, "rules.csv", "source_table,sink_table,sink_columns,sink_pk\ngoods,dim_goods,\"id,code\",code\n")
	clitest.Command(t, "-source", message, "-rules", wrongKey, "-dead-letters", letters).Exits(0)

	assert.Contains(t, dimctl("verify", "-repair", "-grace", "1ms").Exits(1).Stderr(), s.shards[1].Name+".goods")
	dimctl("replay", "-dead-letters", letters).Exits(1)
	assert.Len(t, s.differences(), 2, "nothing is deleted")

	dimctl("replay", "-dead-letters", letters, "-database", names(s.shards, "")).Exits(0)
	assert.Len(t, s.differences(), 1)
	dimctl("verify", "-repair", "-grace", "1ms", "-database", names(s.shards, "")).Exits(0)
	assert.Empty(t, s.differences())
}

// Each job has one shard, and both write the same dimensions.
func TestTwoJobsAndThreeInstancesShareAStore(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), newMySQL(t), 2, hundredGoods)
	s.execIn(1, "UPDATE goods SET id = id + 1000")
	s.editRules("UPDATE table_process SET sink_columns = 'id,code' WHERE source_table = 'goods'")
	s.useTopic()
	s.start(s.relay(s.shards[0]))
	for range 3 {
		s.start(s.job())
	}
	s.start(s.job("-source", s.shards[1].URL.String(), "-state", t.TempDir()))
	s.converges("the first copy")

	s.editRules("UPDATE table_process SET sink_columns = 'id,code,name' WHERE source_table = 'goods'")
	s.converges("a new column")
	s.execIn(0, "TRUNCATE goods; INSERT INTO goods VALUES (1, 'c1', 'second')")
	s.converges("TRUNCATE behind the topic")
	s.execIn(1, "TRUNCATE goods; INSERT INTO goods VALUES (1001, 'c1', 'second')")
	s.converges("TRUNCATE in the binlog")
}

// Debezium's JSON with no schema is Flink CDC's default.
func TestDebeziumValuesThatWereStoredRawAreHealed(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), newSQLite(t), 1,
		"CREATE TABLE fare (id INT PRIMARY KEY, price DECIMAL(8, 2), day DATE); INSERT INTO fare VALUES (1, 12.50, '2024-05-06'), (2, 7, '2024-05-07')")
	s.useTopic()
	s.start(s.program("cdcprint", "-source", s.shards[0].URL.String(), "-to", s.topic.url.String()))
	s.source = append(s.source, "-format", "debezium")
	s.waitFor("the topic has the rows", func() bool { return s.topic.lag("") == 3 })

	advice := lastLine(s.job("-once", "-upstream", "none").Exits(1).Stderr())
	assert.Contains(t, advice, "-upstream")
	assert.Contains(t, advice, "-values-as-written")
	s.job("-once", "-upstream", "none", "-values-as-written").Exits(0)
	require.Contains(t, s.store.rows("dim_fare"), "ID=1 PRICE=BOI= DAY=19849")

	s.exec("UPDATE fare SET price = 8.25 WHERE id = 2")
	s.start(s.job())
	s.converges("the upstream's types")
}
