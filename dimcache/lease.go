package dimcache

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"
)

// A side key holds a lease, or an "absent" mark. The mark names its lookup,
// since two lookups can share a key.
const (
	leasePrefix  = "lease "
	absentPrefix = "absent "
	entryPrefix  = "entry " // only in claimScript's reply
)

// maxEntryBytes is the most that is cached under one key.
const maxEntryBytes = 8 << 20

// claimScript answers with a stamped entry other than the one already refused,
// with the lookup's own mark, or with the lease that holds: another's, or ours.
var claimScript = newScript(`
local lease, lifetime, stamp, refused, mark = unpack(ARGV)
local held = redis.call('MGET', KEYS[1], KEYS[2])
local entry, side = held[1], held[2]
if entry and entry ~= refused and string.sub(entry, -#stamp) == stamp then
	return 'entry ' .. entry
end
if side and (side == mark or string.sub(side, 1, 6) == 'lease ') and redis.call('PTTL', KEYS[2]) >= 0 then
	return side
end
redis.call('SET', KEYS[2], lease, 'PX', lifetime)
return lease`)

// fillScript ends a lease that still holds: with an entry, a mark, or nothing.
var fillScript = newScript(`
local lease, entry, mark, lifetime = unpack(ARGV)
if redis.call('MGET', KEYS[2])[1] ~= lease then return 0 end
redis.call('DEL', KEYS[2])
if entry ~= '' then
	redis.call('SET', KEYS[1], entry, 'PX', lifetime)
elseif mark ~= '' then
	redis.call('DEL', KEYS[1])
	redis.call('SET', KEYS[2], mark, 'PX', lifetime)
end
return 1`)

// claim returns claimScript's reply for each miss, or "" where Redis failed.
func (r *resolver) claim(lease string, misses []*miss) []string {
	replies := make([]string, len(misses))
	if r.redisDown.Load() {
		return replies
	}
	calls := make([]call, len(misses))
	for i, m := range misses {
		mark := r.absentMark(m)
		if r.ignoreAbsent {
			mark = absentPrefix
		}
		calls[i] = call{keys: []string{m.key, sideKey(m.key)}, args: []string{lease, millis(r.config.Lease), r.stamp.text, m.refused, mark}}
	}
	commands := r.stamp.life.appendChecks(r.redis, r.redis.scriptCalls(claimScript, calls), func(i int) string { return misses[i].key })
	results := r.redis.do(r.tasks.ctx, commands...)
	// In another life, an entry or a mark with our stamp may have come back from an old copy.
	sameLife := checkResult(results[len(calls):]) == nil
	results = r.redis.loadIfUnknown(r.tasks.ctx, claimScript, calls, results[:len(calls)])
	if err := firstError(results); err != nil {
		r.redisFailed(err)
	}
	for i, result := range results {
		if reply, err := result.ToString(); err == nil && (sameLife || reply == lease) {
			replies[i] = reply
		}
	}
	return replies
}

// fill caches the misses' entries, or only gives the lease up if the load failed.
func (r *resolver) fill(lease string, misses []*miss, loaded bool) {
	calls := make([]call, len(misses))
	for i, m := range misses {
		var entry, mark string
		lifetime := r.config.Lifetime - rand.N(r.config.Lifetime/10)
		switch {
		case !loaded || len(m.entry) > maxEntryBytes:
		case m.entry == "":
			mark, lifetime = r.absentMark(m), r.config.AbsentLifetime
		default:
			entry = m.entry
		}
		calls[i] = call{keys: []string{m.key, sideKey(m.key)}, args: []string{lease, entry, mark, millis(lifetime)}}
	}
	// A lease left behind by Close would hold other processes up.
	if err := firstError(r.redis.run(context.WithoutCancel(r.tasks.ctx), fillScript, calls)); err != nil {
		r.redisFailed(err)
	}
}

func (r *resolver) absentMark(m *miss) string {
	return absentPrefix + r.stamp.text + tupleText(m.values)
}

func millis(d time.Duration) string { return strconv.FormatInt(max(1, d.Milliseconds()), 10) }
