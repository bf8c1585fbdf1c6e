package dimcache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/dimflow/dimflow/cdc"
)

// staleKeys are keys to delete.
type staleKeys struct {
	pairs []string // a side key and then its data key, which go in one step
	plain []string
}

func (k *staleKeys) addPair(key string) { k.pairs = append(k.pairs, sideKey(key), key) }

// addRow adds a row's key in each form. Only the first has a side key.
func (k *staleKeys) addRow(forms []keyForm, values []string) {
	k.addPair(forms[0].key(values))
	for _, form := range forms[1:] {
		k.plain = append(k.plain, form.key(values))
	}
}

func (s *server) deleteKeys(ctx context.Context, keys ...string) error {
	return s.delete(ctx, staleKeys{plain: keys})
}

func (s *server) delete(ctx context.Context, keys staleKeys) error {
	var commands []rueidis.Completed
	for chunk := range slices.Chunk(keys.pairs, s.keysPerCommand(2)) {
		commands = append(commands, s.client.B().Del().Key(chunk...).Build())
	}
	for chunk := range slices.Chunk(keys.plain, s.keysPerCommand(1)) {
		commands = append(commands, s.client.B().Del().Key(chunk...).Build())
	}
	return s.exec(ctx, commands...)
}

// clearTable deletes all that is cached of a table. Side keys go first: a load that
// began earlier has then either lost its lease, or filled a key that the second
// pass finds. Index entries go with their publication.
func (s *server) clearTable(ctx context.Context, prefix string) error {
	if err := s.deleteKeys(ctx, publicationPrefix+prefix); err != nil {
		return err
	}
	err := s.scan(ctx, sidePrefix+"*"+quoteGlob(prefix)+"*", func(keys []string) error {
		keys = slices.DeleteFunc(keys, func(side string) bool { return !strings.HasPrefix(dataKey(side), prefix) })
		return s.deleteKeys(ctx, keys...)
	})
	if err != nil {
		return err
	}
	return s.scan(ctx, quoteGlob(prefix)+"*", func(keys []string) error { return s.deleteKeys(ctx, keys...) })
}

var quoteGlob = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`).Replace

// scan visits the keys that match a pattern, a page at a time, on every primary.
func (s *server) scan(ctx context.Context, pattern string, visit func(keys []string) error) error {
	nodes, err := s.primaries(ctx)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			page, err := node.do(ctx, node.client.B().Scan().Cursor(cursor).Match(pattern).Count(2*maxKeysPerCommand).Build())[0].AsScanEntry()
			if err != nil {
				return redisError(err)
			}
			if len(page.Elements) > 0 {
				if err := visit(page.Elements); err != nil {
					return err
				}
			}
			cursor = page.Cursor
		}
	}
	return nil
}

func (s *server) primaries(ctx context.Context) ([]*server, error) {
	if !s.cluster {
		return []*server{s}, nil
	}
	// Only a command with a key makes rueidis learn of a failover.
	shards, err := s.shardKeys(ctx)
	if err != nil {
		return nil, err
	}
	for _, key := range shards {
		if err := s.exec(ctx, s.client.B().Exists().Key(key).Build()); err != nil {
			return nil, err
		}
	}
	var nodes []*server
	for _, client := range s.client.Nodes() {
		node := newServer(client, s.timeout)
		hello, err := node.do(ctx, client.B().Hello().Build())[0].AsMap()
		// A dead replica must not stop us; the count below decides.
		if err != nil && errors.Is(redisError(err), refusal("ERR")) {
			return nil, errors.New("a node refused HELLO: a cluster must be Redis 6.2 or later")
		}
		if role := hello["role"]; role.IsString() {
			if name, _ := role.ToString(); name == "master" {
				nodes = append(nodes, node)
			}
		}
	}
	if len(nodes) < len(shards) {
		return nil, cdc.Retryable(fmt.Errorf("only %d of Redis's %d primaries answered", len(nodes), len(shards)))
	}
	return nodes, nil
}

// shardKeys returns, for each primary, a key of ours that it holds.
func (s *server) shardKeys(ctx context.Context) ([]string, error) {
	if !s.cluster {
		return []string{waitKeyPrefix}, nil
	}
	ranges, err := s.do(ctx, s.client.B().ClusterSlots().Build())[0].ToArray()
	if err != nil {
		return nil, redisError(err)
	}
	var keys []string
	seen := map[string]bool{}
	for _, r := range ranges {
		fields, _ := r.ToArray() // the first slot, the last, the primary, its replicas
		if len(fields) < 3 {
			continue
		}
		if primary := fields[2].String(); !seen[primary] {
			seen[primary] = true
			slot, _ := fields[0].AsInt64()
			keys = append(keys, waitKeyPrefix+"{"+slotTag(uint16(slot%clusterSlots))+"}")
		}
	}
	return keys, nil
}

// awaitReplicas returns once n replicas of each primary have all that it had
// at the call. WAIT covers only its own connection's writes, and a DEL that
// finds nothing is none, so each WAIT follows a write made for the purpose.
func (s *server) awaitReplicas(ctx context.Context, n int) error {
	if n == 0 {
		return nil
	}
	keys, err := s.shardKeys(ctx)
	if err != nil {
		return err
	}
	for _, key := range keys {
		results := s.do(ctx,
			s.client.B().Set().Key(key).Value(strconv.Itoa(n)).Px(time.Minute).Build(),
			s.client.B().Wait().Numreplicas(int64(n)).Timeout(max(1, s.timeout.Milliseconds()/2)).Build())
		if err := firstError(results); err != nil {
			return err
		}
		if got, _ := results[1].AsInt64(); got < int64(n) {
			return cdc.Retryable(fmt.Errorf("only %d of %d Redis replicas confirmed in time", got, n))
		}
	}
	return nil
}
