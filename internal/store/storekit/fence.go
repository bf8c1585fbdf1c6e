package storekit

import (
	"runtime"
	"sync"
	"weak"

	"github.com/dimflow/dimflow/cdc/dim"
)

// PerFence keeps a value for each fence, for as long as a caller has the fence.
// It is safe for concurrent use.
type PerFence[T any] struct{ values sync.Map }

// Of returns the fence's value, which starts as the zero value.
func (p *PerFence[T]) Of(fence *dim.Fence) *T {
	key := weak.Make(fence)
	value, known := p.values.LoadOrStore(key, new(T))
	if !known {
		runtime.AddCleanup(fence, p.values.Delete, any(key))
	}
	return value.(*T)
}
