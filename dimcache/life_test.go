package dimcache

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc/dim"
)

var (
	byCity = Index{"dim_user", []string{"city"}}
	inRome = map[string]string{"city": "Rome"}
	before = []dim.Write{user("1", "Ann", "Rome"), user("2", "Bo", "Oslo")}
	after  = []dim.Write{user("1", "Anna", "Rome"), deleted(user("2")), user("3", "Cy", "Rome")}
)

const (
	seenBefore = "Ann Bo <absent> 1"
	seenAfter  = "Anna <absent> Cy 1,3"
)

// seen returns what a cache says of a row that changes, one that goes, one that comes, and an index.
func (r *rig) seen(cache *Cache) string {
	r.t.Helper()
	return strings.Join([]string{r.name(cache, "1"), r.name(cache, "2"), r.name(cache, "3"), r.ids(cache, inRome)}, " ")
}

// warm returns once the caches answer from Redis alone. No answer may be wrong meanwhile.
func (r *rig) warm(want string, caches ...*Cache) {
	r.t.Helper()
	for _, cache := range caches {
		eventually(r.t, "lookups hit", func() bool { return r.queries(func() { require.Equal(r.t, want, r.seen(cache)) }) == 0 })
	}
}

func (r *rig) javaKey() string { return r.space + "dim_user:id:1" }

func (r *rig) awaitNoJavaEntry() {
	r.t.Helper()
	eventually(r.t, "the writer clears Java's entry", func() bool {
		entries, err := newServer(r.client, short).get(r.ctx, []string{r.javaKey()})
		return err == nil && entries[0] == ""
	})
}

func (r *rig) restartWriter() {
	r.writer = r.newWriter(r.store, r.client, InvalidatorConfig{Indexes: Indexes{byCity}})
	untilItWorks(r.t, func() error { _, err := r.writer.Define(r.ctx, users); return err })
}

func TestRestartFromAnOldDump(t *testing.T) {
	t.Parallel()
	redis := startNode(t)
	r := newRig(t, backend{redis.URL("redis"), newSQLite(t)}, byCity)
	long := Config{AbsentLifetime: 10 * patient, Lease: lapsing}
	remote, local := r.newCache(long), r.dial(r.redis, Config{AbsentLifetime: 10 * patient, Lease: lapsing, LocalBytes: 1 << 20})
	r.write(before...)
	r.warm(seenBefore, remote, local)
	r.set(r.javaKey(), `{"NAME":"Ann"}`)
	r.set(r.space+"not_ours:1", "x")
	r.restartWriter()
	require.NotEmpty(t, r.held(r.javaKey()), "a start in the same life clears nothing")
	redis.run("SAVE")
	r.write(after...)
	r.awaitLocal(local, "Anna", func() string { return r.name(local, "1") })
	restart := func() { redis.Kill("redis"); redis.Start("redis") }

	restart()
	r.awaitNoJavaEntry() // by a writer that is idle
	assert.NotEmpty(t, r.held(r.space+"not_ours:1"))

	for _, writer := range r.writers {
		require.NoError(t, writer.Close())
	}
	for _, cache := range []*Cache{remote, local, r.newCache(long)} {
		restart()
		require.Contains(t, r.held(r.key("1")), `"Ann"`, "the dump is back")
		assert.Equal(t, seenAfter, r.seen(cache))
		r.warm(seenAfter, cache)
	}
	require.NotEmpty(t, r.held(r.javaKey()))
	r.restartWriter()
	assert.Empty(t, r.held(r.javaKey()), "after a restart that the writer did not see")
}

// A lookup that waits for a lease claims again and again, and so can span a restart.
func TestAClaimInAnotherLifeTakesNoEntry(t *testing.T) {
	r := newRig(t, singleBackend(t))
	cache := r.newCache(Config{})
	r.write(user("1", "Ann"))
	r.name(cache, "1")
	resolver := cache.rowResolver(cache.knownTable(users.Name), false)
	claim := func() string {
		return resolver.claim(leasePrefix+"x", []*miss{{key: r.key("1"), values: []string{"1"}}})[0]
	}
	assert.Contains(t, claim(), "Ann")
	resolver.stamp = &stamp{text: resolver.stamp.text, life: newLife("ended", resolver.stamp.life.shards)}
	assert.Empty(t, claim())
}

func (n node) follow(primary node) {
	n.run("REPLICAOF", "127.0.0.1", primary.URL("redis").Port())
	n.await("master_link_status:up", "INFO", "replication")
}

func (n node) awaitKey(key string) {
	eventually(n.t, "the replica has a key", func() bool {
		return n.client.Do(n.t.Context(), n.client.B().Get().Key(key).Build()).Error() == nil
	})
}

// The server keeps its connections and its scripts, and gets an older copy of its data.
func TestFailoverAndBack(t *testing.T) {
	t.Parallel()
	first, second := startNode(t), startNode(t)
	second.follow(first)
	r := newRig(t, backend{first.URL("redis"), newSQLite(t)}, byCity)
	cache := r.newCache(Config{Lease: lapsing})
	r.write(before...)
	r.warm(seenBefore, cache)
	r.set(r.javaKey(), "{}")
	second.awaitKey(r.javaKey())
	second.run("REPLICAOF", "NO", "ONE")
	r.write(after...)
	require.NoError(t, r.writer.Close())

	cache.lives.asking <- struct{}{} // Only a read may notice.
	first.follow(second)
	first.run("REPLICAOF", "NO", "ONE")
	require.Contains(t, r.held(r.key("1")), `"Ann"`)
	life := cache.lives.known.Load()
	eventually(t, "a read finds that the life is over", func() bool {
		_, err := cache.redis.getIn(r.ctx, life, []string{r.key("1")})
		return err == errOtherLife //nolint:errorlint // It is returned bare.
	})
	<-cache.lives.asking
	life.comparedAt[0].Store(-int64(compareInterval))
	assert.Equal(t, seenAfter, r.seen(cache))
}

func TestARedisThatRefusesINFO(t *testing.T) {
	t.Parallel()
	redis := startNode(t, "REDIS_FLAGS=--user default on nopass ~* +@all -info")
	r := newRig(t, backend{redis.URL("redis"), newSQLite(t)}, byCity)
	cache := r.newCache(Config{Lease: lapsing})
	r.write(before...)
	r.warm(seenBefore, cache)
	redis.run("SAVE")
	_, err := cache.lives.refresh(r.ctx)
	require.NoError(t, err)
	assert.Zero(t, r.queries(func() { r.seen(cache) }), "the life lasts")
	r.write(after...)
	require.NoError(t, r.writer.Close())
	redis.Kill("redis")
	redis.Start("redis")
	r.warm(seenAfter, cache)
}

// As when a name in DNS moves, and the old primary lives on as a replica.
func TestAnAddressThatMovesToANewPrimary(t *testing.T) {
	t.Parallel()
	old, next := startNode(t), startNode(t)
	var target atomic.Pointer[url.URL]
	target.Store(old.URL("redis"))
	r := newRig(t, backend{next.URL("redis"), newSQLite(t)})
	moving := func() rueidis.Client {
		return connect(t, old.URL("redis"), func(o *rueidis.ClientOption) {
			o.PipelineMultiplex = 2
			o.DialCtxFn = func(ctx context.Context, _ string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
				return dialer.DialContext(ctx, "tcp", target.Load().Host)
			}
		})
	}
	writer, cache := r.newWriter(r.store, moving(), InvalidatorConfig{}), r.newCacheOn(moving(), Config{Lease: lapsing})
	for range 10 {
		r.writeTo(writer, user("1", "Ann"))
		r.awaitHit(cache, "1", "Ann")
	}
	old.follow(next)
	target.Store(next.URL("redis"))
	untilItWorks(t, func() error { _, err := writer.Apply(r.ctx, []dim.Write{user("1", "Bo")}); return err })
	r.awaitHit(cache, "1", "Bo")
}

// startSentinel watches a primary from the Kafka port of its set, and returns the address for clients.
// It waits long enough not to take a stalled primary for a dead one.
func startSentinel(t *testing.T, primary node) *url.URL {
	host, config := primary.URL("kafka"), filepath.Join(t.TempDir(), "sentinel.conf")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "bind 127.0.0.1\nport %s\ndir %s\nsentinel monitor cache 127.0.0.1 %s 1\n"+
		"sentinel down-after-milliseconds cache 5000\nsentinel failover-timeout cache 10000\n",
		host.Port(), filepath.Dir(config), primary.URL("redis").Port()), 0o600))
	program := regexp.MustCompile(`executable:(\S+)`).FindStringSubmatch(primary.run("INFO", "server"))[1]
	sentinel := exec.CommandContext(t.Context(), program, config, "--sentinel")
	require.NoError(t, sentinel.Start())
	t.Cleanup(func() { _ = sentinel.Wait() })
	eventually(t, "Sentinel knows the replica", func() bool {
		client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{host.Host}, DisableCache: true})
		if err != nil {
			return false
		}
		defer client.Close()
		replicas, _ := client.Do(t.Context(), client.B().SentinelReplicas().Master("cache").Build()).ToArray()
		if len(replicas) == 0 {
			return false
		}
		replica, _ := replicas[0].AsStrMap()
		return replica["master-link-status"] == "ok"
	})
	return &url.URL{Scheme: "redis", Host: host.Host, RawQuery: "master_set=cache"}
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	primary, replica := startNode(t), startNode(t)
	replica.follow(primary)
	r := newRig(t, backend{startSentinel(t, primary), newSQLite(t)}, byCity)
	require.Equal(t, rueidis.ClientModeSentinel, r.client.Mode())
	remote, local := r.newCache(Config{Lease: lapsing, RedisTimeout: short}), r.dial(r.redis, Config{Lease: lapsing, RedisTimeout: short, LocalBytes: 1 << 20})
	r.write(before...)
	r.warm(seenBefore, remote, local)
	r.set(r.javaKey(), "{}")
	replica.awaitKey(r.javaKey())
	require.NoError(t, r.writer.Close())
	r.writer = r.newWriter(r.store, r.client, InvalidatorConfig{Indexes: Indexes{byCity}, RedisTimeout: 2 * short})
	untilItWorks(t, func() error { _, err := r.writer.Define(r.ctx, users); return err }) // A stall outlasts its timeout.

	r.writeTo(r.store, after...) // Its deletes never reach the replica.
	r.writer.upkeeping.Lock()    // Readers must not need the writer.
	letWriterGo := sync.OnceFunc(r.writer.upkeeping.Unlock)
	defer letWriterGo()
	primary.Kill("redis")
	replica.await("role:master", "INFO", "replication")
	for _, cache := range []*Cache{remote, local} {
		r.awaitHit(cache, "1", "Anna")
		r.warm(seenAfter, cache)
	}
	assert.NotEmpty(t, r.held(r.javaKey()))
	letWriterGo()
	r.awaitNoJavaEntry()

	untilItWorks(t, func() error { _, err := r.writer.Apply(r.ctx, []dim.Write{user("1", "Annie")}); return err })
	r.awaitHit(remote, "1", "Annie")
	r.awaitLocal(local, "Annie", func() string { return r.name(local, "1") })
}
