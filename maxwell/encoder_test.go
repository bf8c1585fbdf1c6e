package maxwell_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/testenv/reference"
	"github.com/dimflow/dimflow/maxwell"
)

var allOptions = maxwell.EncoderConfig{BinlogPosition: true, ServerID: true, ThreadID: true, PrimaryKeys: true, PrimaryKeyColumns: true}

func TestMaxwellsMessagesSurviveARoundTrip(t *testing.T) {
	for pattern, config := range map[string]maxwell.EncoderConfig{
		"*/maxwell.jsonl":             {},
		"*/maxwell-bootstrap.jsonl":   {},
		"*/maxwell-minimal.jsonl":     {},
		"*/maxwell-ddl.jsonl":         {SchemaChanges: true},
		"*/maxwell-all-options.jsonl": allOptions,
	} {
		want := reference.Lines(t, pattern)
		assert.Equal(t, want, reference.Encode(t, maxwell.NewEncoder(config), reference.Decode(t, newDecoder(), want...)...))
	}
}

func TestDatabaseStatementsSurviveARoundTrip(t *testing.T) {
	want := []string{
		`{"type":"database-create","database":"d","charset":"utf8mb4","ts":1714554000000,"sql":"CREATE DATABASE d"}`,
		`{"type":"database-alter","database":"d","charset":"gbk","ts":1714554000000,"sql":"ALTER DATABASE d CHARSET gbk"}`,
		`{"type":"database-drop","database":"d","ts":1714554000000,"sql":"DROP DATABASE d"}`,
	}
	changes := reference.Decode(t, newDecoder(), want...)
	assert.Equal(t, want, reference.Encode(t, maxwell.NewEncoder(maxwell.EncoderConfig{SchemaChanges: true}), changes...))
	assert.Empty(t, reference.Encode(t, maxwell.NewEncoder(maxwell.EncoderConfig{}), changes...))
}

var visits = &cdc.Table{Database: "d", Name: "t", Key: []int{1, 0}, Columns: []cdc.Column{{Name: "ID"}, {Name: "site"}, {Name: "day"}, {Name: "note"}}}

func update() cdc.Change {
	return cdc.Change{
		Op: cdc.OpUpdate, Table: visits, Time: time.Unix(7, 0),
		Before: cdc.NewRow(visits, cdc.Int(1), cdc.Text("a"), cdc.NewValue(cdc.KindDate, "2024-05-06"), cdc.Null()),
		After:  cdc.NewRow(visits, cdc.Int(1), cdc.Text("a"), cdc.NewValue(cdc.KindDate, "0000-00-00"), cdc.Text("x")),
		Binlog: cdc.Binlog{File: "log.1", Offset: 4, GTID: "uuid:5", XID: 9, TxRow: 2, ServerID: 1, ThreadID: 3},
	}
}

func TestEncoderOptions(t *testing.T) {
	const start, data = head + `"type":"update","ts":7,`, `"data":{"ID":1,"site":"a"`
	for config, want := range map[*maxwell.EncoderConfig]string{
		{GTID: true}: `"xid":9,"xoffset":2,"gtid":"uuid:5",` + data + `,"day":"0000-00-00","note":"x"},"old":{"day":"2024-05-06","note":null}}`,
		{OmitCommitInfo: true, ZeroDatesAsNull: true}:                  data + `,"day":null,"note":"x"},"old":{"day":"2024-05-06","note":null}}`,
		{OmitCommitInfo: true, ZeroDatesAsNull: true, OmitNulls: true}: data + `,"note":"x"},"old":{"day":"2024-05-06"}}`,
	} {
		assert.Equal(t, []string{start + want}, reference.Encode(t, maxwell.NewEncoder(*config), update()))
	}
}

func TestTruncateIsPrintedOnlyOnRequest(t *testing.T) {
	truncate := cdc.Change{Op: cdc.OpTruncate, Table: visits}
	assert.Empty(t, reference.Encode(t, maxwell.NewEncoder(maxwell.EncoderConfig{SchemaChanges: true}), truncate, cdc.Change{Op: 99, Table: visits}))
	assert.Equal(t, []string{head + `"type":"truncate","ts":0,"data":{}}`}, reference.Encode(t, maxwell.NewEncoder(maxwell.EncoderConfig{Truncates: true}), truncate))
}

func TestKeys(t *testing.T) {
	const key = head + `"pk.site":"a","pk.id":1}`
	old, keyless := update().Before, &cdc.Table{Name: "t", Columns: visits.Columns}
	for _, test := range []struct {
		change cdc.Change
		want   string
	}{
		{update(), key},
		{cdc.Change{Op: cdc.OpDelete, Table: visits, Before: old}, key},
		{cdc.Change{Op: cdc.OpUpdate, Table: visits, Before: old, After: cdc.NewRow(visits, cdc.Int(2))}, head + `"pk.site":"a","pk.id":2}`},
		{cdc.Change{Op: cdc.OpInsert, Table: keyless, After: cdc.NewRow(keyless, cdc.Int(1))}, ""},
		{cdc.Change{Op: cdc.OpSnapshotStart, Table: visits}, ""},
	} {
		got, err := maxwell.NewEncoder(maxwell.EncoderConfig{}).AppendKey(nil, &test.change)
		require.NoError(t, err)
		assert.Equal(t, test.want, string(got))
	}
}
