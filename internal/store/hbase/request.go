package hbase

import "sync"

// request builds a MultiRequest, and keeps its buffers for the next.
type request struct {
	body     message
	mutation Mutation // has the cell block

	region        *Region
	regionActions message // of that region so far
	actions       int64
	action, inner message // scratch space
}

var requests = sync.Pool{New: func() any { return new(request) }}

func (r *request) reset() {
	r.body, r.regionActions, r.region, r.actions = r.body[:0], r.regionActions[:0], nil, 0
	r.mutation = Mutation{block: r.mutation.block[:0]}
}

func (r *request) release() {
	if r.reset(); cap(r.mutation.block) <= 2*requestBytes { // One huge row must not hold its memory for good.
		requests.Put(r)
	}
}

func (r *request) size() int { return len(r.body) + len(r.regionActions) + len(r.mutation.block) }

// enter makes the next actions those of a region, or with nil ends the last region.
func (r *request) enter(region *Region) {
	if region == r.region {
		return
	}
	if r.region != nil {
		r.body = r.body.Bytes(1, r.regionActions)
	}
	if r.region = region; region != nil {
		r.regionActions = r.regionActions[:0].Bytes(1, region.specifier())
	}
}

func (r *request) addGet(row string, columns message) {
	r.inner = append(r.inner[:0].Text(1, row), columns...)
	r.add(r.action[:0].Bytes(3, r.inner))
}

// The types of MutationProto.
const (
	mutateAppend = 0
	mutatePut    = 2
	mutateDelete = 3
)

// addMutation sends a column's delete as a cell of the put, which a server
// stores as it is. A reader then never sees one without the other.
func (r *request) addMutation(row string, stamp int64, fill func(*Mutation)) {
	m := &r.mutation
	*m = Mutation{row: row, stamp: stamp, block: m.block}
	fill(m)
	kind := int64(mutatePut)
	if m.deletesRow {
		kind = mutateDelete
	}
	r.inner = r.inner[:0].Text(1, row).Number(2, kind).Number(4, stamp).Number(8, int64(m.cells))
	r.add(r.action[:0].Bytes(2, r.inner))
}

func (r *request) add(action message) {
	r.action = action.Number(1, r.actions)
	r.regionActions = r.regionActions.Bytes(3, r.action)
	r.actions++
}

func (r *request) payload() payload {
	r.enter(nil)
	return payload{body: r.body, cells: r.mutation.block}
}
