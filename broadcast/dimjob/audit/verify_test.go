package audit_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

func TestFindsWhatTheJavaJobLeaves(t *testing.T) {
	r := newRig(t, userRule)
	r.mysql.create("edu.user", "id,name,level,passwd", "1,ann,1,x", "2,NULL,1,x", "3,null,1,x", "4,dan,2,x", "5,eve,1,x", "7,NULL,3,x", "8,,1,x")
	r.putUsers("1,ann,1", "2,null,1", "3,null,1", "4,dan,1", "6,gone,1", "7,null,NULL", "8,NULL,1")
	before := r.users()

	found := r.verify()
	causes := map[string]string{
		"different DIM_USER 2 NAME":       `^NULL is stored as the text "null"[^;]*$`,
		"different DIM_USER 4 LEVEL":      "^a change did not arrive",
		"different DIM_USER 7 NAME,LEVEL": `"null".*; a column is empty`,
		"different DIM_USER 8 NAME":       "^a column is empty",
		"missing DIM_USER 5":              "never written",
		"extra DIM_USER 6":                "never deletes",
	}
	require.Len(t, found, len(causes), found.list())
	for summary, cause := range causes {
		assert.Regexp(t, cause, found[summary].Cause, summary)
		assert.False(t, found[summary].Repaired)
	}
	assert.Equal(t, audit.Stats{Rows: 7, SourceRows: 7, Missing: 1, Extra: 1, Different: 4}, r.stats)
	assert.Equal(t, before, r.users(), "a verify changes nothing")

	r.repairAll()
	assert.Equal(t, []string{
		"ID=1 NAME=ann LEVEL=1", "ID=2 LEVEL=1", "ID=3 NAME=null LEVEL=1", "ID=4 NAME=dan LEVEL=2",
		"ID=5 NAME=eve LEVEL=1", "ID=7 LEVEL=3", "ID=8 NAME= LEVEL=1",
	}, r.users())
}

func TestTablesAndColumnsThatTheStoreLacks(t *testing.T) {
	r := newRig(t, userRule, dimtest.Rule("city", "dim_city", "id,name"))
	r.mysql.create("edu.User", "ID,Name,level", "1,ann,1", "2,bob,NULL")
	r.mysql.create("edu.city", "id,name", "1,Xi'an")
	r.put("DIM_USER", "ID,NAME", "1,ann", "2,bob")

	found := r.verify()
	assert.Equal(t, []string{"different DIM_USER 1 LEVEL", "missing DIM_CITY 1"}, found.list())
	assert.Contains(t, found["different DIM_USER 1 LEVEL"].Cause, "lacks a column")
	tables, err := r.store.Tables(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"DIM_USER"}, tables)
	assert.Equal(t, []string{"missing DIM_CITY 1"}, r.verify("CITY").list())
	assert.Equal(t, []string{"missing DIM_CITY 1"}, r.verify("dim_city", "city").list())

	r.repairAll()
	assert.Equal(t, []string{"ID=1 NAME=Xi'an"}, dimtest.Lines(r.store, "DIM_CITY"))
	assert.Equal(t, []string{"ID=1 NAME=ann LEVEL=1", "ID=2 NAME=bob"}, r.users())
}

func TestKeepDeletedAndUnnamedColumns(t *testing.T) {
	r := newRig(t, dimtest.Rule("user", "dim_user", "id,name"))
	r.mysql.create("edu.user", "id,name,level", "1,ann,1", "2,bob,1")
	r.putUsers("1,ann,1", "2,old,1", "3,gone,1")
	found := r.verify()
	assert.Equal(t, []string{"different DIM_USER 1 LEVEL", "different DIM_USER 2 NAME,LEVEL", "extra DIM_USER 3"}, found.list())
	assert.Contains(t, found["different DIM_USER 1 LEVEL"].Cause, "no rule names")

	r.KeepDeleted, r.Routing.KeepUnnamedColumns = true, true
	assert.Equal(t, []string{"different DIM_USER 2 NAME"}, r.verify().list())
	r.repairAll()
	assert.Equal(t, []string{"ID=1 NAME=ann LEVEL=1", "ID=2 NAME=bob LEVEL=1", "ID=3 NAME=gone LEVEL=1"}, r.users())

	r.KeepDeleted, r.Routing.KeepUnnamedColumns = false, false
	r.repairAll()
	assert.Equal(t, []string{"ID=1 NAME=ann", "ID=2 NAME=bob"}, r.users())
}

func TestTwoDatabasesAreVerifiedAsTheirUnion(t *testing.T) {
	r := newRig(t, userRule)
	r.Routing.Databases = []string{"shard_*"}
	r.mysql.create("shard_a.user", "id,name,level", "1,ann,1", "3,a,1", "4,a,1", "5,a,1")
	r.mysql.create("shard_b.user", "id,name,level", "2,bob,1", "3,b,1", "4,b,1", "5,b,1", "6,b,1")
	r.mysql.create("test.user", "id,name,level", "7,test,1", "8,test,1")
	r.putUsers("1,ann,1", "2,bob,1", "3,b,1", "4,neither,1", "7,test,1")
	duplicates := []string{"duplicate DIM_USER 3", "duplicate DIM_USER 4", "duplicate DIM_USER 5"}
	assert.ElementsMatch(t, append(duplicates, "different DIM_USER 4 NAME", "extra DIM_USER 7", "missing DIM_USER 5", "missing DIM_USER 6"), r.verify().list())
	assert.Contains(t, r.repair()[duplicates[0]].Cause, "source_database()")
	assert.Equal(t, duplicates, r.verify().list())
}

func TestTwoRulesAreVerifiedAsTheirUnion(t *testing.T) {
	r := newRig(t, dimtest.Rule("user", "dim_user", "id,name"), dimtest.Rule("vip", "dim_user", "id,level"))
	r.mysql.create("edu.user", "id,name,level", "1,ann,0", "2,bob,0", "4,dan,0", "5,eve,0")
	r.mysql.create("edu.vip", "id,level", "1,9", "3,8", "5,7")
	r.putUsers("1,ann,9", "2,bob,NULL", "3,NULL,8", "4,dan,6")
	assert.Equal(t, []string{"different DIM_USER 4 LEVEL", "missing DIM_USER 5"}, r.verify("vip").list())
	r.repairAll()
	assert.Equal(t, []string{"ID=1 NAME=ann LEVEL=9", "ID=2 NAME=bob", "ID=3 LEVEL=8", "ID=4 NAME=dan", "ID=5 NAME=eve LEVEL=7"}, r.users())
}

func TestCompositeAndNullKeys(t *testing.T) {
	r := newRig(t, tableprocess.Rule{SourceTable: "t", SinkTable: "d", Columns: []string{"a", "b"}, Key: []string{"b", "a"}})
	r.mysql.create("edu.t", "id,a,b", "1,x,yz", "2,xy,z", "3,X,yz", "4,k,NULL")
	r.putIn(dim.Table{Name: "D", Columns: []string{"A", "B"}, Key: []string{"B", "A"}}, "x,yz", "zx,y")
	assert.Equal(t, []string{"extra D zx/y", "missing D X/yz", "missing D k", "missing D xy/z"}, r.verify().list())

	keyless := r.repair()["missing D k"]
	assert.Contains(t, keyless.Cause, "NULL in a key column")
	assert.False(t, keyless.Repaired)
	assert.Equal(t, []string{"missing D k"}, r.verify().list())
}

func TestATableThatCannotBeJudgedIsLeftAlone(t *testing.T) {
	byName := dimtest.Rule("user", "dim_user", "name,id")
	for want, rules := range map[string][]tableprocess.Rule{
		"the source has no table vip":   {userRule, dimtest.Rule("vip", "dim_user", "id,level")},
		`bad rule for source_table "x"`: {userRule, {SourceTable: "x", SinkTable: "dim_user"}},
		"has no column UID":             {dimtest.Rule("user", "dim_user", "uid,name")},
		"the store keys it by (ID)":     {byName},
	} {
		r := newRig(t, append(rules, dimtest.Rule("city", "dim_city", "id"))...)
		r.mysql.create("edu.user", "id,name,level")
		r.mysql.create("edu.city", "id", "1")
		r.putUsers("1,ann,1")
		found := findings{}
		err := r.auditor().Repair(t.Context(), nil, found.add)
		assert.ErrorContains(t, err, "cannot repair DIM_USER")
		assert.ErrorContains(t, err, want)
		assert.Equal(t, []string{"missing DIM_CITY 1"}, found.list(), "the other tables are done")
		assert.Len(t, r.users(), 1)
	}
}

func TestLagIsNoFault(t *testing.T) {
	r := newRig(t, userRule)
	r.mysql.create("edu.user", "id,name,level", "1,new,1", "2,lost,1")
	r.putUsers("1,old,1", "2,old,1")
	looks := 0
	r.mysql.beforeFind = func() error {
		if looks++; looks == 5 { // The next look is the last.
			r.putUsers("1,new,1")
		}
		return nil
	}
	r.Grace = 100 * time.Millisecond
	start := time.Now()
	assert.Equal(t, []string{"different DIM_USER 2 NAME"}, r.verify().list())
	assert.GreaterOrEqual(t, time.Since(start), r.Grace)
}

func TestAHotRowIsNoFault(t *testing.T) {
	r := newRig(t, userRule)
	table := r.mysql.create("edu.user", "id,name,level")
	r.putUsers("1,hot,0", "2,cooled,0")
	looks := 0
	r.mysql.beforeFind = func() error {
		looks++
		r.mysql.set(table, fmt.Sprint("1,hot,", looks), fmt.Sprint("2,cooled,", min(looks, 8)))
		return nil
	}
	assert.Equal(t, []string{"different DIM_USER 2 LEVEL"}, r.verify().list())
	assert.EqualValues(t, 1, r.stats.Changing)
}

func TestTheJobsStepApplies(t *testing.T) {
	r := newRig(t, userRule)
	r.Step = func(_ context.Context, c *cdc.Change) (bool, error) {
		name := c.After.Get("name").String()
		if name == "bad" {
			return false, errors.New("no such name")
		}
		c.After = c.After.With("name", cdc.Int(int64(len(name))))
		return name != "bot", nil
	}
	r.mysql.create("edu.user", "id,name,level", "1,ann,1", "2,beth,1", "3,bot,1", "4,bad,1")
	r.putUsers("1,3,1")
	found := r.repair()
	assert.Equal(t, []string{"missing DIM_USER 2", "missing DIM_USER 4"}, found.list())
	assert.Equal(t, "the job's step failed: no such name", found["missing DIM_USER 4"].RepairError)
	assert.Equal(t, []string{"ID=1 NAME=3 LEVEL=1", "ID=2 NAME=4 LEVEL=1"}, r.users())
}

func TestFindsExactlyThePlantedFaultsWithinItsBounds(t *testing.T) {
	const page, room = 7, 20
	for seed := range uint64(4) {
		r, random := newRig(t, userRule), rand.New(rand.NewPCG(seed, 0))
		var source, stored, want []string
		for id := range 200 {
			row := strconv.Itoa(id) + ",a,1"
			switch random.IntN(5) {
			case 0:
				source, want = append(source, row), append(want, fmt.Sprint("missing DIM_USER ", id))
			case 1:
				stored, want = append(stored, row), append(want, fmt.Sprint("extra DIM_USER ", id))
			case 2:
				source, stored, want = append(source, row), append(stored, row+"0"), append(want, fmt.Sprint("different DIM_USER ", id, " LEVEL"))
			default:
				source, stored = append(source, row), append(stored, row)
			}
		}
		r.mysql.create("edu.user", "id,name,level", source...)
		r.putUsers(stored...)
		r.Grace = 20 * time.Millisecond
		a, found := r.auditor(), findings{}
		a.SetBounds(page, room)
		r.mysql.beforeFind = func() error {
			assert.LessOrEqual(t, a.Stats().Suspects, int64(room+page))
			if random.IntN(20) == 0 {
				return cdc.Retryable(errors.New("an outage"))
			}
			return nil
		}
		require.NoError(t, a.Repair(t.Context(), nil, found.add))
		assert.ElementsMatch(t, want, found.list())
		assert.Empty(t, r.verify())
	}
}

func TestTheRateIsBounded(t *testing.T) {
	r := newRig(t, userRule)
	var rows []string
	for id := range 65 {
		rows = append(rows, strconv.Itoa(id)+",a,1")
	}
	r.mysql.create("edu.user", "id,name,level", rows...)
	r.putUsers(rows...)
	r.Rate = 100 // The first second's worth needs no wait.
	start := time.Now()
	assert.Empty(t, r.verify())
	assert.GreaterOrEqual(t, time.Since(start), 290*time.Millisecond)
}

func TestVerifyStops(t *testing.T) {
	r := newRig(t, userRule)
	r.mysql.create("edu.user", "id,name,level", "1,ann,1", "2,bob,1")
	full, reports := errors.New("the disk is full"), 0
	assert.ErrorIs(t, r.auditor().Verify(t.Context(), nil, func(audit.Finding) error { reports++; return full }), full)
	assert.Equal(t, 1, reports)
	assert.ErrorContains(t, r.auditor().Verify(t.Context(), []string{"users"}, nil), `no rule has "users"`)

	r.Grace = time.Hour
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	a := r.auditor()
	assert.ErrorIs(t, a.Verify(ctx, nil, nil), context.DeadlineExceeded)
	assert.Zero(t, a.Stats().Suspects)

	r.Upstream = nil
	assert.ErrorContains(t, r.auditor().Verify(t.Context(), nil, nil), "Config.Upstream")
}

func TestNewNamesTheBadField(t *testing.T) {
	store := dimtest.SQLite(t, ":memory:")
	for field, config := range map[string]audit.Config{
		"Store": {}, "Grace": {Store: store, Grace: -1}, "Rate": {Store: store, Rate: -1},
	} {
		_, err := audit.New(config)
		assert.ErrorContains(t, err, "Config."+field)
	}
}
