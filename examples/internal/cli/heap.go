package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// heapRoom is how large the heap may grow between collections, as long as less than that is live.
const heapRoom = 46 << 20

// boundHeap trades time for memory, unless GOGC is set. By default Go lets the heap
// double, so this collects sooner once over half of heapRoom is live, and never later.
func boundHeap() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), func(struct{}) { boundHeap() }, struct{}{})
}

func gcPercent(live uint64) int { return min(max(int(100*heapRoom/max(live, 1<<20))-100, 20), 100) }
