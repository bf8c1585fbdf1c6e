package hbase

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/codec/protomsg"
)

// A request ends at whichever of these it reaches first.
const (
	requestRows  = 1000
	requestBytes = 1 << 20
)

// batch does one action for each of many rows of a table, with Multi requests to their servers.
type batch struct {
	client *Client
	table  string
	rows   []string

	// encode adds row i's action to a request, and decode takes its result's cells.
	encode func(r *request, i int)
	decode func(i int, cells []Cell)

	mu       sync.Mutex
	failed   []int // in this attempt
	err      error // why: one that is not retryable, if there is any
	refusals []dim.Refusal
}

// target is a row of a batch, by its index, and the region that has it.
type target struct {
	index  int
	region *Region
}

func (b *batch) run(ctx context.Context) error {
	pending := make([]int, len(b.rows))
	for i := range pending {
		pending[i] = i
	}
	if len(pending) == 0 {
		return nil
	}
	return retry(ctx, func() (progress bool, err error) {
		err = b.client.withRegions(ctx, b.table, func(list *regionList) error {
			b.failed, b.err = nil, nil
			b.attempt(ctx, list, pending)
			progress, pending = len(b.failed) < len(pending), b.failed
			return b.err
		})
		return progress, err
	})
}

func (b *batch) attempt(ctx context.Context, list *regionList, pending []int) {
	// In key order a region's rows are together, and a server finds or inserts each near the last.
	slices.SortFunc(pending, func(i, j int) int { return strings.Compare(b.rows[i], b.rows[j]) })
	byServer := map[string][]target{}
	for _, i := range pending {
		if region, err := list.of(b.rows[i]); err != nil {
			b.fail(err, target{index: i})
		} else {
			byServer[region.Server] = append(byServer[region.Server], target{i, region})
		}
	}
	var senders sync.WaitGroup
	for _, targets := range byServer {
		if len(byServer) == 1 && len(targets) <= requestRows {
			_ = b.send(ctx, targets, nil) // It has recorded any failure.
			return
		}
		chunks := make(chan []target, len(targets)/requestRows+1)
		for chunk := range slices.Chunk(targets, requestRows) {
			chunks <- chunk
		}
		close(chunks)
		for range min(b.client.config.Writers, len(chunks)) {
			senders.Go(func() {
				var down error
				for chunk := range chunks {
					down = b.send(ctx, chunk, down)
				}
			})
		}
	}
	senders.Wait()
}

// send sends rows to their one server. Once a whole request has failed, it fails
// the rest with that error, so that a silent server costs one timeout.
func (b *batch) send(ctx context.Context, targets []target, down error) error {
	r := requests.Get().(*request)
	defer r.release()
	for len(targets) > 0 && down == nil {
		r.reset()
		n := 0
		for ; n < len(targets) && r.size() < requestBytes; n++ {
			r.enter(targets[n].region)
			b.encode(r, targets[n].index)
		}
		reply, err := b.client.pool.call(ctx, targets[0].region.endpoint(), "Multi", r.payload())
		outcomes := slices.Repeat([]error{errProtocol}, n)
		if err == nil {
			err = b.read(reply, targets[:n], outcomes)
		}
		if err != nil {
			outcomes = slices.Repeat([]error{err}, n)
		}
		if !isOfRow(err) {
			down = err
		}
		b.settle(ctx, targets[:n], outcomes)
		targets = targets[n:]
	}
	b.fail(down, targets...)
	return down
}

// read sets the outcome of each row that the reply speaks of.
func (b *batch) read(reply payload, targets []target, outcomes []error) error {
	var d protomsg.Decoder
	exceptionIn := func(pair message) error {
		return newException(string(d.Get(pair, 1).Bytes), string(d.Get(pair, 2).Bytes), false, false)
	}
	block := cellBlock(reply.cells)
	var cells []Cell
	first := 0 // of the region's rows
	for _, ofRegion := range d.All(reply.body, 1) {
		end := first
		for end < len(targets) && targets[end].region == targets[first].region {
			end++
		}
		for f := range d.Fields(ofRegion) {
			if f.ID == 2 {
				copy(outcomes[first:end], slices.Repeat([]error{exceptionIn(f.Bytes)}, end-first))
			}
			if f.ID != 1 {
				continue
			}
			at := d.Get(f.Bytes, 1).Number
			if at >= uint64(len(targets)) {
				return errProtocol
			}
			if pair := d.Get(f.Bytes, 3).Bytes; pair != nil {
				outcomes[at] = exceptionIn(pair)
				continue
			}
			var err error
			if cells, err = block.read(cells[:0], d.Get(f.Bytes, 2, 2).Number); err != nil || d.Malformed {
				return errProtocol
			}
			if outcomes[at] = nil; len(cells) > 0 && b.decode != nil {
				b.mu.Lock()
				b.decode(targets[at].index, cells)
				b.mu.Unlock()
			}
		}
		first = end
	}
	return nil
}

// settle records the failures. A server fails many rows for the fault of one, which halving them finds.
func (b *batch) settle(ctx context.Context, targets []target, outcomes []error) {
	var suspects []target
	for i, err := range outcomes {
		switch {
		case err == nil:
		case !isOfRow(err) || b.decode != nil:
			b.fail(err, targets[i])
		case len(targets) > 1:
			suspects = append(suspects, targets[i])
		default:
			b.mu.Lock()
			b.refusals = append(b.refusals, dim.Refusal{Index: targets[i].index, Err: err})
			b.mu.Unlock()
		}
	}
	if half := len(suspects) / 2; len(suspects) > 0 {
		_ = b.send(ctx, suspects[half:], b.send(ctx, suspects[:half], nil))
	}
}

func (b *batch) fail(err error, targets ...target) {
	if len(targets) == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range targets {
		b.failed = append(b.failed, t.index)
	}
	if b.err == nil || cdc.IsRetryable(b.err) && !cdc.IsRetryable(err) {
		b.err = err
	}
}
