package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/store/hbase"
	"github.com/dimflow/dimflow/internal/testenv"
)

// cluster is three instances of the job in one group, on servers of their own,
// each reached through a link that can be cut.
type cluster struct {
	t       *testing.T
	random  *rand.Rand
	history *history

	servers   *testenv.Servers
	links     map[string]*testenv.Proxy
	rules     testenv.Database
	topic     topic
	store     store
	users     string // the name of dim_users in HBase
	cache     *dimcache.Cache
	args      []string
	instances [3]*clitest.Process
	started   []*clitest.Process // the dead ones too
}

func newCluster(t *testing.T, s chaos) *cluster {
	seed, ownHBase := s.seed, strings.Contains(s.faults, "hbase")
	c := &cluster{t: t, random: rand.New(rand.NewPCG(seed, 1)), history: newHistory(t, seed), links: map[string]*testenv.Proxy{}}
	c.startServers(ownHBase, !s.plain)
	c.rules = newRuleTable(t, c.servers.URL("mysql"), "none")
	testenv.Exec(t, c.rules.DB, `INSERT INTO table_process VALUES
		('users', 'dim_users', 'id,a,b', NULL, NULL), ('seats', 'dim_seats', 'id,seat,a,b,c', 'id,seat', 'SALT_BUCKETS=2')`)
	c.topic = newTopic(t, c.links["kafka"].URL)
	address := c.openStore(s)

	var err error
	c.cache, err = dimcache.Dial(c.store, rueidis.ClientOption{InitAddress: []string{c.servers.URL("redis").Host}}, dimcache.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.cache.Close() })

	c.args = []string{
		clitest.Listen, "-source", c.topic.address("") + "&session-timeout=4s&rebalance-timeout=20s",
		"-rules", c.links["mysql"].URL.JoinPath(c.rules.Name).String(),
		"-store", address, "-cache", c.links["redis"].URL.String(),
	}
	if !ownHBase { // Only a restart of HBase keeps a commit under way for long.
		c.args = append(c.args, "-store-settle=2s")
	}
	for i := range c.instances { // They race to create the tables.
		c.start(i)
	}
	return c
}

// openStore opens the test's own store, and returns the instances' address of it.
func (c *cluster) openStore(s chaos) string {
	schema := testenv.Name("chaos")
	if s.plain {
		c.store, c.users = newHBase(c.t, c.servers.URL("hbase"), schema), schema+":dim_users"
		return c.store.address
	}
	ours, theirs := *c.servers.URL("queryserver"), *c.links["queryserver"].URL
	if s.direct {
		ours.RawQuery = "zookeeper=" + c.servers.URL("hbase").Host
		theirs.RawQuery = ours.RawQuery
	}
	c.store, c.users = newPhoenix(c.t, &ours, schema), strings.ToUpper(schema)+":DIM_USERS"
	return theirs.JoinPath(schema).String()
}

func (c *cluster) startServers(ownHBase, phoenix bool) {
	// Redis keeps its entries through a restart, or that would wipe out the stale ones.
	c.servers = testenv.Private(c.t, "REDIS_FLAGS=--appendonly yes", "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1")
	names := []string{"mysql", "redis", "kafka"}
	if phoenix {
		names = append(names, "queryserver")
	}
	for _, name := range names {
		c.links[name] = testenv.NewProxy(c.t, c.servers.URL(name))
	}
	c.servers.Set("KAFKA_PROPERTIES=group.min.session.timeout.ms=1000 advertised.listeners=PLAINTEXT://" + c.links["kafka"].URL.Host)
	if ownHBase {
		// Hadoop's usual local file system holds back a part of HBase's log, which SIGKILL would lose.
		// A region can split again only once its parent's files are discharged.
		c.servers.Set("HBASE_REGION_SERVERS=2", "HBASE_PROPERTIES=fs.file.impl=org.apache.hadoop.fs.RawLocalFileSystem zookeeper.session.timeout=20000 "+
			"hbase.hfile.compaction.discharger.interval=2000")
		c.servers.Start("hbase")
	} else {
		c.servers.Set(testenv.SharedHBase(c.t))
	}
	c.servers.Start(names...)
}

func (c *cluster) start(i int) {
	c.instances[i] = clitest.Command(c.t, c.args...).Start()
	c.started = append(c.started, c.instances[i])
}

// logged counts the times that any instance has logged text.
func (c *cluster) logged(text string) (count int) {
	for _, instance := range c.started {
		count += strings.Count(instance.Stderr(), text)
	}
	return count
}

// until waits for a condition, and fails the test if an instance ends first.
func (c *cluster) until(what string, condition func() bool) {
	c.t.Helper()
	c.instances[0].Until(what, func() bool {
		for _, instance := range c.instances {
			instance.Get("/healthz")
		}
		time.Sleep(100 * time.Millisecond)
		return condition()
	})
}

// offsets returns the sums of the group's offsets and of the topic's ends, if Kafka answers.
func (c *cluster) offsets() (committed, end int64, ok bool) {
	ctx, cancel := context.WithTimeout(c.t.Context(), 10*time.Second)
	defer cancel()
	admin := kadm.NewClient(c.topic.client)
	ends, endsErr := admin.ListEndOffsets(ctx, c.topic.name)
	offsets, err := admin.FetchOffsets(ctx, c.topic.name)
	ends.Each(func(o kadm.ListedOffset) { end += o.Offset })
	offsets.Each(func(o kadm.OffsetResponse) { committed += o.At })
	return committed, end, endsErr == nil && err == nil && len(ends) > 0 && ends.Error() == nil && offsets.Error() == nil
}

func (c *cluster) drain() {
	c.t.Helper()
	c.until("the group has caught up", func() bool {
		committed, end, ok := c.offsets()
		return ok && committed == end
	})
}

// advance waits until some instance commits, though others may still be in trouble.
func (c *cluster) advance() {
	c.t.Helper()
	before := int64(-1)
	c.until("the group commits", func() bool {
		committed, end, ok := c.offsets()
		if ok && before < 0 {
			before = committed
		}
		return ok && (committed > before || committed == end)
	})
}

// under calls event part of the way through a stretch of the history.
func (c *cluster) under(changes int, length time.Duration, event func()) {
	const steps = 50
	ctx, cancel := context.WithTimeout(c.t.Context(), 3*clitest.Patience)
	var producer sync.WaitGroup
	defer producer.Wait()
	defer cancel()
	producer.Go(func() {
		for range steps {
			records := make([]*kgo.Record, changes/steps)
			for i := range records {
				records[i] = c.history.next()
			}
			if !assert.NoError(c.t, c.topic.client.ProduceSync(ctx, records...).FirstErr()) {
				return
			}
			time.Sleep(length / steps)
		}
	})
	time.Sleep(length/4 + time.Duration(c.random.Int64N(int64(length/2))))
	event()
	producer.Wait()
}

// read keeps looking up the keys that the job is writing, until stop is called.
func (c *cluster) read() (stop func()) {
	ctx, cancel := context.WithCancel(c.t.Context())
	var readers sync.WaitGroup
	for _, table := range chaosTables {
		readers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				var keys [][]string
				for range hotKeys {
					// Mostly the hot keys, but also older ones, as the job lags after a fault.
					id := c.history.oldestHotKey() + hotKeys - int(rand.ExpFloat64()*2*hotKeys)
					if table == "seats" {
						keys = append(keys, []string{strconv.Itoa(id / 4), strconv.Itoa(id % 4)})
					} else {
						keys = append(keys, []string{strconv.Itoa(id)})
					}
				}
				_, _ = c.cache.GetMany(ctx, "dim_"+table, keys) // It fails while the store is down.
			}
		})
	}
	return func() { cancel(); readers.Wait() }
}

// changeRules has the instances race to alter one table and create another, and
// then bootstraps both. It does so before any fault, whose traces that would cover.
func (c *cluster) changeRules(changes int, length time.Duration) {
	c.until("all are ready", func() bool {
		return !slices.ContainsFunc(c.instances[:], func(p *clitest.Process) bool { return !p.IsReady() })
	})
	c.under(changes, length, func() {
		testenv.Exec(c.t, c.rules.DB, `REPLACE INTO table_process VALUES
			('users', 'dim_users', 'id,a,b,c', NULL, NULL), ('late', 'dim_late', 'id,a,b,c', NULL, NULL)`)
	})
	for _, instance := range c.instances {
		instance.Reaches("dimflow_job_tables", 3)
	}
	records := append(c.history.bootstrap("users"), c.history.bootstrap("late")...)
	require.NoError(c.t, c.topic.client.ProduceSync(c.t.Context(), records...).FirstErr())
}

// killStuck kills an instance that holds changes which it cannot write. A kill
// at a random moment seldom falls between a read and its flush.
func (c *cluster) killStuck() {
	link := cmp.Or(c.links["queryserver"], c.links["redis"]) // HBase names its own servers, so it has no link.
	link.SetDown(true)
	defer link.SetDown(false)
	stuck := -1
	for deadline := time.Now().Add(10 * time.Second); stuck < 0 && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		stuck = slices.IndexFunc(c.instances[:], func(p *clitest.Process) bool { return p.Metric("dimflow_job_store_failing") == 1 })
	}
	c.kill(max(stuck, 0))
}

func (c *cluster) kill(i int) {
	c.instances[i].Kill()
	require.Equal(c.t, -1, c.instances[i].Cmd.ProcessState.ExitCode(), "the instance had ended by itself")
	c.start(i)
}

func (c *cluster) leaveAndJoin() {
	i := c.random.IntN(len(c.instances))
	c.instances[i].Until("it is ready", c.instances[i].IsReady)
	c.instances[i].Terminate()
	c.start(i)
}

func (c *cluster) cutLinks() {
	for range 10 {
		for _, link := range c.links {
			link.Cut()
		}
		time.Sleep(time.Duration(c.random.IntN(100)) * time.Millisecond)
	}
}

// isolate keeps every instance from a server for longer than a Kafka session lasts.
func (c *cluster) isolate(server string) {
	c.links[server].SetDown(true)
	time.Sleep(6 * time.Second)
	c.links[server].SetDown(false)
}

func (c *cluster) restart(server string) {
	if server == "hbase" {
		c.servers.Stop(server)
	} else {
		c.servers.Kill(server)
	}
	c.servers.Start(server)
}

// changeRegions asks HBase for a change to dim_users until its regions show it.
func (c *cluster) changeRegions(what string, ask func(*hbase.Client, []hbase.Region) error) {
	client := hbase.New(hbase.Config{Quorum: []string{c.servers.URL("hbase").Host}})
	defer client.Close()
	var first string
	c.until(what, func() bool {
		regions, err := client.Regions(c.t.Context(), c.users)
		if err != nil || slices.ContainsFunc(regions, func(r hbase.Region) bool { return r.Server == "" }) {
			return false
		}
		var places string
		for _, region := range regions {
			places += region.Name + region.Server
		}
		if first = cmp.Or(first, places); places != first {
			return true
		}
		if err := ask(client, regions); err != nil { // A region cannot split again until it is compacted.
			c.t.Logf("%s: %v", what, err)
		}
		time.Sleep(time.Second)
		return false
	})
}

// splitRegion cuts through the hot keys.
func (c *cluster) splitRegion() {
	c.changeRegions("a region has split", func(client *hbase.Client, _ []hbase.Region) error {
		return client.Split(c.t.Context(), c.users, strconv.Itoa(c.history.oldestHotKey()+hotKeys/2))
	})
}

func (c *cluster) moveRegions() {
	c.changeRegions("a region has moved", func(client *hbase.Client, regions []hbase.Region) (err error) {
		for _, region := range regions {
			err = errors.Join(err, client.Move(c.t.Context(), region))
		}
		return err
	})
}
