package audit_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// rowStates are the states of user 1, where "" is no row.
var rowStates = []string{"", "1,a,1", "1,b,1", "1,NULL,2"}

// change gives user 1 a state in MySQL and, as a job with no lag would, in the store.
func (r *rig) change(table *cdc.Table, state string) {
	if state != "" {
		r.mysql.set(table, state)
		r.putUsers(state)
		return
	}
	r.mysql.set(table)
	layout := dim.Table{Name: "DIM_USER", Columns: []string{"ID"}, Key: []string{"ID"}}.Layout()
	_, err := r.store.Apply(context.Background(), []dim.Write{{Row: parseRow(layout, "1"), Delete: true}})
	require.NoError(r.t, err)
}

func TestRepairIsOvertakenInEveryWay(t *testing.T) {
	r := newRig(t, userRule)
	table := r.mysql.create("edu.user", "id,name,level")
	r.putUsers()
	for _, first := range rowStates {
		for _, second := range rowStates {
			for _, third := range rowStates {
				r.change(table, first)
				r.putUsers("1,wrong,0")
				coming := []string{second, third}
				r.Store = hookedStore{Store: r.store, before: func([]dim.Write) {
					if len(coming) > 0 {
						r.change(table, coming[0])
						coming = coming[1:]
					}
				}}
				r.repairAll()
			}
		}
	}
}

func TestAnInterruptedRepairLeavesNoOlderRow(t *testing.T) {
	r := newRig(t, userRule)
	table := r.mysql.create("edu.user", "id,name,level", "1,old,1")
	r.putUsers("1,wrong,1")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	r.Store = hookedStore{
		Store:  r.store,
		before: func([]dim.Write) { r.change(table, "1,new,1") },
		after:  func([]dim.Write) { interrupt() },
	}
	found := findings{}
	assert.ErrorIs(t, r.auditor().Repair(ctx, nil, found.add), context.Canceled)
	assert.Equal(t, []string{"ID=1 NAME=new LEVEL=1"}, r.users())
	assert.True(t, found["different DIM_USER 1 NAME"].Repaired)
}

func TestARepairThatFailsSaysWhichRowsAreInDoubt(t *testing.T) {
	r := newRig(t, userRule)
	r.mysql.create("edu.user", "id,name,level", "1,ann,1")
	r.Store = hookedStore{Store: r.store, after: func([]dim.Write) {
		r.mysql.beforeFind = func() error { return assert.AnError }
	}}
	found := findings{}
	assert.ErrorIs(t, r.auditor().Repair(t.Context(), nil, found.add), assert.AnError)
	assert.Contains(t, found["missing DIM_USER 1"].RepairError, "cut short")
	assert.False(t, found["missing DIM_USER 1"].Repaired)
}

// With partial images the job writes only the columns that change.
func TestARowTooHotToCatchIsLeftToTheJobWithItsOtherColumnsRight(t *testing.T) {
	r := newRig(t, userRule)
	table := r.mysql.create("edu.user", "id,name,level", "1,name0,0")
	r.putUsers("1,wrong,0")
	level, name, writes := 0, 0, 0
	r.Store = hookedStore{Store: r.store, before: func([]dim.Write) {
		if writes++; writes <= 4 {
			name++
		}
		r.mysql.beforeFind = func() error {
			level++
			r.mysql.set(table, fmt.Sprintf("1,name%d,%d", name, level))
			return nil
		}
	}}
	assert.True(t, r.repair()["different DIM_USER 1 NAME"].Repaired)
	assert.Equal(t, 5, writes)
	assert.Contains(t, r.users()[0], "NAME=name4")
}

func TestRepairGivesWayToAWriterThatUndoesIt(t *testing.T) {
	r := newRig(t, userRule)
	r.mysql.create("edu.user", "id,name,level", "1,NULL,1", "2,NULL,1")
	r.putUsers("1,null,1", "2,null,1")
	r.Store = hookedStore{Store: r.store, after: func([]dim.Write) { r.putUsers("1,null,1") }}
	found := r.repair()
	assert.Contains(t, found["different DIM_USER 1 NAME"].RepairError, "another writer")
	assert.True(t, found["different DIM_USER 2 NAME"].Repaired)
	assert.EqualValues(t, 1, r.stats.Repaired)
}

// pickyStore refuses some rows only when it is asked to write them.
type pickyStore struct{ dim.Store }

func (s pickyStore) Apply(ctx context.Context, writes []dim.Write) (refusals []dim.Refusal, err error) {
	var accepted []dim.Write
	for i, w := range writes {
		if w.Row.Get("name").String() == "huge" {
			refusals = append(refusals, dim.Refusal{Index: i, Err: assert.AnError})
		} else {
			accepted = append(accepted, w)
		}
	}
	_, err = s.Store.Apply(ctx, accepted)
	return refusals, err
}

func TestRowsThatTheStoreRefusesStayFindings(t *testing.T) {
	r := newRig(t, userRule)
	r.mysql.create("edu.user", "id,name,level", "1,ann,1", "2,huge,1", "3,\xff,1")
	r.Store = pickyStore{r.store}
	found := r.repair()
	assert.True(t, found["missing DIM_USER 1"].Repaired)
	assert.Equal(t, assert.AnError.Error(), found["missing DIM_USER 2"].RepairError)
	assert.Contains(t, found["missing DIM_USER 3"].Cause, "NAME is not UTF-8")
	assert.Equal(t, []string{"ID=1 NAME=ann LEVEL=1"}, r.users())
}
