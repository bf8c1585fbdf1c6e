package mysqlcdc

import "github.com/dimflow/dimflow/cdc"

// defaultTag stands for the whole of a table, where the reader gives no tags.
const defaultTag = "*"

// tags knows which snapshots the reader has had, and which it is owed: see cdc.Selection.Snapshot.
type tags struct {
	filter    *filter
	selection cdc.Selection
	adopt     bool // the first selection's tags are taken without a snapshot

	states  map[name]*tableState
	changed map[name]bool // since the last commit
}

func newTags(f *filter, saved map[name]*tableState, adopt bool) tags {
	t := tags{filter: f, adopt: adopt, states: map[name]*tableState{}, changed: map[name]bool{}}
	for n, state := range saved {
		t.states[n] = state.clone()
	}
	return t
}

func (t *tags) tagOf(n name) string {
	switch {
	case !t.filter.captures(n.database, n.table):
		return ""
	case t.selection.Snapshot != nil:
		return t.selection.Snapshot(n.database, n.table)
	case t.selection.Tables.Wants(n.database, n.table):
		return defaultTag
	default:
		return ""
	}
}

func (t *tags) awaitsSnapshot(n name) bool {
	if state := t.states[n]; state != nil {
		return state.Pending
	}
	return t.tagOf(n) != ""
}

// set records a table's state, or with nil that it has none.
func (t *tags) set(n name, state *tableState) {
	if t.states[n], t.changed[n] = state, true; state == nil {
		delete(t.states, n)
	}
}

// complete records that the reader has all of a table.
func (t *tags) complete(n name) {
	if t.set(n, nil); t.tagOf(n) != "" {
		t.set(n, &tableState{Database: n.database, Table: n.table, Tag: t.tagOf(n)})
	}
}
