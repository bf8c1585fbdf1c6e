package dimcache

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/dimflow/dimflow/cdc"
)

// maxKeysPerCommand keeps one command from holding Redis up for others.
const maxKeysPerCommand = 1000

// server is a Redis client with a deadline on each round trip, without which
// rueidis retries a read for ever.
type server struct {
	client  rueidis.Client
	timeout time.Duration
	cluster bool

	// attached says that client and cluster are set. After a Dial in an outage, they are not at first.
	attached atomic.Bool
}

func newServer(client rueidis.Client, timeout time.Duration) *server {
	s := &server{timeout: timeout}
	s.attach(client)
	return s
}

func (s *server) attach(client rueidis.Client) {
	s.client, s.cluster = client, client.Mode() == rueidis.ClientModeCluster
	s.attached.Store(true)
}

// usable must return nil before a command is built, unless Redis has answered before.
func (s *server) usable() error {
	if !s.attached.Load() {
		return cdc.Retryable(errRedisDown)
	}
	return nil
}

// isOutage tells a server that is down, or still loading its data, from a wrong address or password.
func isOutage(err error) bool {
	reply, _ := rueidis.IsRedisErr(err)
	_, unreachable := errors.AsType[net.Error](err)
	return unreachable || errors.Is(err, io.EOF) || reply != nil && reply.IsLoading()
}

// keysPerCommand is how many keys one command takes, of keys that come in groups
// that share a slot. In a cluster, a command's keys must be in one slot.
func (s *server) keysPerCommand(group int) int {
	if s.cluster {
		return group
	}
	return maxKeysPerCommand
}

func (s *server) do(ctx context.Context, commands ...rueidis.Completed) []rueidis.RedisResult {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	results := s.client.DoMulti(ctx, commands...)
	if len(results) > 0 && s.client.Mode() == rueidis.ClientModeStandalone && isReadOnly(results[len(results)-1].Error()) {
		// The address may lead to a new primary by now, but only for a new connection.
		// Without a slot, rueidis would always close the same one of its connections.
		s.client.DoMulti(ctx, s.client.B().Quit().Build().SetSlot("any"))
	}
	return results
}

func isReadOnly(err error) bool {
	return err != nil && !rueidis.IsRedisNil(err) && errors.Is(redisError(err), refusal("READONLY"))
}

func isNoScript(err error) bool {
	answer, ok := rueidis.IsRedisErr(err)
	return ok && answer.IsNoScript()
}

// exec runs commands whose replies do not matter.
func (s *server) exec(ctx context.Context, commands ...rueidis.Completed) error {
	for chunk := range slices.Chunk(commands, 10*maxKeysPerCommand) {
		if err := firstError(s.do(ctx, chunk...)); err != nil {
			return err
		}
	}
	return nil
}

func firstError(results []rueidis.RedisResult) error {
	for _, result := range results {
		if err := result.Error(); err != nil {
			return redisError(err)
		}
	}
	return nil
}

// refusal is an error that Redis answered with. It has only the code, because
// the rest of the message can quote keys, and so row values.
type refusal string

func (r refusal) Error() string {
	switch r {
	case "NOAUTH", "WRONGPASS":
		return "Redis answered " + string(r) + ": check the user and the password in its address"
	case "NOPERM":
		return "Redis answered NOPERM: the user's ACL must allow the cache's keys and commands"
	case "READONLY":
		return "Redis answered READONLY: it is a replica; if that lasts, make the address lead to the primary"
	case "MOVED", "CROSSSLOT":
		return "Redis answered " + string(r) + ": it is a cluster, so use a cluster client"
	default:
		return "Redis answered " + string(r)
	}
}

func (r refusal) Retryable() bool {
	return !slices.Contains([]refusal{"ERR", "NOAUTH", "WRONGPASS", "NOPERM", "CROSSSLOT"}, r)
}

func redisError(err error) error {
	if errors.Is(err, rueidis.ErrNoCache) {
		return errors.New("tracking keys needs Redis 6 or later, and its protocol 3; turn client-side caching off")
	}
	answer, ok := errors.AsType[*rueidis.RedisError](err)
	if !ok || strings.Contains(answer.Error(), "max number of clients") {
		return cdc.Retryable(fmt.Errorf("no answer from Redis: %w", err))
	}
	return refusalOf(answer.Error())
}

// scriptFailure finds the code that Redis before 7 puts inside a script's error.
var scriptFailure = regexp.MustCompile(`^Error running script .*: -([A-Z]+) `)

// refusalOf takes an error's text, from which rueidis has stripped the code ERR.
func refusalOf(text string) refusal {
	code, _, _ := strings.Cut(text, " ")
	switch inner := scriptFailure.FindStringSubmatch(text); {
	case inner != nil:
		return refusal(inner[1])
	case code == "ACL": // a script's command was denied
		return "NOPERM"
	case code != strings.ToUpper(code):
		return "ERR"
	default:
		return refusal(code)
	}
}

// script is Lua with its digest. Unlike rueidis.Lua, it runs many calls in one
// round trip, and needs only the nodes that hold their keys.
type script struct{ source, digest string }

func newScript(source string) script {
	sum := sha1.Sum([]byte(source))
	return script{source: source, digest: hex.EncodeToString(sum[:])}
}

type call struct{ keys, args []string }

func (s *server) scriptCalls(lua script, calls []call) []rueidis.Completed {
	commands := make([]rueidis.Completed, len(calls), len(calls)+1)
	for i, c := range calls {
		commands[i] = s.client.B().Evalsha().Sha1(lua.digest).Numkeys(int64(len(c.keys))).Key(c.keys...).Arg(c.args...).Build()
	}
	return commands
}

func (s *server) run(ctx context.Context, lua script, calls []call) []rueidis.RedisResult {
	return s.loadIfUnknown(ctx, lua, calls, s.do(ctx, s.scriptCalls(lua, calls)...))
}

// loadIfUnknown repeats, with the script's source, the calls whose results say that Redis lacks it.
func (s *server) loadIfUnknown(ctx context.Context, lua script, calls []call, results []rueidis.RedisResult) []rueidis.RedisResult {
	var unknown []int
	var again []rueidis.Completed
	for i, c := range calls {
		if isNoScript(results[i].Error()) {
			unknown = append(unknown, i)
			again = append(again, s.client.B().Eval().Script(lua.source).Numkeys(int64(len(c.keys))).Key(c.keys...).Arg(c.args...).Build())
		}
	}
	if len(again) > 0 {
		for i, result := range s.do(ctx, again...) {
			results[unknown[i]] = result
		}
	}
	return results
}
