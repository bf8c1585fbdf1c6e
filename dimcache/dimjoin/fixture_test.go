package dimjoin_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/cdctest"
	"github.com/dimflow/dimflow/dimcache/dimjoin"
)

// The fixture was saved inside a transaction, with two of its facts held. Its rows have
// a key of a number and a text, and a value of each kind.
func TestAVersion1StateOpens(t *testing.T) {
	prices := &cdc.Table{Database: "shop", Name: "prices", Key: []int{0, 1}, Complete: true, Columns: []cdc.Column{
		{Name: "size", Type: cdc.TypeDecimal}, {Name: "sku", Type: cdc.TypeVarChar}, {Name: "v"},
	}}
	facts := layout("orders", "id", "size", "sku")
	order := func(id int64, sku string, at cdc.Binlog) cdc.Change {
		return cdc.Change{Op: cdc.OpInsert, Table: facts, After: cdc.NewRow(facts, cdc.Int(id), cdc.Int(7), cdc.Text(sku)), Binlog: at}
	}
	kinds := map[string]cdc.Value{
		"null": cdc.Null(), "int": cdc.Int(-1), "float": cdc.Float(1.5), "decimal": cdc.NewValue(cdc.KindDecimal, "2.50"), "text": cdc.Text("北京"),
		"bytes": cdc.NewValue(cdc.KindBytes, "\x00\xff"), "date": cdc.NewValue(cdc.KindDate, "2024-05-06"), "time": cdc.NewValue(cdc.KindTime, "07:08:09"),
		"datetime": cdc.NewValue(cdc.KindDateTime, "2024-05-06 07:08:09"), "timestamp": cdc.NewValue(cdc.KindTimestamp, "2024-05-06 07:08:09"),
		"json": cdc.NewValue(cdc.KindJSON, `{"a":1}`), "set": cdc.NewValue(cdc.KindSet, "a,b"), "geometry": cdc.NewValue(cdc.KindGeometry, "\x00\x00\x00\x00\x01"),
	}
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS("testdata/v1")))
	db, err := sql.Open("sqlite", filepath.Join(folder, "join.db"))
	require.NoError(t, err)
	defer db.Close()
	query, err := dimjoin.Parse("SELECT o.*, p.v FROM orders o JOIN prices p ON p.size = o.size AND p.sku = o.sku")
	require.NoError(t, err)
	join, err := dimjoin.NewAsOf(t.Context(), query, []*cdc.Table{facts, prices}, db, dimjoin.Config{})
	require.NoError(t, err)
	defer join.Close()
	checkpoint, err := join.Load(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "the source's", string(checkpoint))

	source, sink := new(cdctest.Source), new(cdctest.Sink)
	key := []cdc.Value{cdc.NewValue(cdc.KindDecimal, "7.00"), cdc.Text("北")}
	source.Add(cdc.Change{Op: cdc.OpInsert, Table: prices, After: cdc.NewRow(prices, append(key, cdc.Int(9))...), Binlog: cdc.Binlog{XID: 5, TxRow: 2, LastInTx: true}})
	for sku := range kinds {
		source.Add(order(3, sku, cdc.Binlog{LastInTx: true}))
	}
	source.End()
	require.NoError(t, join.Run(t.Context(), source, sink, cdc.RunConfig{}))
	joined := sink.Changes()
	require.Len(t, joined, 2+len(kinds))
	assert.Equal(t, []string{`{"id":1,"size":7,"sku":"decimal","v":2.50}`, `{"id":2,"size":7,"sku":"北","v":9}`}, lines(t, joined[:2], false))
	assert.Equal(t, "mysql-bin.000003:5000000000", joined[0].Position.String())
	assert.Equal(t, time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC), joined[0].Time)
	assert.Equal(t, []int{0}, joined[0].Table.Key)
	for _, c := range joined[2:] {
		assert.Equal(t, kinds[c.After.Get("sku").String()], c.After.Get("v"))
	}
	assert.Zero(t, join.Stats().Inexact)
}
