package dimjoin

// LimitMemory makes the state keep only so many bytes of rows in memory.
func (a *AsOf) LimitMemory(bytes int) { a.state.limit = bytes }

// Memory returns the bytes of rows, and the number of facts, that are in memory.
func (a *AsOf) Memory() (bytes, facts int) { return a.state.rows.bytes, len(a.held.last) }
