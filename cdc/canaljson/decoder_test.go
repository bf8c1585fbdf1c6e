package canaljson_test

import (
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/canaljson"
	"github.com/dimflow/dimflow/internal/testenv/reference"
	"github.com/dimflow/dimflow/maxwell"
)

func ExampleDecoder() {
	const message = `{"database":"shop","table":"orders","type":"UPDATE","isDdl":false,"pkNames":["id"],
		"data":[{"id":"1","price":"200.00"},{"id":"2","price":"19.99"}],"old":[{"price":"100.00"},{"price":"9.99"}]}`

	changes, err := canaljson.NewDecoder(canaljson.DecoderConfig{}).Decode(nil, []byte(message), nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, c := range changes {
		fmt.Println(c.Op, c.Table, c.After.Get("id"), c.Before.Get("price"), c.After.Get("price"))
	}
	// Output:
	// update shop.orders 1 100.00 200.00
	// update shop.orders 2 9.99 19.99
}

const head = `{"database":"d","table":"t",`

func newDecoder() cdc.Decoder { return canaljson.NewDecoder(canaljson.DecoderConfig{}) }

var messages = map[string][]string{
	head + `"type":"INSERT","data":[{"id":"1","a":null},{"id":"2"}],"old":null}`:                             {`insert d.t {"id":"1","a":null}`, `insert d.t {"id":"2"}`},
	head + `"type":"UPDATE","old":[{"a":"x"}],"data":[{"id":"1"}]}`:                                          {`update d.t {"id":"1","a":"x"} {"id":"1","a":null}`},
	head + `"type":"DELETE","old":[{"id":"1"}],"data":[]}`:                                                   {`delete d.t {"id":"1"}`},
	head + `"type":"DELETE","old":[{"id":"2"}],"data":[{"id":"1"}]}`:                                         {`delete d.t {"id":"1"}`},
	`{"old":[{"id":8}],"data":null,"type":"DELETE","database":null,"table":"t"}`:                             {`delete t {"id":8}`},
	head + `"type":"XACOMMIT","isDdl":false,"data":null,"sql":"XA COMMIT X'61',X'',1"}`:                      nil,
	head + `"type":"XAROLLBACK","isDdl":false,"data":null}`:                                                  nil,
	head + `"type":"MHEARTBEAT"}`:                                                                            nil,
	`{"database":"","table":"","isDdl":false,"type":"TIDB_WATERMARK","data":null,"_tidb":{"watermarkTs":5}}`: nil,
	head + `"type":"UPDATE","old":[{"a":null},null],"data":[{"id":"1","a":"x"},{"id":"2"}]}`:                 {`update d.t {"id":"1","a":null} {"id":"1","a":"x"}`, `update d.t {"id":"2"} {"id":"2"}`},
	head + `"type":"UPDATE","data":[{"id":"1"}]}`:                                                            {`update d.t {"id":"1"} {"id":"1"}`},
	head + `"type":"DELETE","data":[{"id":"1"}],"pkNames":null,"mysqlType":null}`:                            {`delete d.t {"id":"1"}`},
	head + `"type":"INIT","data":[{"id":"1"}]}`:                                                              {`read d.t {"id":"1"}`},
	head + `"type":"TRUNCATE","isDdl":true,"data":null,"sql":"TRUNCATE TABLE t"}`:                            {`truncate d.t`},
	head + `"type":"TRUNCATE","isDdl":true}`:                                                                 {`truncate d.t`},
	head + `"type":"CINDEX","isDdl":true,"sql":"-- why\nCREATE UNIQUE INDEX i ON t (a)"}`:                    {`schema d.t`},
	head + `"type":"QUERY","isDdl":true,"sql":"DROP SCHEMA d"}`:                                              {`schema d`},
	head + `"type":"QUERY","isDdl":false,"sql":"UPDATE t SET a = 1"}`:                                        nil,
	head + `"type":"INSERT","data":[]}`:                                                                      nil,
}

func TestDecodeMessages(t *testing.T) {
	for message, want := range messages {
		assert.Equal(t, want, reference.Describe(reference.Decode(t, newDecoder(), message)), message)
	}
}

func TestDecodeKeyAndTime(t *testing.T) {
	c := reference.Decode(t, newDecoder(), head+`"type":"DELETE","es":1714554000000,"ts":1,"pkNames":["B","a"],"data":[{"a":"1","b":"2"}]}`)[0]
	assert.Equal(t, []int{1, 0}, c.Table.Key)
	assert.Equal(t, time.Unix(1714554000, 0).UTC(), c.Time)
	assert.True(t, c.After.IsZero())
}

func typed(declared, value string) string {
	return head + `"type":"INSERT","mysqlType":{"v":"` + declared + `"},"data":[{"v":` + value + `}]}`
}

var typedValues = []struct{ declared, value, want string }{
	{"bigint(20) unsigned", `"18446744073709551615"`, `18446744073709551615`},
	{"INTEGER", `"-1"`, `-1`},
	{"decimal(10,2)", `"200.00"`, `200.00`},
	{"year(4)", `"0000"`, `0`},
	{"int", `"?"`, `"?"`},
	{"varchar(10)", `"007"`, `"007"`},
	{"datetime(3)", `"2024-05-06 07:08:09.123"`, `"2024-05-06 07:08:09.123"`},
	{"blob", `"Êþ\u0000"`, `"yv4A"`},
	{"json", `"{\"a\": [1, 2]}"`, `{"a":[1,2]}`},
	{"enum('a,b','it''s')", `"2"`, `"it's"`},
	{"enum('1','0')", `"0"`, `""`},
	{"enum('yes','no')", `"no"`, `"no"`},
	{"set('red','green','blue')", `"5"`, `["red","blue"]`},
	{"set('red')", `"0"`, `[]`},
	{"set('red')", `null`, `null`},
}

func TestDecodeByMySQLType(t *testing.T) {
	decoder := newDecoder()
	for _, test := range typedValues {
		got := reference.Decode(t, decoder, typed(test.declared, test.value))[0].After.Get("v")
		assert.Equal(t, test.want, string(got.AppendJSON(nil)), test.declared)
	}
}

func TestDecodeRefusesBadMessages(t *testing.T) {
	for message, want := range map[string]string{
		head + `"type":"SECRET"}`:                              `canal: byte 36: field "type" is none of Canal's`,
		head + `"type":"INSERT","data":{"id":"SECRET"}}`:       `field "data" is an object, and must be an array`,
		head + `"type":"INSERT","data":[{"id":"1"},"SECRET"]}`: `field "data[]" is a string`,
		head + `"type":"UPDATE","data":[{},{}],"old":[{}]}`:    `field "old" has fewer rows`,
		head + `"type":"UPDATE","data":[{}],"old":[{},{}]}`:    `field "old" has more rows`,
		head + `"type":"UPDATE","data":[{}],"old":["SECRET"]}`: `field "old[]" is a string`,
		typed("blob", `"SECRET李"`):                             `column "v" does not fit`,
		typed("enum('a')", `"2"`):                              `column "v" does not fit`,
		typed("set('a')", `"2"`):                               `column "v" does not fit`,
	} {
		got, err := newDecoder().Decode(nil, []byte(message), nil)
		require.ErrorContains(t, err, want, message)
		assert.NotContains(t, err.Error(), "SECRET")
		assert.Empty(t, got)
	}
}

func FuzzDecode(f *testing.F) {
	var seeds []string
	for message := range messages {
		seeds = append(seeds, message)
	}
	for _, test := range typedValues {
		seeds = append(seeds, typed(test.declared, test.value))
	}
	reference.Fuzz(f, newDecoder, seeds, maxwell.NewEncoder(maxwell.EncoderConfig{SchemaChanges: true, PrimaryKeys: true}))
}
