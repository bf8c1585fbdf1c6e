package cdc_test

import (
	"errors"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/debezium"
	"github.com/dimflow/dimflow/maxwell"
)

func TestJSONGoesByTheRowsOwnLayout(t *testing.T) {
	id, qty, name := cdc.Column{Name: "id", Type: cdc.TypeInt}, cdc.Column{Name: "qty", Type: cdc.TypeInt}, cdc.Column{Name: "name"}
	table := &cdc.Table{Database: "d", Name: "t", Columns: []cdc.Column{id, qty}, Key: []int{0}}
	wider := &cdc.Table{Database: "d", Name: "t", Columns: []cdc.Column{id, qty, name}, Key: []int{0}}
	reordered := &cdc.Table{Columns: []cdc.Column{name, qty, id}}
	narrower := &cdc.Table{Columns: []cdc.Column{id}}
	one, five, six, tea := cdc.Int(1), cdc.Int(5), cdc.Int(6), cdc.Text("tea")

	toMaxwell := maxwell.NewEncoder(maxwell.EncoderConfig{PrimaryKeys: true})
	toDebezium, err := debezium.NewEncoder(debezium.EncoderConfig{})
	require.NoError(t, err)
	withSchema, err := debezium.NewEncoder(debezium.EncoderConfig{Schema: true})
	require.NoError(t, err)
	for _, test := range []struct {
		change            cdc.Change
		maxwell, debezium string
	}{
		{
			cdc.Change{Op: cdc.OpInsert, After: cdc.NewRow(wider, one, five, tea)},
			`"data":{"id":1,"qty":5,"name":"tea"}}`, `{"before":null,"after":{"id":1,"qty":5,"name":"tea"},`,
		},
		{
			cdc.Change{Op: cdc.OpDelete, Before: cdc.NewRow(reordered, tea, five, one)},
			`"data":{"name":"tea","qty":5,"id":1}}`, `{"before":{"name":"tea","qty":5,"id":1},"after":null,`,
		},
		{
			cdc.Change{Op: cdc.OpUpdate, Before: cdc.NewRow(table, one, five), After: cdc.NewRow(reordered, tea, six, one)},
			`"data":{"name":"tea","qty":6,"id":1},"old":{"qty":5}}`, `{"before":{"qty":5,"id":1},"after":{"name":"tea","qty":6,"id":1},`,
		},
		{
			cdc.Change{Op: cdc.OpUpdate, Before: cdc.NewRow(table, one), After: cdc.NewRow(reordered, tea, six)},
			`"data":{"name":"tea","qty":6,"id":1}}`, `{"before":{"id":1},"after":{"name":"tea","qty":6,"id":1},`,
		},
		{
			cdc.Change{Op: cdc.OpUpdate, Before: cdc.NewRow(reordered, tea, five, one), After: cdc.NewRow(table, one, six)},
			`"data":{"id":1,"qty":6},"old":{"qty":5}}`, `{"before":{"id":1,"qty":5},"after":{"id":1,"qty":6},`,
		},
		{cdc.Change{Op: cdc.OpInsert, After: cdc.NewRow(narrower, one)}, `"data":{"id":1}}`, `{"before":null,"after":{"id":1},`},
	} {
		c := &test.change
		c.Table = table
		text := func(message []byte, err error) string {
			require.NoError(t, err)
			return string(message)
		}
		assert.Equal(t, `{"database":"d","table":"t","type":"`+c.Op.String()+`","ts":0,"primary_key":[1],`+test.maxwell, text(toMaxwell.Append(nil, c)))
		assert.Equal(t, `{"database":"d","table":"t","pk.id":1}`, text(toMaxwell.AppendKey(nil, c)))
		assert.Contains(t, text(toDebezium.Append(nil, c)), test.debezium)
		assert.Equal(t, `{"id":1}`, text(toDebezium.AppendKey(nil, c)))
		assert.Contains(t, text(withSchema.Append(nil, c)), `"payload":`+test.debezium)
		assert.Contains(t, string(c.Reject(errors.New("no")).Record), regexp.MustCompile(`"data":{.*?}`).FindString(test.maxwell))
	}
}

func TestJSONOfAnUnloggedChangeIsNothing(t *testing.T) {
	c := &cdc.Change{Op: cdc.OpUnlogged, Table: &cdc.Table{Name: "t", Columns: []cdc.Column{{Name: "id"}}, Key: []int{0}}, Unlogged: &cdc.Unlogged{}}
	toDebezium, err := debezium.NewEncoder(debezium.EncoderConfig{Schema: true, SchemaChanges: true, Truncates: true})
	require.NoError(t, err)
	for _, encoder := range []cdc.KeyEncoder{toDebezium, maxwell.NewEncoder(maxwell.EncoderConfig{SchemaChanges: true, Truncates: true})} {
		for _, encode := range []func([]byte, *cdc.Change) ([]byte, error){encoder.Append, encoder.AppendKey} {
			message, err := encode(nil, c)
			require.NoError(t, err)
			assert.Empty(t, message)
		}
	}
}
