package main

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/sample"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
	"github.com/dimflow/dimflow/phoenix"
)

// cache is a part of the shared Redis that belongs to one test.
type cache struct {
	t      *testing.T
	client rueidis.Client
	prefix string
	flags  string
}

func newCache(t *testing.T) cache {
	address := testenv.Redis(t)
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{address.Host}, DisableCache: true})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	prefix := testenv.Name("test") + ":"
	return cache{t, client, prefix, " -cache " + address.String() + " -cache-keys " + prefix + "{table}:{COLUMN}:{value} "}
}

func (c cache) set(key, entry string) {
	require.NoError(c.t, c.client.Do(c.t.Context(), c.client.B().Set().Key(c.prefix+key).Value(entry).Ex(time.Hour).Build()).Error())
}

func TestVerifyAndRepairTheSample(t *testing.T) {
	t.Parallel()
	server, cache := testenv.MySQL(t), newCache(t)
	db, config := testenv.NewSample(t, server), testenv.NewDatabase(t, server)
	db.RunSample(t, sample.TrafficSQL)
	config.RunSample(t, sample.RulesSQL)
	store, address := sampleStore(t, db.Name)
	servers := " -source " + db.URL.String() + " -rules " + config.URL.String()
	verify := "verify -listen 127.0.0.1:0 -grace 50ms" + servers + cache.flags + "-store"
	get := "get dim_base_source id=5 -cache-lifetime 1h" + cache.flags + "-store"

	assert.Contains(t, dimctl(t, 0, get, address).Stdout(), "播客")
	p := dimctl(t, 0, verify, address)
	assert.Empty(t, p.Stdout(), "what Maxwell sent is what MySQL has")
	assert.Contains(t, p.Stderr(), "and 1 cache entries: 0 missing")
	assert.Contains(t, p.Stderr(), "serving /metrics")
	assert.Regexp(t, "^(-- rule: .*\n(--   {.*\n)+)+-- warning: DIM_USER_INFO: PASSWD.*\n$", dimctl(t, 0, "plan"+servers+" -store", address).Stdout())

	testenv.Exec(t, db.DB, `UPDATE base_source SET source_site = 'radio' WHERE id = 5; UPDATE user_info SET passwd = 'hunter2' WHERE id = 1;
		DELETE FROM user_info WHERE id = 2; INSERT INTO base_province (id) VALUES (99)`)
	cache.set("dim_base_source:id:77", `{"ID":"77"}`)
	want := []string{
		"different DIM_BASE_SOURCE 5 [SOURCE_SITE]", "different DIM_USER_INFO 1 [PASSWD]", "extra DIM_USER_INFO 2 []",
		"missing DIM_BASE_PROVINCE 99 []", "stale DIM_BASE_SOURCE 77 []",
	}
	p = dimctl(t, 3, verify, address)
	assert.Equal(t, want, findings(t, p))
	assert.NotContains(t, p.Stdout()+p.Stderr(), "hunter2")
	assert.NotContains(t, p.Stdout(), "Java job", "it never wrote these tables")
	assert.Equal(t, want[1:2], findings(t, dimctl(t, 3, verify, address, "-keep-deleted", "user_info")))

	p = dimctl(t, 0, verify, address, "-repair")
	repaired := findings(t, p)
	assert.Contains(t, [][]string{want, want[:4]}, repaired, "a new writer clears the cache by itself after a second")
	assert.Equal(t, len(repaired), strings.Count(p.Stdout(), `"repaired":true`))
	assert.Contains(t, dimctl(t, 0, get, address).Stdout(), "radio", "the repair cleared the cache")
	dimctl(t, 0, verify, address)

	// With the wrong database every row would look extra.
	users := dimtest.Lines(store, "DIM_USER_INFO")
	p = dimctl(t, 1, verify, address, "-repair", "-source", config.URL.String())
	assert.Contains(t, p.Stderr(), "the source has no table user_info")
	assert.Equal(t, users, dimtest.Lines(store, "DIM_USER_INFO"))
}

func TestAJavaTableInPhoenix(t *testing.T) {
	t.Parallel()
	db, cache := testenv.NewDatabase(t, testenv.MySQL(t)), newCache(t)
	testenv.Exec(t, db.DB, `CREATE TABLE user (id bigint PRIMARY KEY, name varchar(20), price decimal(8,2));
		INSERT INTO user VALUES (1, '', 200), (2, NULL, NULL), (3, 'O''Brien', NULL), (4, 'null', NULL)`)
	address := testenv.Phoenix(t).String() + "/" + testenv.Name("test")
	rules := writeFile(t, rulesCSV("user;dim_user;id,name,price;id", "other;dim_other;id;id"))
	plan := dimctl(t, 0, "plan -store", address, "-rules", rules).Stdout()
	assert.Equal(t, 2, strings.Count(plan, "CREATE TABLE"), plan)
	assert.LessOrEqual(t, strings.Count(plan, "CREATE SCHEMA"), 1, plan)

	store, err := phoenix.Open(address, phoenix.Config{})
	require.NoError(t, err)
	defer store.Close()
	table, err := store.Define(t.Context(), dim.Table{Name: "DIM_USER", Columns: []string{"ID", "NAME", "PRICE"}, Key: []string{"ID"}})
	require.NoError(t, err)
	var writes []dim.Write
	for _, row := range [][]string{{"1", "", "200.00"}, {"2", "null", "null"}, {"4", "null", ""}, {"5", "deleted", ""}} {
		writes = append(writes, dim.Write{Row: cdc.NewRow(table.Layout(), cdc.Text(row[0]), cdc.Text(row[1]), cdc.Text(row[2]))})
	}
	_, err = store.Apply(t.Context(), writes)
	require.NoError(t, err)
	cache.set("dim_user:ID:1", `{"ID":"1","PRICE":"100.00"}`)

	verify := "verify dim_user -grace 50ms -source " + db.URL.String() + " -store " + address + cache.flags + "-rules"
	p := dimctl(t, 3, verify, rules)
	assert.Equal(t, []string{
		"different DIM_USER 2 [NAME PRICE]", "extra DIM_USER 5 []", "missing DIM_USER 3 []", "stale DIM_USER 1 [PRICE]",
	}, findings(t, p))
	assert.Contains(t, p.Stdout(), "as the Java job writes it")
	dimctl(t, 0, verify, rules, "-repair")
	assert.Equal(t, []string{"ID=1 PRICE=200.00", "ID=2", "ID=3 NAME=O'Brien", "ID=4 NAME=null"}, dimtest.Lines(store, "DIM_USER"))
	dimctl(t, 0, verify, rules)
	assert.Regexp(t, `\nDIM_USER +4 +ID `, dimctl(t, 0, "tables -store", address).Stdout())
}

func TestRepairIntoMySQLExits3ForARowThatStaysWrong(t *testing.T) {
	t.Parallel()
	db, store := testenv.NewDatabase(t, testenv.MySQL(t)), testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, db.DB, "CREATE TABLE t (id varchar(9), n int); INSERT INTO t VALUES ('a', 1), ('A', 2), ('a ', 3), (NULL, 4)")
	verify := "verify -grace 1ms -source " + db.URL.String() + " -store " + store.URL.String() + " -rules"
	rules := writeFile(t, rulesCSV("t;dim_t;id,n;id"))
	assert.Contains(t, dimctl(t, 1, "verify -repair -source", db.URL.String(), "-rules", rules).Stderr(), "dim.db: no such file")
	assert.Contains(t, dimctl(t, 3, verify, rules, "-repair").Stderr(), "Repaired 3 of 4")
	assert.Equal(t, []string{"missing DIM_T  []"}, findings(t, dimctl(t, 3, verify, rules)))
}

func TestServersThatAreDown(t *testing.T) {
	t.Parallel()
	redis, mysql := testenv.NewProxy(t, testenv.Redis(t)), testenv.NewProxy(t, testenv.MySQL(t))
	redis.SetDown(true)
	mysql.SetDown(true)
	store, address := newSQLite(t)
	rules := rulesCSV("t;dim_t;id;id")
	runJob(t, store, rules, `{"database":"d","table":"t","type":"insert","data":{"id":1}}`, nil)
	assert.Contains(t, dimctl(t, 0, "get dim_t id=1 -store", address, "-cache", redis.URL.String()).Stderr(), "reading the store")

	source := "mysql://root:hunter2@" + mysql.URL.Host + "/d"
	p := dimctl(t, 1, "verify -retry-limit 1ms -store", address, "-source", source, "-rules", writeFile(t, rules))
	assert.NotContains(t, p.Stderr(), "hunter2")
}
