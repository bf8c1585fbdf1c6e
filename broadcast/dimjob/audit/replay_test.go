package audit_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/jsonl"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
	"github.com/dimflow/dimflow/maxwell"
)

// bury returns the records as the job leaves them in a file of dead letters.
func bury(t *testing.T, records ...string) string {
	path := filepath.Join(t.TempDir(), "dead.jsonl")
	letters, err := jsonl.OpenDeadLetters(path)
	require.NoError(t, err)
	defer letters.Close()
	var rejects []*cdc.Reject
	for _, record := range records {
		rejects = append(rejects, &cdc.Reject{Record: []byte(record), Err: assert.AnError})
	}
	require.NoError(t, letters.Put(t.Context(), rejects))
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// failures are the reasons by line.
type failures map[int64]string

func (f failures) Put(_ context.Context, rejects []*cdc.Reject) error {
	for _, r := range rejects {
		f[r.Position.Offset] = r.Err.Error()
	}
	return nil
}

func (r *rig) replay(letters string) failures {
	r.t.Helper()
	decoder := jsonl.DeadLetterDecoder(maxwell.NewDecoder(maxwell.DecoderConfig{}))
	source, err := jsonl.NewSource(strings.NewReader(letters), jsonl.SourceConfig{Decoder: decoder})
	require.NoError(r.t, err)
	defer source.Close()
	a, failed := r.auditor(), failures{}
	require.NoError(r.t, a.Replay(r.t.Context(), source, failed))
	r.stats = a.Stats()
	return failed
}

func TestReplayTakesKeysFromLettersAndRowsFromMySQL(t *testing.T) {
	r := newRig(t, userRule, dimtest.Rule("user", "dim_name", "name,id"))
	r.mysql.create("edu.user", "id,name,level", "1,newer,1", "3,moved,1", "4,back,1", "6,six,1", "9,no letter,1")
	r.putUsers("2,moved,1", "4,back,1", "5,five,1", "7,gone,1")
	refused := cdc.Change{Op: cdc.OpUpdate, Table: tableprocess.Tables(r.Rules)[0].Layout()}
	refused.Before, refused.After = parseRow(refused.Table, "5"), parseRow(refused.Table, "6,older,1")
	letters := bury(t,
		`{"database":"edu","table":"user","type":"insert","data":{"id":1,"name":"older","level":1}}`,
		`{"database":"edu","table":"user","type":"update","data":{"id":3,"name":"moved"},"old":{"id":2}}`,
		`{"database":"edu","table":"user","type":"delete","data":{"id":4,"name":"back"}}`,
		string(refused.Reject(assert.AnError).Record),
		`{"database":"edu","table":"USER","type":"bootstrap-insert","data":{"id":7,"name":"gone"}}`,
		`{"database":"edu","table":"user","type":"update","data":{"id":1,"name":"older","level":2},"old":{"level":1}}`,
		`{"database":"edu","table":"user","type":"bootstrap-complete","data":{}}`,
	)
	for _, written := range []int64{8, 0} {
		assert.Empty(t, r.replay(letters))
		assert.Equal(t, []string{"ID=1 NAME=newer LEVEL=1", "ID=3 NAME=moved LEVEL=1", "ID=4 NAME=back LEVEL=1", "ID=6 NAME=six LEVEL=1"}, r.users())
		assert.Equal(t, []string{"NAME=back ID=4", "NAME=moved ID=3"}, dimtest.Lines(r.store, "DIM_NAME"))
		assert.EqualValues(t, 7, r.stats.Replayed)
		assert.Equal(t, written, r.stats.Repaired)
	}
}

func TestReplayReportsTheLettersThatFail(t *testing.T) {
	r := newRig(t, userRule, tableprocess.Rule{SourceTable: "city", SinkTable: "dim_city"}, dimtest.Rule("dropped", "dim_dropped", "id"))
	r.mysql.create("edu.user", "id,name,level", "1,huge,1", "2,bob,1")
	r.Store = pickyStore{r.store}
	truncate := cdc.Change{Op: cdc.OpTruncate, Table: dim.Table{Name: "user"}.Layout()}
	failed := r.replay(bury(t,
		`{"database":"edu","table":"user","type":"insert","data":{"id":1}}`,
		`{"database":"edu","table":"user","ty`,
		`{"database":"edu","table":"city","type":"insert","data":{"id":1}}`,
		`{"database":"edu","table":"other","type":"insert","data":{"id":1}}`,
		`{"database":"edu","table":"dropped","type":"insert","data":{"id":1}}`,
		`{"database":"edu","table":"user","type":"insert","data":{"id":null}}`,
		`{"database":"edu","table":"user","type":"insert","data":{"name":"x"}}`,
		string(truncate.Reject(assert.AnError).Record),
		`{"database":"edu","table":"user","type":"insert","data":{"id":2}}`,
	) + "{}\n")
	want := failures{
		1: "refused again", 2: "JSON", 3: "sink_columns is empty", 4: "no rule takes edu.other", 5: "the source has no table dropped",
		6: "no value in its key", 7: "does not carry its key", 8: "verify -repair", 10: "not a dead letter",
	}
	assert.Len(t, failed, len(want))
	for line, reason := range want {
		assert.Contains(t, failed[line], reason, "line %d", line)
	}
	assert.Equal(t, []string{"ID=2 NAME=bob LEVEL=1"}, r.users())
}
