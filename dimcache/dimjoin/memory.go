package dimjoin

import (
	"hash/maphash"
	"math/bits"
)

// rowOverhead is what a row costs besides its own bytes: its share of the slots, and the allocator's rounding.
const rowOverhead = 100

// memory holds the rows that are in use, in an open-addressed hash table. A lookup spends
// its time waiting for main memory. Here it waits twice, where a map of rows would
// four times, and warm lets a whole batch wait at once.
type memory struct {
	seed  maphash.Seed
	slots []row // a power of two, and never full
	count int
	bytes int

	warmth byte // keeps the compiler from dropping warm's reads
}

// row is a key and then its record, which is empty if the dimension has no such row.
// No key is the start of another. The zero row is a free slot.
type row struct {
	data    string
	hash    uint32
	changed bool
}

func newMemory() memory { return memory{seed: maphash.MakeSeed(), slots: make([]row, 8)} }

func (m *memory) hash(key []byte) uint32 { return uint32(maphash.Bytes(m.seed, key)) }

// slot returns a key's row, or the free slot for it. That is valid until the next set or keep.
func (m *memory) slot(key []byte, hash uint32) *row {
	for i, mask := hash, uint32(len(m.slots)-1); ; i++ {
		r := &m.slots[i&mask]
		if r.data == "" || r.hash == hash && len(r.data) >= len(key) && r.data[:len(key)] == string(key) {
			return r
		}
	}
}

// warm brings the likely rows of some hashes into the processor's cache.
func (m *memory) warm(hashes []uint32) {
	var sum byte
	for _, hash := range hashes {
		if data := m.slots[hash&uint32(len(m.slots)-1)].data; data != "" {
			sum += data[0]
		}
	}
	m.warmth = sum
}

// set stores a key's record, and reports whether the row had changed before.
func (m *memory) set(key, record []byte, changed bool) (hadChanged bool) {
	hash := m.hash(key)
	r := m.slot(key, hash)
	if r.data == "" {
		m.count, m.bytes = m.count+1, m.bytes+rowOverhead
	}
	hadChanged, m.bytes = r.changed, m.bytes+len(key)+len(record)-len(r.data)
	*r = row{string(key) + string(record), hash, changed}
	if m.count > len(m.slots)/4*3 {
		m.keep(func(row) bool { return true })
	}
	return hadChanged
}

// keep forgets the rows that are not wanted, and fits the table to the rest.
func (m *memory) keep(wanted func(row) bool) {
	kept := m.slots[:0]
	for _, r := range m.slots {
		if r.data != "" && wanted(r) {
			kept = append(kept, r)
		}
	}
	m.slots, m.count, m.bytes = make([]row, max(8, 1<<bits.Len(uint(len(kept)*3/2)))), len(kept), 0
	for _, r := range kept {
		i, mask := r.hash, uint32(len(m.slots)-1)
		for m.slots[i&mask].data != "" {
			i++
		}
		m.slots[i&mask], m.bytes = r, m.bytes+len(r.data)+rowOverhead
	}
}
