// Package parallel spreads a stream's work over the cores and keeps its order. The
// stream's own goroutine starts tasks, and later waits for each in turn.
package parallel

import (
	"reflect"
	"runtime"
	"sync"
)

// maxWorkers bounds the memory of the workers' caches. One goroutine takes all the
// results, and more workers than this would only wait for it.
const maxWorkers = 8

// Workers returns how many tasks a pool runs at once.
func Workers() int { return min(runtime.GOMAXPROCS(0), maxWorkers) }

// Task is some work that needs a worker W, such as a decoder, to itself. It may be
// started again once it has been waited for or cancelled.
type Task[W any] struct {
	Run func(W)

	pending bool
}

// Pool runs tasks in the order of their starts. It has goroutines only while it has
// tasks, and the one that waits works too, so one core or a short task costs no handover.
// The caller bounds the memory, by how many tasks it starts.
type Pool[W any] struct {
	newWorker func() W

	mu      sync.Mutex
	changed sync.Cond
	queue   []*Task[W]
	spare   []W
	helpers int // goroutines
	running int // tasks
}

// NewPool returns a pool. It calls newWorker as it needs more, and never twice at once.
func NewPool[W any](newWorker func() W) *Pool[W] {
	p := &Pool[W]{newWorker: newWorker}
	p.changed.L = &p.mu
	return p
}

// Start queues a task.
func (p *Pool[W]) Start(t *Task[W]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t.pending, p.queue = true, append(p.queue, t)
	if p.helpers < Workers()-1 {
		p.helpers++
		go p.help()
	}
}

// Wait returns once a task has run, or at once if it was not started.
func (p *Pool[W]) Wait(t *Task[W]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for t.pending {
		if !p.runNext() {
			p.changed.Wait()
		}
	}
}

// Cancel drops the tasks that have not begun, and returns once nothing runs.
func (p *Pool[W]) Cancel() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.queue {
		t.pending = false
	}
	for p.queue = nil; p.helpers+p.running > 0; {
		p.changed.Wait()
	}
}

func (p *Pool[W]) help() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.runNext() {
		continue
	}
	p.helpers--
	p.changed.Broadcast()
}

// runNext runs the oldest task, if there is one. It needs the lock, and lets go of it meanwhile.
func (p *Pool[W]) runNext() bool {
	if len(p.queue) == 0 {
		return false
	}
	if len(p.spare) == 0 {
		p.spare = append(p.spare, p.newWorker())
	}
	t, worker := p.queue[0], p.spare[len(p.spare)-1]
	p.queue[0] = nil
	p.queue, p.spare = p.queue[1:], p.spare[:len(p.spare)-1]
	p.running++
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		p.running--
		t.pending, p.spare = false, append(p.spare, worker)
		p.changed.Broadcast()
	}()
	t.Run(worker)
	return true
}

// PoolOfClones returns a pool whose workers come from a method "Clone() W" of original,
// or nil if it gives none. A clone of another type does not count: a wrapper may have the
// method only because it embeds what it wraps, and the clone would skip the wrapper's work.
func PoolOfClones[W any](original W) *Pool[W] {
	cloner, ok := any(original).(interface{ Clone() W })
	if !ok {
		return nil
	}
	// The clones come from one that is never used, as the original is busy on its own goroutine.
	model := any(cloner.Clone())
	if reflect.TypeOf(model) != reflect.TypeOf(original) {
		return nil
	}
	return NewPool(model.(interface{ Clone() W }).Clone)
}
