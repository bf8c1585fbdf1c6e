package dimjoin

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

type tableName struct{ database, table string }

func nameOf(layout *cdc.Table) tableName { return tableName{layout.Database, layout.Name} }
func (n tableName) String() string       { return n.database + "." + n.table }

// phase is how far a replica can be trusted.
type phase string

const (
	stale   phase = "stale"   // it is owed a snapshot
	reading phase = "reading" // that has begun
	whole   phase = "whole"   // it equals the table at the stream's position
)

// replicaEntry is what the books keep of a replica.
type replicaEntry struct {
	ID       uint32   `json:"id"` // begins the keys of its rows
	Phase    phase    `json:"phase"`
	Key      []string `json:"key"`
	IsNumber []bool   `json:"is_number"` // of each key column
	Columns  []string `json:"columns"`   // of a record, with "" for one that the query no longer reads

	// UsableBefore is the first page of held facts that its rows may be too old for.
	UsableBefore int64 `json:"usable_before"`

	// DoubtFrom, if not 0, is the first page held after an unlogged change that the snapshot under
	// way may miss. Starting over at each such change could keep the facts waiting for ever.
	DoubtFrom int64 `json:"doubt_from,omitempty"`
}

// replica keeps in the state the columns that a query reads of one dimension.
type replica struct {
	*replicaEntry
	name  tableName
	state *state
	slots [][]int // by step: the frame's slot for each of Columns, or -1

	key, record []byte
	values      []cdc.Value

	// The keys of the facts that find was given: end to end, where each ends, and their hashes.
	keys   []byte
	ends   []int
	hashes []uint32
}

// openReplicas returns the replica of each step, and drops those that only an earlier query needed.
func openReplicas(ctx context.Context, steps []*step, state *state, books *books) (replicas []*replica, _ error) {
	earlier, byName := books.Replicas, map[tableName]*replica{}
	books.Replicas = map[string]*replicaEntry{}
	for _, s := range steps {
		name := nameOf(s.layout)
		if byName[name] == nil {
			entry := entryFor(s.layout, steps)
			if old := earlier[name.String()]; old != nil && old.narrowTo(entry) {
				entry = old
				delete(earlier, name.String())
			} else {
				books.LastID++
				entry.ID, books.Late = books.LastID, books.Started
			}
			books.Replicas[name.String()] = entry
			byName[name] = &replica{replicaEntry: entry, name: name, state: state, slots: make([][]int, len(steps)), values: make([]cdc.Value, len(entry.Columns))}
		}
		byName[name].serve(s)
		replicas = append(replicas, byName[name])
	}
	for _, old := range earlier {
		if err := state.clear(ctx, old.ID); err != nil {
			return nil, err
		}
	}
	return replicas, nil
}

// entryFor returns the entry of a new replica, with the columns that any step reads of its table.
func entryFor(layout *cdc.Table, steps []*step) *replicaEntry {
	entry := &replicaEntry{Phase: stale, Key: keyNames(layout), IsNumber: numbersInKey(layout)}
	for _, column := range namesOf(layout) {
		if slices.ContainsFunc(steps, func(s *step) bool { return s.layout == layout && indexOf(s.columns, column) >= 0 }) {
			entry.Columns = append(entry.Columns, column)
		}
	}
	return entry
}

// narrowTo reports whether the replica has all that is wanted, and then stops keeping the rest.
func (e *replicaEntry) narrowTo(wanted *replicaEntry) bool {
	if !slices.Equal(e.Key, wanted.Key) || slices.ContainsFunc(wanted.Columns, func(column string) bool { return indexOf(e.Columns, column) < 0 }) {
		return false
	}
	for i, column := range e.Columns {
		if indexOf(wanted.Columns, column) < 0 {
			e.Columns[i] = ""
		}
	}
	return true
}

// fit is where one layout has a replica's key and columns.
type fit struct {
	key, columns []int
	isNumber     []bool // of each key column
}

// fitOf returns nil if the layout has another key, or lacks a column.
func (r *replica) fitOf(layout *cdc.Table) *fit {
	f := &fit{key: keyOf(layout), isNumber: numbersInKey(layout)}
	for _, column := range r.Columns {
		if f.columns = append(f.columns, layout.Index(column)); column != "" && layout.Index(column) < 0 {
			return nil
		}
	}
	if !slices.EqualFunc(keyNames(layout), r.Key, strings.EqualFold) {
		return nil
	}
	return f
}

var errUnknown = errors.New("the change does not tell all of the row")

// apply follows one change of the table.
func (r *replica) apply(ctx context.Context, c *cdc.Change, f *fit, held *heldFacts) error {
	switch u := c.Unlogged; {
	case c.Op == cdc.OpSnapshotStart:
		return r.restart(ctx, f, reading, 0)
	case c.Op == cdc.OpSchema && c.Schema.Action == cdc.CreateTable:
		return r.restart(ctx, f, whole, math.MaxInt64)
	case isSwap(c):
		r.Phase, r.UsableBefore = stale, 0
	case r.Phase == stale:
	case f == nil && (c.Op == cdc.OpRead || c.Op == cdc.OpSnapshotEnd):
		return fmt.Errorf("it no longer has the key (%s), or a column that the query reads: correct the query, and start again", strings.Join(r.Key, ", "))
	case c.Op == cdc.OpSnapshotEnd && r.DoubtFrom > 0:
		r.Phase, r.UsableBefore = stale, r.DoubtFrom
	case c.Op == cdc.OpSnapshotEnd:
		r.Phase, r.UsableBefore = whole, math.MaxInt64
	case f != nil && !slices.Equal(f.isNumber, r.IsNumber): // As text, 07 and 7 are two keys.
		r.doubt(firstPage)
	case c.Op == cdc.OpTruncate:
		return r.state.clear(ctx, r.ID)
	case c.Op == cdc.OpUnlogged && r.isTouchedBy(u):
		err := held.spill(ctx)
		r.doubt(held.nextPage())
		return err
	case c.Op.IsRow():
		err := r.applyRow(ctx, c, f)
		if err == nil && c.Op == cdc.OpRead {
			return r.state.unload(ctx)
		} else if !errors.Is(err, errUnknown) {
			return err
		}
		r.doubt(firstPage)
	}
	return nil
}

// restart drops the rows, and takes the key's types as they are now.
func (r *replica) restart(ctx context.Context, f *fit, next phase, usableBefore int64) error {
	if r.Phase, r.UsableBefore, r.DoubtFrom = next, usableBefore, 0; f != nil {
		r.IsNumber = f.isNumber
	}
	return r.state.clear(ctx, r.ID)
}

// isSwap reports whether another table takes the name. The source then gives up any snapshot of the old one.
func isSwap(c *cdc.Change) bool {
	return c.Op == cdc.OpSchema && c.Schema.Old != nil && nameOf(c.Schema.Old) != nameOf(c.Table)
}

func (r *replica) isTouchedBy(u *cdc.Unlogged) bool {
	isKept := func(column string) bool { return indexOf(r.Columns, column) >= 0 || indexOf(r.Key, column) >= 0 }
	return !u.Discarded && !u.Emptied && (u.Columns == nil || u.By != nil || slices.ContainsFunc(u.Columns, isKept))
}

// doubt notes that the rows may be too old for the facts from a page on.
func (r *replica) doubt(page int64) {
	switch {
	case r.Phase == whole:
		r.Phase, r.UsableBefore = stale, 0
	case r.DoubtFrom == 0 || page < r.DoubtFrom:
		r.DoubtFrom = page
	}
}

func (r *replica) applyRow(ctx context.Context, c *cdc.Change, f *fit) (err error) {
	if f == nil {
		return errUnknown
	}
	hadRow, moves := c.Op == cdc.OpUpdate || c.Op == cdc.OpDelete, c.Changes(f.key)
	if hadRow {
		if !r.setKey(f.key, c.Before.Value) {
			return errUnknown
		}
		if c.Op == cdc.OpDelete {
			return r.state.put(ctx, r.key, nil)
		}
		if !moves && !slices.ContainsFunc(f.columns, func(i int) bool { return valueAfter(c, i) != c.Before.Value(i) }) {
			return nil // Most updates are of other columns, and a snapshot under way brings the row by itself.
		}
	}
	if known, err := r.setRecord(ctx, c, f); !known || err != nil {
		return err
	}
	if moves {
		if err = r.state.put(ctx, r.key, nil); err != nil {
			return err
		}
	}
	if !r.setKey(f.key, func(i int) cdc.Value { return valueAfter(c, i) }) {
		return errUnknown
	}
	return r.state.put(ctx, r.key, r.record)
}

// setRecord packs the row as a change leaves it. What a partial update lacks comes from the stored row
// under r.key. It reports false if there is none yet, as the snapshot under way will bring it.
func (r *replica) setRecord(ctx context.Context, c *cdc.Change, f *fit) (known bool, _ error) {
	r.record = append(r.record[:0], recordMark)
	stored := false
	for n, i := range f.columns {
		v := valueAfter(c, i)
		switch {
		case !v.IsAbsent() || i < 0:
		case c.Op != cdc.OpUpdate:
			return false, errUnknown
		case !stored:
			record, err := r.state.get(ctx, r.key, r.state.rows.hash(r.key))
			if record == "" || err != nil {
				return false, err
			}
			unpack(record, r.values)
			stored = true
			fallthrough
		default:
			v = r.values[n]
		}
		r.record = appendValue(r.record, v)
	}
	return true, nil
}

// setKey reports whether the row has all of its key.
func (r *replica) setKey(places []int, value func(int) cdc.Value) bool {
	r.key = binary.BigEndian.AppendUint32(r.key[:0], r.ID)
	for n, i := range places {
		v := value(i)
		if v.IsAbsent() {
			return false
		}
		r.key = rowkey.Append(r.key, keyText(v, r.IsNumber[n]))
	}
	return true
}

// find is a finder.
func (r *replica) find(ctx context.Context, s *step, facts []*fact) error {
	keys, ends, hashes := r.keys[:0], r.ends[:0], r.hashes[:0]
	ends = append(ends, 0)
	for _, f := range facts {
		keys = binary.BigEndian.AppendUint32(keys, r.ID)
		for n := range f.key {
			text := f.key[n].String()
			if f.key[n].Kind() != cdc.KindInt {
				text = keyText(f.key[n], r.IsNumber[n])
			}
			keys = rowkey.Append(keys, text)
		}
		ends = append(ends, len(keys))
	}
	for i := range facts {
		hashes = append(hashes, r.state.rows.hash(keys[ends[i]:ends[i+1]]))
	}
	r.keys, r.ends, r.hashes = keys, ends, hashes
	r.state.rows.warm(hashes)
	for i, f := range facts {
		record, err := r.state.get(ctx, keys[ends[i]:ends[i+1]], hashes[i])
		if err != nil {
			return fmt.Errorf("dimjoin: read the state: %w", err)
		}
		if f.found = record != ""; f.found {
			unpackTo(f.frame, r.slots[s.index], record)
		}
	}
	return nil
}

// serve notes where a step wants the columns.
func (r *replica) serve(s *step) {
	slots := slices.Repeat([]int{-1}, len(r.Columns))
	for i, column := range s.columns {
		slots[indexOf(r.Columns, column)] = s.slots[i]
	}
	r.slots[s.index] = slots
}
