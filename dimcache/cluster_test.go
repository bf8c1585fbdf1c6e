package dimcache

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv"
)

// node is a private Redis, and a client of it alone.
type node struct {
	*testenv.Servers
	t      *testing.T
	client rueidis.Client
}

func startNode(t *testing.T, settings ...string) node {
	servers := testenv.Private(t, settings...).Start("redis")
	return node{servers, t, connect(t, servers.URL("redis"), func(o *rueidis.ClientOption) { o.ForceSingleClient = true })}
}

func (n node) try(words ...string) (string, error) {
	return n.client.Do(n.t.Context(), n.client.B().Arbitrary(words...).Build()).ToString()
}

func (n node) run(words ...string) string {
	n.t.Helper()
	reply, err := n.try(words...)
	require.NoError(n.t, err, words)
	return reply
}

func (n node) await(text string, words ...string) {
	n.t.Helper()
	eventually(n.t, "a node says "+text, func() bool {
		reply, _ := n.try(words...) // Sentinel cuts the connections of a node that it promotes.
		return strings.Contains(reply, text)
	})
}

func (n node) meet(other node) {
	n.run("CLUSTER", "MEET", "127.0.0.1", other.URL("redis").Port(), other.URL("kafka").Port())
}

func startCluster(t *testing.T) []node {
	nodes := make([]node, 3)
	for i := range nodes {
		nodes[i] = startNode(t, "REDIS_CLUSTER=1")
		nodes[i].run("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		nodes[i].run("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(i*clusterSlots/3), strconv.Itoa((i+1)*clusterSlots/3-1))
		for _, other := range nodes[:i] {
			nodes[i].meet(other)
		}
	}
	for _, n := range nodes {
		n.await("cluster_state:ok", "CLUSTER", "INFO")
	}
	return nodes
}

func TestCluster(t *testing.T) {
	nodes := startCluster(t)
	b := backend{nodes[0].URL("redis"), newSQLite(t)}
	require.Equal(t, rueidis.ClientModeCluster, connect(t, b.redis).Mode())
	runSuite(t, b, storeSuite, redisSuite)
	t.Run("failover", func(t *testing.T) { clusterFailover(t, b, nodes) })
}

func clusterFailover(t *testing.T, b backend, primaries []node) {
	r := newRig(t, b)
	var writes []dim.Write
	var keys [][]string
	for id := range 30 {
		writes, keys = append(writes, user(strconv.Itoa(id), "Ann")), append(keys, []string{strconv.Itoa(id)})
	}
	impatient := r.newWriter(r.store, r.client, InvalidatorConfig{WaitReplicas: 1, RedisTimeout: 200 * time.Millisecond})
	var replicas []node
	for _, primary := range primaries {
		_, err := impatient.Apply(r.ctx, writes)
		assert.True(t, cdc.IsRetryable(err), "a primary has no replica yet: %v", err)

		replica := startNode(t, "REDIS_CLUSTER=1")
		for _, other := range primaries {
			replica.meet(other)
		}
		id := primary.run("CLUSTER", "MYID")
		replica.await(id, "CLUSTER", "NODES")
		replica.run("CLUSTER", "REPLICATE", id)
		replica.await("master_link_status:up", "INFO", "replication")
		replicas = append(replicas, replica)
	}
	r.writeTo(r.newWriter(r.store, r.client, InvalidatorConfig{WaitReplicas: 1}), writes...)
	for _, writer := range r.writers {
		require.NoError(t, writer.Close()) // Readers must not need one.
	}
	cache := r.newCache(Config{Lease: lapsing})
	names := func() string {
		rows, err := cache.GetMany(r.ctx, "dim_user", keys)
		require.NoError(t, err)
		return column(rows, "name")
	}
	eventually(t, "lookups hit", func() bool { return r.queries(func() { names() }) == 0 })
	var javaKeys []string
	for id := range writes {
		writes[id], javaKeys = user(keys[id][0], "Bo"), append(javaKeys, r.space+"dim_user:id:"+keys[id][0])
		r.set(javaKeys[id], "{}")
	}
	require.NoError(t, cache.redis.awaitReplicas(r.ctx, 1))
	r.writeTo(r.store, writes...) // Its deletes are lost.

	replicas[1].await("cluster_state:ok", "CLUSTER", "INFO")
	replicas[1].run("CLUSTER", "FAILOVER", "TAKEOVER")
	primaries[1].await("role:slave", "INFO", "replication")
	assert.NotContains(t, names(), "Ann")

	r.newWriter(r.store, r.client, InvalidatorConfig{})
	eventually(t, "an idle writer clears Java's entries", func() bool {
		entries, err := cache.redis.get(r.ctx, javaKeys)
		return err == nil && strings.Join(entries, "") == ""
	})
	names()
	retry := cdc.RetryPolicy{Limit: patient}
	require.NoError(t, retry.Do(r.ctx, nil, "truncate", func() error { return r.writer.Truncate(r.ctx, users.Name) }))
	for _, key := range keys {
		assert.Empty(t, r.held(r.key(key[0])), "the clearing reaches the new primary")
	}
}
