package dimcache

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/dimflow/dimflow/cdc"
)

const (
	localShards = 64

	// localOverhead is what a row costs besides its own bytes: a slot in a map
	// that may be half empty, and the allocator's rounding.
	localOverhead = 112
)

// localTier keeps parsed rows in this process until Redis's client tracking
// reports their keys. rueidis's own store holds replies, and finding and parsing
// one costs several times as much.
//
// Rows are held by their key's hash, so a reader checks what it gets.
type localTier struct {
	seed       maphash.Seed
	born       time.Time
	shardBytes int
	shards     [localShards]localShard
}

type localShard struct {
	mu    sync.Mutex
	rows  map[uint64]localRow
	bytes int
	hits  int64

	// version counts invalidations. A row is kept only if none came between the
	// start of its read and its arrival.
	version uint64

	_ [24]byte // fills the processor's cache line
}

type localRow struct {
	cdc.Row
	readAt time.Duration // from the tier's birth to the start of its read
}

// readTicket is the right to keep the row that a read is about to bring.
type readTicket struct {
	hash, version uint64
	at            time.Duration
}

func newLocalTier(bytes int) *localTier {
	return &localTier{seed: maphash.MakeSeed(), born: time.Now(), shardBytes: bytes / localShards}
}

// get returns the row with a key if it was read since a time, or else the zero Row and a ticket.
func (l *localTier) get(t *tableState, key []string, since time.Duration) (cdc.Row, readTicket) {
	var buffer [128]byte
	hash := maphash.Bytes(l.seed, t.forms[0].appendKey(buffer[:0], key))
	layout, s := t.shape.Load().layout, &l.shards[hash%localShards]
	s.mu.Lock()
	defer s.mu.Unlock()
	row := s.rows[hash]
	matches := row.Table() == layout && row.readAt >= since
	for i := 0; matches && i < len(key); i++ {
		matches = row.Value(layout.Key[i]).String() == key[i]
	}
	if !matches {
		return cdc.Row{}, readTicket{hash, s.version, time.Since(l.born)}
	}
	s.hits++
	return row.Row, readTicket{}
}

// keep makes room by dropping rows at random, which costs a hit nothing.
func (l *localTier) keep(t readTicket, row cdc.Row) {
	size, s := row.Size()+localOverhead, &l.shards[t.hash%localShards]
	if size > l.shardBytes {
		return
	}
	row = row.Clone()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.version != t.version {
		return
	}
	s.remove(t.hash)
	for hash := range s.rows {
		if s.bytes+size <= l.shardBytes {
			break
		}
		s.remove(hash)
	}
	if s.rows == nil {
		s.rows = map[uint64]localRow{}
	}
	s.rows[t.hash] = localRow{row, t.at}
	s.bytes += size
}

func (s *localShard) remove(hash uint64) {
	if row, ok := s.rows[hash]; ok {
		delete(s.rows, hash)
		s.bytes -= row.Size() + localOverhead
	}
}

// onInvalidations is rueidis's hook. Nil means all keys, as after a lost connection.
func (l *localTier) onInvalidations(keys []rueidis.RedisMessage) {
	if keys == nil {
		l.dropAll()
	}
	for i := range keys {
		key, _ := keys[i].ToString()
		l.drop(key)
	}
}

func (l *localTier) drop(key string) {
	hash := maphash.String(l.seed, key)
	s := &l.shards[hash%localShards]
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version++
	s.remove(hash)
}

func (l *localTier) dropAll() {
	l.eachShard(func(s *localShard) { s.version, s.rows, s.bytes = s.version+1, nil, 0 })
}

func (l *localTier) eachShard(f func(*localShard)) {
	for i := range l.shards {
		s := &l.shards[i]
		s.mu.Lock()
		f(s)
		s.mu.Unlock()
	}
}
