package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// heapRoom is how large the heap may grow between collections, while little of it is live.
const heapRoom = 44 << 20

// steerHeap sets the collector's pace anew after each collection, unless GOGC
// is set. A stream keeps a few MiB alive and allocates that every few
// milliseconds, so by default it would be collecting most of the time.
func steerHeap() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), func(struct{}) { steerHeap() }, struct{}{})
}

func gcPercent(live uint64) int { return min(max(int(100*heapRoom/max(live, 1<<20))-100, 20), 400) }
