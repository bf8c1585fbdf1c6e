package tableprocess_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/maxwell"
)

func decode(t *testing.T, fields string) *cdc.Change {
	t.Helper()
	changes, err := maxwell.NewDecoder(maxwell.DecoderConfig{}).Decode(nil, []byte(`{"database":"edu","table":"T",`+fields+`}`), nil)
	require.NoError(t, err)
	return &changes[0]
}

func route(t *testing.T, config tableprocess.RouterConfig, c *cdc.Change) (lines string) {
	t.Helper()
	router, err := tableprocess.NewRouter(config)
	require.NoError(t, err)
	routed, err := router.Route(nil, c, new(cdc.RowBuilder))
	if err != nil {
		return err.Error()
	}
	for _, c := range routed {
		lines += fmt.Sprintf("%s %s %s %s;", c.Op, c.Table.Name, c.Before.AppendJSON(nil), c.After.AppendJSON(nil))
	}
	return lines
}

func TestRouteProjects(t *testing.T) {
	config := tableprocess.RouterConfig{Rules: []tableprocess.Rule{rule("t", "d", "id, type,sink_table", "")}}
	for fields, want := range map[string]string{
		`"type":"insert","data":{"ID":9007199254740993,"type":200.00,"sink_table":["a"],"x":1}`: `insert D {} {"ID":"9007199254740993","TYPE":"200.00","SINK_TABLE":"[\"a\"]"};`,
		`"type":"insert","data":{"id":1,"type":"null","sink_table":null}`:                       `insert D {} {"ID":"1","TYPE":"null","SINK_TABLE":null};`,
		`"type":"bootstrap-insert","data":{"id":1}`:                                             `read D {} {"ID":"1","TYPE":null,"SINK_TABLE":null};`,
		`"type":"update","data":{"type":"a","id":1}`:                                            `update D {} {"ID":"1","TYPE":"a"};`,
		`"type":"update","data":{"id":2},"old":{"id":1}`:                                        `update D {"ID":"1"} {"ID":"2"};`,
		`"type":"delete","data":{"id":1,"type":"a"}`:                                            `delete D {"ID":"1"} {};`,
		`"type":"bootstrap-complete","data":{}`:                                                 `snapshot-end D {} {};`,
	} {
		assert.Equal(t, want, route(t, config, decode(t, fields)))
	}
	assert.Contains(t, route(t, config, decode(t, `"type":"update","data":{"type":"secret"}`)), "does not carry its key column ID")
}

func TestRouteTreatsColumnsThatAChangeLacks(t *testing.T) {
	config := tableprocess.RouterConfig{
		Rules:  []tableprocess.Rule{rule("t", "d", "id,mine", ""), rule("other", "d", "id,theirs", "")},
		Stored: []dim.Table{{Name: "D", Columns: []string{"ID", "OLD", "MINE", "THEIRS"}, Key: []string{"ID"}}},
	}
	update := decode(t, `"type":"update","data":{"id":1,"old":"x","theirs":"y"}`)
	assert.Equal(t, `update D {} {"ID":"1","OLD":null};`, route(t, config, update))

	config.Routing = tableprocess.Routing{KeepUnnamedColumns: true, AbsentIsNull: true}
	assert.Equal(t, `update D {} {"ID":"1","MINE":null};`, route(t, config, update))

	update.Table.Complete = true
	assert.Equal(t, `update D {} {"ID":"1"};`, route(t, config, update), "MySQL's layout has no such column, so what it held stays")
}

func TestRouteFiltersAndRefuses(t *testing.T) {
	insert := decode(t, `"type":"insert","data":{"id":1}`)
	config := tableprocess.RouterConfig{Rules: []tableprocess.Rule{rule("t", "d1", "id", ""), rule("t", "d2", "id", "")}}
	config.Databases = []string{"x", " ED*"}
	assert.Equal(t, `insert D1 {} {"ID":"1"};insert D2 {} {"ID":"1"};`, route(t, config, insert))
	config.Databases = []string{"edu_*"}
	assert.Empty(t, route(t, config, insert))

	_, bad := tableprocess.Validate([]tableprocess.Rule{rule("t", "d", "", "")})
	assert.Contains(t, route(t, tableprocess.RouterConfig{Refused: bad}, insert), "sink_columns is empty")
}

func TestRouteAllocatesLessThanOncePerHundredRows(t *testing.T) {
	router, err := tableprocess.NewRouter(tableprocess.RouterConfig{Rules: []tableprocess.Rule{rule("t", "d", "id,name", "")}})
	require.NoError(t, err)
	c := decode(t, `"type":"update","data":{"id":1,"name":"new"},"old":{"name":"old"}`)
	var rows cdc.RowBuilder
	var routed []cdc.Change
	assert.LessOrEqual(t, testing.AllocsPerRun(10, func() {
		for range 1000 {
			router.Wants("edu", "order_detail")
			router.MovesRow(c, false)
			routed, _ = router.Route(routed[:0], c, &rows)
		}
	}), 10.0)
	assert.Len(t, routed, 1)
}
