package dimcache

import (
	"context"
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
	if err := s.usable(); err != nil {
		return err
	}
	var commands []rueidis.Completed
	for chunk := range slices.Chunk(keys.pairs, s.keysPerCommand(2)) {
		commands = append(commands, s.client.B().Del().Key(chunk...).Build())
	}
	for chunk := range slices.Chunk(keys.plain, s.keysPerCommand(1)) {
		commands = append(commands, s.client.B().Del().Key(chunk...).Build())
	}
	return s.exec(ctx, commands...)
}

// clearTables deletes all that is cached of the tables with the given prefixes.
// Side keys go first: a load that began earlier has then either lost its lease,
// or filled a key that the second pass finds. Index entries go with their publication.
func (s *server) clearTables(ctx context.Context, prefixes ...string) error {
	if len(prefixes) == 0 {
		return nil
	}
	publications := make([]string, len(prefixes))
	for i, prefix := range prefixes {
		publications[i] = publicationPrefix + prefix
	}
	if err := s.deleteKeys(ctx, publications...); err != nil {
		return err
	}
	err := s.scan(ctx, sidePrefix+"*"+globOf(prefixes), func(keys []string) error {
		return s.deleteKeys(ctx, slices.DeleteFunc(keys, func(side string) bool { return !startsWithAny(dataKey(side), prefixes) })...)
	})
	if err != nil {
		return err
	}
	return s.scanTables(ctx, prefixes, func(keys []string) error { return s.deleteKeys(ctx, keys...) })
}

// scanTables visits the data keys of the tables with the given prefixes, in one pass.
func (s *server) scanTables(ctx context.Context, prefixes []string, visit func(keys []string) error) error {
	return s.scan(ctx, globOf(prefixes), func(keys []string) error {
		return visit(slices.DeleteFunc(keys, func(key string) bool { return !startsWithAny(key, prefixes) }))
	})
}

func startsWithAny(key string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// globOf returns a pattern for what the prefixes have in common.
func globOf(prefixes []string) string {
	common := prefixes[0]
	for _, prefix := range prefixes {
		for !strings.HasPrefix(prefix, common) {
			common = common[:len(common)-1]
		}
	}
	return quoteGlob(common) + "*"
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

// awaitReplicas returns once n replicas of each primary have all that it had
// at the call. WAIT covers only its own connection's writes, and a DEL that
// finds nothing is none, so each WAIT follows a write made for the purpose.
func (s *server) awaitReplicas(ctx context.Context, n int) error {
	if n == 0 {
		return nil
	}
	shards, err := s.shards(ctx)
	if err != nil {
		return err
	}
	for _, tag := range shards.tags {
		results := s.do(ctx,
			s.client.B().Set().Key(waitKeyPrefix+"{"+tag+"}").Value(strconv.Itoa(n)).Px(time.Minute).Build(),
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
