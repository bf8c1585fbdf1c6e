// Package merging lets a source leave out an update that a later one in the same batch
// replaces, for a reader that keeps only each key's last row. The message is still read
// to its end, so a bad one is caught, but no row is made of it.
package merging

import (
	"bytes"
	"context"
	"hash/maphash"

	"github.com/dimflow/dimflow/cdc"
)

// Policy says which updates a reader can do without. Such a reader must not keep a change's
// Record past the batch, as that then holds the memory of a whole fetch.
type Policy struct {
	// Source is the one that the reader calls. Any other is behind a wrapper, which
	// may need every change, or may drop the later update.
	Source cdc.Source

	// Key returns the columns that tell a layout's rows apart, or nil if the reader needs
	// all its changes. An update that leaves them as they are then replaces an earlier one
	// of the same layout and key. It is called from any goroutine.
	Key func(*cdc.Table) []int

	// Count is told of the updates that a batch has left out.
	Count func(table *cdc.Table, updates int)
}

type policyKey struct{}

// With returns a context that carries a policy to a source's Next.
func With(ctx context.Context, policy *Policy) context.Context {
	return context.WithValue(ctx, policyKey{}, policy)
}

// For returns the policy that ctx carries for a source, or nil.
func For(ctx context.Context, source cdc.Source) *Policy {
	if policy, _ := ctx.Value(policyKey{}).(*Policy); policy != nil && policy.Source == source {
		return policy
	}
	return nil
}

// Window remembers the updates of a run of messages, which are decoded from last to first.
type Window struct {
	// Updates counts those of the run that could be replaced, whether or not they were.
	Updates int

	policy   *Policy
	keys     map[*cdc.Table][]int
	last     *cdc.Table
	lastKey  []int
	seed     maphash.Seed
	later    map[uint64]update // by the key's hash
	text     []byte            // of those keys
	replaced *cdc.Table
}

type update struct {
	table    *cdc.Table
	from, to int // in text
}

// Open starts on a new run.
func (w *Window) Open(policy *Policy) {
	if w.keys == nil {
		w.keys, w.later, w.seed = map[*cdc.Table][]int{}, map[uint64]update{}, maphash.MakeSeed()
	}
	w.policy, w.last, w.Updates = policy, nil, 0
	clear(w.keys)
	w.Divide()
}

// Divide keeps the updates seen so far from replacing any before them.
func (w *Window) Divide() {
	clear(w.later)
	w.text = w.text[:0]
}

// Key returns [Policy.Key] of a layout.
func (w *Window) Key(table *cdc.Table) []int {
	if table == w.last {
		return w.lastKey
	}
	key, known := w.keys[table]
	if !known {
		key = w.policy.Key(table)
		w.keys[table] = key
	}
	w.last, w.lastKey = table, key
	return key
}

// IsReplaced reports whether a later update has this layout and key, and remembers this one if not.
func (w *Window) IsReplaced(table *cdc.Table, key []byte) bool {
	w.Updates++
	hash := maphash.Bytes(w.seed, key) + maphash.Comparable(w.seed, table)
	if u := w.later[hash]; u.table == table && bytes.Equal(w.text[u.from:u.to], key) {
		w.replaced = table
		return true
	}
	w.later[hash], w.text = update{table, len(w.text), len(w.text) + len(key)}, append(w.text, key...)
	return false
}

// TakeReplaced returns the layout of the update that was found replaced since the last call, or nil.
func (w *Window) TakeReplaced() (table *cdc.Table) {
	table, w.replaced = w.replaced, nil
	return table
}

// Slot is embedded by a decoder that can use a window. It adds no exported name to that.
type Slot struct{ window *Window }

func (s *Slot) slot() *Slot { return s }

// Give has a decoder use a window, or none. It reports whether the decoder has a [Slot].
func Give(decoder cdc.Decoder, w *Window) bool {
	holder, ok := decoder.(interface{ slot() *Slot })
	if ok {
		holder.slot().window = w
	}
	return ok
}

// WindowIn returns the window that a decoder was given, or nil.
func WindowIn(s *Slot) *Window { return s.window }
