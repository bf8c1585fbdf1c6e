package jsonrow

// entryOverhead is about what a map spends on an entry.
const entryOverhead = 64

// Cache is a map that starts afresh when it outgrows its budget. The zero
// value is ready to use.
type Cache[K comparable, V any] struct {
	// Entries is for reading. Indexing it with string(bytes) does not allocate.
	Entries map[K]V

	size int
}

// Put adds an entry that holds about size bytes, unless that alone is over the budget.
func (c *Cache[K, V]) Put(key K, value V, size, budget int) {
	if size += entryOverhead; size > budget {
		return
	}
	if c.Entries == nil || c.size+size > budget {
		c.Entries, c.size = map[K]V{}, 0
	}
	c.Entries[key] = value
	c.size += size
}
