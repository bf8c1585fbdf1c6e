package dimcache

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/internal/util/pause"
)

// miss is an entry that the first read of Redis did not give.
type miss struct {
	key     string
	values  []string
	refused string // an entry with our stamp that cannot be used
	entry   string // the answer; empty if there is no such row
}

// resolver takes misses of one kind, rows or index lists, through the lease protocol.
type resolver struct {
	*core
	stamp        *stamp
	usable       func(entry string, values []string) bool
	loadEntries  func(ctx context.Context, values [][]string) ([]string, error)
	ignoreAbsent bool // ask the store in spite of an "absent" mark
}

// sharedLoad is a load under one lease. Only a lookup to which Redis has just shown
// that lease may share it: any other may have begun after an invalidation.
type sharedLoad struct {
	done    chan struct{}
	entries map[string]string // by the lookup's mark
	err     error
}

// newMiss notes what the first read found, so that the claim does not return it again.
func (r *resolver) newMiss(key string, values []string, found string) *miss {
	m := &miss{key: key, values: values}
	if strings.HasSuffix(found, r.stamp.text) {
		r.garbled.Add(1)
		m.refused = found
	}
	return m
}

// resolve sets each miss's entry. The work outlives a caller that gives up, as
// others may be waiting for its leases.
func (r *resolver) resolve(ctx context.Context, misses []*miss) error {
	done := make(chan error, 1)
	if !r.tasks.start(func() { done <- r.run(ctx, misses) }) {
		return errClosed
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *resolver) run(caller context.Context, misses []*miss) error {
	waiting, cancel := context.WithTimeout(r.tasks.ctx, r.config.Lease/2)
	defer cancel()
	for delay := time.Millisecond; caller.Err() == nil; delay = min(2*delay, 50*time.Millisecond) {
		held, err := r.claimAndLoad(misses)
		if err != nil {
			return err
		}
		if misses, err = r.share(waiting, held); err != nil || len(misses) == 0 {
			return err
		}
		if pause.For(waiting, delay) != nil {
			return r.loadInto(caller, misses)
		}
	}
	return caller.Err()
}

// claimAndLoad settles the misses that it can, and returns the others by the
// lease that they wait for.
func (r *resolver) claimAndLoad(misses []*miss) (held map[string][]*miss, err error) {
	lease := leasePrefix + rand.Text()
	f := &sharedLoad{done: make(chan struct{})}
	r.sharedLoads.Store(lease, f)
	defer r.sharedLoads.Delete(lease)
	defer close(f.done)

	held = map[string][]*miss{}
	var granted, unguarded []*miss
	for i, reply := range r.claim(lease, misses) {
		m := misses[i]
		switch entry, isEntry := strings.CutPrefix(reply, entryPrefix); {
		case reply == lease:
			granted = append(granted, m)
		case strings.HasPrefix(reply, leasePrefix):
			held[reply] = append(held[reply], m)
		case reply == r.absentMark(m):
			r.hits.Add(1)
		case !isEntry:
			unguarded = append(unguarded, m)
		case r.usable(entry, m.values):
			r.hits.Add(1)
			m.entry = entry
		default:
			m.refused = entry
			held[""] = append(held[""], m)
		}
	}
	f.err = r.loadInto(r.tasks.ctx, slices.Concat(granted, unguarded))
	if len(granted) > 0 {
		r.fill(lease, granted, f.err == nil)
		f.entries = make(map[string]string, len(granted))
		for _, m := range granted {
			f.entries[r.absentMark(m)] = m.entry
		}
	}
	return held, f.err
}

// share waits for the leases that are this process's own, and returns the
// misses that are still open.
func (r *resolver) share(waiting context.Context, held map[string][]*miss) (open []*miss, err error) {
	for lease, misses := range held {
		f := r.await(waiting, lease)
		for _, m := range misses {
			entry, shared := f.entries[r.absentMark(m)]
			switch {
			case !shared:
				open = append(open, m)
			case f.err != nil:
				return nil, f.err
			default:
				r.misses.Add(1)
				m.entry = entry
			}
		}
	}
	return open, nil
}

// await returns the lease's finished sharedLoad, or an empty one.
func (r *resolver) await(waiting context.Context, lease string) *sharedLoad {
	if found, ok := r.sharedLoads.Load(lease); ok {
		f := found.(*sharedLoad)
		select {
		case <-f.done:
			return f
		case <-waiting.Done():
		}
	}
	return new(sharedLoad)
}

func (r *resolver) loadInto(ctx context.Context, misses []*miss) error {
	if len(misses) == 0 {
		return nil
	}
	r.misses.Add(int64(len(misses)))
	values := make([][]string, len(misses))
	for i, m := range misses {
		values[i] = m.values
	}
	entries, err := r.loadEntries(ctx, values)
	for i, entry := range entries {
		misses[i].entry = entry
	}
	return err
}
