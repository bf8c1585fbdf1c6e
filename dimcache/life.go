package dimcache

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/dimflow/dimflow/cdc"
)

// A life is a stretch of time in which Redis has undone no delete. A restart or
// a failover of any primary ends it, as either can bring back an older copy of
// the data. It is named by the primaries' replication IDs, which Redis draws
// anew at both.
//
// Asking for the ID costs several times as much as a read. So a life has a script
// of its own, which a reader calls behind each read: Redis neither saves nor
// replicates scripts, so a server in another life answers NOSCRIPT. A server
// that was demoted and promoted again does keep its scripts, so now and then the
// script also compares the ID.
type life struct {
	id     string
	check  script
	shards shards

	comparedAt []atomic.Int64 // for each shard, as time since born
	born       time.Time
}

const (
	// compareInterval is far less than two failovers take.
	compareInterval = 100 * time.Millisecond

	// lifeInterval is how often readers and writers ask for the life unprompted.
	lifeInterval = time.Second
)

// readID is Lua that sets id, to empty text if Redis does not tell it.
const readID = `
local info = redis.pcall('INFO', 'replication')
if type(info) ~= 'string' then info = '' end
if string.find(info, 'role:slave', 1, true) then return redis.error_reply('READONLY this is a replica') end
local id = string.match(info, 'master_replid:(%x+)') or ''
`

var idScript = newScript(readID + "return id")

func newLife(id string, shards shards) *life {
	source := "if not ARGV[1] then return 1 end" + readID + "return string.find('" + id + "', id, 1, true) and 1 or 0"
	return &life{id: id, check: newScript(source), shards: shards, comparedAt: make([]atomic.Int64, len(shards.tags)), born: time.Now()}
}

// appendChecks adds a check for each primary that the commands go to. keyOf
// gives a key of the i-th command, which the check follows if its slot moves.
func (l *life) appendChecks(s *server, commands []rueidis.Completed, keyOf func(i int) string) []rueidis.Completed {
	checked, now := make([]bool, len(l.comparedAt)), int64(time.Since(l.born))
	for i := range len(commands) {
		shard := l.shards.of(commands[i].Slot())
		if checked[shard] {
			continue
		}
		checked[shard] = true
		check := s.client.B().Evalsha().Sha1(l.check.digest).Numkeys(1).Key(keyOf(i))
		if now-l.comparedAt[shard].Load() < int64(compareInterval) {
			commands = append(commands, check.Build().ToRetryable())
		} else {
			l.comparedAt[shard].Store(now)
			commands = append(commands, check.Arg("compare").Build().ToRetryable())
		}
	}
	return commands
}

var errOtherLife = cdc.Retryable(errors.New("there was a restart or a failover of Redis"))

// checkResult returns errOtherLife if the checks say that their life has ended.
func checkResult(checks []rueidis.RedisResult) error {
	for _, check := range checks {
		same, err := check.AsInt64()
		if err != nil && !isNoScript(err) {
			return redisError(err)
		}
		if same != 1 {
			return errOtherLife
		}
	}
	return nil
}

// lifeWatch knows the life that Redis was last seen in.
type lifeWatch struct {
	redis  *server
	logger *slog.Logger
	ended  func() // called once known has another ID

	asking chan struct{} // a lock, so that an older answer never replaces a newer
	known  atomic.Pointer[life]
}

func newLifeWatch(redis *server, logger *slog.Logger, ended func()) *lifeWatch {
	return &lifeWatch{redis: redis, logger: logger, ended: ended, asking: make(chan struct{}, 1)}
}

// refresh asks Redis for its life, and loads that life's script.
func (w *lifeWatch) refresh(ctx context.Context) (*life, error) {
	if err := w.redis.usable(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, w.redis.timeout)
	defer cancel()
	select {
	case w.asking <- struct{}{}:
		defer func() { <-w.asking }()
	case <-ctx.Done():
		return nil, redisError(ctx.Err())
	}
	last := w.known.Load()
	now, err := w.ask(ctx, last)
	if err != nil {
		return nil, err
	}
	if w.known.Store(now); last != nil && last.id != now.id {
		w.logger.Info("Redis has restarted or failed over; what it held before is void")
		w.ended()
	}
	return now, nil
}

func (w *lifeWatch) ask(ctx context.Context, last *life) (*life, error) {
	shards, err := w.redis.shards(ctx)
	if err != nil {
		return nil, err
	}
	calls, ids := make([]call, len(shards.tags)), make([]string, len(shards.tags))
	for i, tag := range shards.tags {
		calls[i] = call{keys: []string{sideKey(tag)}, args: []string{"compare"}}
	}
	for i, result := range w.redis.run(ctx, idScript, calls) {
		if ids[i], err = result.ToString(); err != nil {
			return nil, redisError(err)
		}
	}
	slices.Sort(ids)
	id := strings.Join(ids, " ")
	if ids[0] == "" {
		// Without the ID, all that we can trust is what came since we loaded a script.
		if last == nil {
			w.logger.Warn("Redis does not tell its replication ID, so this process shares no cache entries with others: allow it the command INFO")
		} else if err := checkResult(w.redis.do(ctx, w.redis.scriptCalls(last.check, calls)...)); err == nil {
			return newLife(last.id, shards), nil
		} else if !errors.Is(err, errOtherLife) {
			return nil, err
		}
		id = rand.Text() + id
	}
	now := newLife(id, shards)
	return now, checkResult(w.redis.run(ctx, now.check, calls))
}
