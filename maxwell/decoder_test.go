package maxwell_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/debezium"
	"github.com/dimflow/dimflow/internal/testenv/reference"
	"github.com/dimflow/dimflow/maxwell"
)

const head = `{"database":"d","table":"t",`

func newDecoder() cdc.Decoder { return maxwell.NewDecoder(maxwell.DecoderConfig{}) }

func wantNone(_, _ string) bool { return false }

var rowMessages = map[string]string{
	head + `"type":"insert","data":{"id":9007199254740993,"price":200.00,"f":1.0E15,"a":null,"b":"null"}}`: `insert d.t {"id":9007199254740993,"price":200.00,"f":1.0E15,"a":null,"b":"null"}`,
	`{ "data" : { "j" : { "k" : [ 1, "x y" ] }, "s" : [ "\uD83D\uDE80" ] }, "extra" : [ {} ],
	  "type" : "delete", "table" : "\u0074", "database" : "d" }`: `delete d.t {"j":{"k":[1,"x y"]},"s":["🚀"]}`,
	head + `"type":"insert","data":{"type":"delete","table":"u","data":{"old":1}}}`: `insert d.t {"type":"delete","table":"u","data":{"old":1}}`,
	head + `"type":"update","old":{"b":null,"id":1},"data":{"id":2,"a":3,"b":4}}`:   `update d.t {"id":1,"a":3,"b":null} {"id":2,"a":3,"b":4}`,
	head + `"type":"update","data":{"a":3,"id":1}}`:                                 `update d.t {"a":3,"id":1} {"a":3,"id":1}`,
	head + `"type":"update","data":{"id":1},"old":null}`:                            `update d.t {"id":1} {"id":1}`,
	head + `"type":"update","data":{"id":1},"old":{"now_null":"x"}}`:                `update d.t {"id":1,"now_null":"x"} {"id":1,"now_null":null}`,
	head + `"type":"bootstrap-start","data":{}}`:                                    `snapshot-start d.t`,
	head + `"type":"bootstrap-insert","data":{"id":1}}`:                             `read d.t {"id":1}`,
	head + `"type":"bootstrap-complete"}`:                                           `snapshot-end d.t`,
	head + `"type":"truncate"}`:                                                     `truncate d.t`,
}

func TestDecodeRows(t *testing.T) {
	for message, want := range rowMessages {
		assert.Equal(t, []string{want}, reference.Describe(reference.Decode(t, newDecoder(), message)))
	}
}

func TestDecodeKinds(t *testing.T) {
	c := reference.Decode(t, newDecoder(), head+`"type":"insert","data":{"a":1,"b":1.50,"c":1E-30,"d":"1","e":true,"f":[],"g":null}}`)[0]
	for i, want := range []cdc.Kind{cdc.KindInt, cdc.KindDecimal, cdc.KindFloat, cdc.KindText, cdc.KindBool, cdc.KindJSON, cdc.KindNull, cdc.KindAbsent} {
		assert.Equal(t, want, c.After.Value(i).Kind())
	}
}

func TestDecodeTime(t *testing.T) {
	for ts, want := range map[string]time.Time{
		"1714554000": time.Unix(1714554000, 0), "1714554000.123456": time.UnixMicro(1714554000123456),
		"1714554000123": time.UnixMilli(1714554000123), "null": {}, "1e999": {},
	} {
		assert.Equal(t, want.UTC(), reference.Decode(t, newDecoder(), head+`"type":"insert","data":{},"ts":`+ts+`}`)[0].Time, ts)
	}
}

func TestDecodeRefusesBadMessages(t *testing.T) {
	for message, want := range map[string]string{
		head + `"data":{"id":"secret"}}`:                             `maxwell: byte 1: field "type" is missing, and must be a string`,
		`{"table":"t","type":"insert","data":{}}`:                    `field "database" is missing`,
		`{"database":"d","table":7,"type":"insert"}`:                 `byte 25: field "table" is an integer, and must be a string`,
		head + `"type":"secret","data":{}}`:                          `byte 36: field "type" is none of Maxwell's`,
		head + `"type":"","data":{}}`:                                `field "type" is none of Maxwell's`,
		head + `"type":"insert"}`:                                    `field "data" is missing, and must be an object`,
		head + `"type":"insert","data":"secret"}`:                    `field "data" is a string`,
		head + `"type":"update","data":{},"old":["secret"]}`:         `field "old" is an array`,
		head + `"type":"insert","data":{"id":"secret","ID":2}}`:      `column "ID" appears twice`,
		head + `"type":"update","data":{"a":1},"old":{"a":2,"a":3}}`: `column "a" appears twice`,
		head + `"type":"insert","data":` + wideRow(4097) + `}`:       `a row has more than 4096 columns`,
	} {
		kept := []cdc.Change{{Op: cdc.OpRead}}
		got, err := newDecoder().Decode(kept, []byte(message), nil)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
		assert.Equal(t, kept, got)
	}
}

func wideRow(columns int) string {
	fields := make([]string, columns)
	for i := range fields {
		fields[i] = fmt.Sprintf(`"c%d":%d`, i, i)
	}
	return "{" + strings.Join(fields, ",") + "}"
}

func TestDecodeAtMySQLsLimits(t *testing.T) {
	document := strings.Repeat("[", 100) + strings.Repeat("]", 100)
	changes := reference.Decode(t, newDecoder(),
		head+`"type":"insert","data":{"j":`+document+`}}`,
		head+`"type":"update","data":`+wideRow(4096)+`,"old":`+wideRow(4096)+`}`)
	assert.Equal(t, document, changes[0].After.Get("j").String())
	assert.Equal(t, cdc.Int(4095), changes[1].Before.Value(4095))
}

func TestLayoutsAreSharedAndBounded(t *testing.T) {
	decoder := newDecoder()
	changes := reference.Decode(t, decoder, head+`"type":"insert","data":{"a":1}}`, head+`"type":"insert","data":{"b":1}}`, head+`"type":"delete","data":{"a":2}}`)
	assert.Same(t, changes[0].Table, changes[2].Table)
	assert.NotSame(t, changes[0].Table, changes[1].Table)

	wide := wideRow(4000)
	for i := range 40 { // More than the cache may keep.
		reference.Decode(t, decoder, fmt.Sprintf(`{"database":"d","table":"t%d","type":"insert","data":%s}`, i, wide))
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	assert.Less(t, memory.HeapAlloc, uint64(20<<20))
	runtime.KeepAlive(decoder)
}

func TestDecodeDDL(t *testing.T) {
	var rename string
	for _, line := range reference.Lines(t, "ddl/maxwell-ddl.jsonl") {
		if strings.Contains(line, "RENAME") {
			rename = line
		}
	}
	for name, want := range map[string]int{"people": 1, "members": 1, "other": 0} {
		changes, err := newDecoder().Decode(nil, []byte(rename), func(_, table string) bool { return table == name })
		require.NoError(t, err)
		assert.Len(t, changes, want, name)
	}
	c := reference.Decode(t, newDecoder(), rename)[0]
	assert.Equal(t, cdc.AlterTable, c.Schema.Action)
	assert.Equal(t, "ref_ddl.people", c.Schema.Old.String())
	assert.Equal(t, "ref_ddl.members", c.Table.String())
	assert.Equal(t, []int{1}, c.Table.Key)
	assert.Equal(t, cdc.Column{Name: "full_name", Type: cdc.TypeVarChar, Charset: "utf8mb4"}, c.Table.Columns[2])
}

func TestDecodeAllocations(t *testing.T) {
	messages, decoder, changes := mostlyFacts()[:500], newDecoder(), make([]cdc.Change, 0, 1)
	decodeAll := func(tables cdc.TableFilter) float64 {
		return testing.AllocsPerRun(2, func() {
			for _, message := range messages {
				if _, err := decoder.Decode(changes, message, tables); err != nil {
					t.Fatal(err)
				}
			}
		}) / float64(len(messages))
	}
	assert.Zero(t, decodeAll(wantNone))
	assert.Less(t, decodeAll(nil), 0.03)
	for i, message := range messages {
		messages[i] = append(fmt.Appendf(nil, `{"position":"log.1:%d","gtid":"3e11fa47-71ca-11e1-9e33-c80aa9429562:%d",`, i, i), message[1:]...)
	}
	assert.Less(t, decodeAll(nil), 0.05)
}

func FuzzDecode(f *testing.F) {
	seeds := append(reference.Lines(f, "ddl/maxwell-ddl.jsonl"), reference.Lines(f, "orders/maxwell-all-options.jsonl")[:8]...)
	for message := range rowMessages {
		seeds = append(seeds, message)
	}
	other, err := debezium.NewEncoder(debezium.EncoderConfig{Schema: true, SchemaChanges: true})
	require.NoError(f, err)
	reference.Fuzz(f, newDecoder, seeds, other, maxwell.NewEncoder(maxwell.EncoderConfig{SchemaChanges: true, PrimaryKeys: true, BinlogPosition: true}))
}

// A decoder that has met a table takes a shorter way through its messages.
func TestADecoderThatKnowsTheTableJudgesAsANewOne(t *testing.T) {
	const message = `{"database":"d","table":"t","type":"update","ts":1,"xid":2,"commit":true,"primary_key_columns":["id"],` +
		`"data":{"id":-1.5,"a_name_too_long_for_a_word":"李\n","n":0,"m":10.50,"b":null,"c":{"d":[true]},"e":"text"},"old":{"b":"x"}}`
	warm := newDecoder()
	for i := range len(message) {
		for _, text := range []string{"", " ", `"`, ",", "}", "{", "\\", "0", "x", "\xff", "\n", `,"b":1`} {
			for _, edited := range []string{message[:i] + text + message[i+1:], message[:i] + text + message[i:], message[:i] + text} {
				reference.Decode(t, warm, message)
				want, wantErr := newDecoder().Decode(nil, []byte(edited), nil)
				if got, err := warm.Decode(nil, []byte(edited), nil); err != nil || wantErr != nil {
					require.Equal(t, fmt.Sprint(wantErr), fmt.Sprint(err), edited)
				} else {
					require.Equal(t, want, got, edited)
				}
			}
		}
	}
}
