package debezium_test

import (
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

const head = `{"source":{"db":"d","table":"t"},`

const (
	unavailable      = `"__debezium_unavailable_value"`
	unavailableBytes = `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`
)

func newDecoder() cdc.Decoder { return debezium.NewDecoder(debezium.DecoderConfig{}) }

var envelopes = map[string][]string{
	head + `"op":"r","before":null,"after":{"id":1,"price":"B88=","ok":true}}`:                            {`read d.t {"id":1,"price":"B88=","ok":true}`},
	head + `"op":"u","before":{"a":1,"id":2},"after":{"id":2,"a":null}}`:                                  {`update d.t {"id":2,"a":1} {"id":2,"a":null}`},
	head + `"op":"u","before":{"id":2},"after":{"a":3}}`:                                                  {`update d.t {"id":2} {"a":3}`},
	head + `"op":"u","before":null,"after":{"id":2}}`:                                                     {`update d.t {"id":2}`},
	`{"source":{"db":null,"table":"t"},"op":"c","after":{"id":1}}`:                                        {`insert t {"id":1}`},
	head + `"op":"u","before":{"id":1,"a":` + unavailable + `},"after":{"id":1,"a":` + unavailable + `}}`: {`update d.t {"id":1} {"id":1}`},
	head + `"op":"u","after":{"id":1,"a":` + unavailableBytes + `}}`:                                      {`update d.t {"id":1}`},
	head + `"op":"d","before":{"id":1},"after":null}`:                                                     {`delete d.t {"id":1}`},
	head + `"op":"t","before":null,"after":null}`:                                                         {`truncate d.t`},
	`{"payload":` + head + `"op":"c","after":{"payload":1}},"schema":null}`:                               {`insert d.t {"payload":1}`},
	head + `"databaseName":"d","ddl":"/* app */ truncate t","tableChanges":[]}`:                           {`truncate d.t`},
	head + `"databaseName":"e","ddl":"DROP DATABASE e","tableChanges":[]}`:                                {`schema e`},
	head + `"ddl":"DROP TABLE u","tableChanges":[{"id":"\"d\".\"u\"","table":null}]}`:                     {`schema d.u`},
	head + `"databaseName":"","ddl":"SET character_set_server=utf8mb4"}`:                                  nil,
	`{"schema":null,"payload":null}`:                                                                      nil,
	`{"ts_ms":1714554000000}`:                                                                             nil,
	`{"schema":{},"payload":{"status":"BEGIN","id":"file=x"}}`:                                            nil,
}

func TestDecodeEnvelopes(t *testing.T) {
	for message, want := range envelopes {
		assert.Equal(t, want, reference.Describe(reference.Decode(t, newDecoder(), message)), message)
	}
}

func TestDecodeOrigin(t *testing.T) {
	changes := reference.Decode(t, newDecoder(), reference.Lines(t, "orders/flink.jsonl")...)
	assert.Equal(t, time.UnixMilli(1798218004156).UTC(), changes[0].Time)
	assert.Zero(t, changes[0].Binlog)
	assert.Equal(t, time.UnixMilli(1798218008000).UTC(), changes[8].Time)
	assert.Equal(t, cdc.Binlog{File: "mysql-bin.000001", Offset: 111089, ServerID: 1, ThreadID: 155}, changes[8].Binlog)
}

// typed returns an insert of one value, whose field has the given schema.
func typed(schema, value string) string {
	return `{"schema":{"fields":[{"field":"after","fields":[{"field":"v",` + schema + `}]}]},"payload":` + head + `"op":"c","after":{"v":` + value + `}}}`
}

const (
	decimal   = `"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`
	date      = `"name":"io.debezium.time.Date"`
	timestamp = `"name":"io.debezium.time.Timestamp"`
	zoned     = `"name":"io.debezium.time.ZonedTimestamp"`
	bits      = `"name":"io.debezium.data.Bits"`
	document  = `"name":"io.debezium.data.Json"`
	point     = `"name":"io.debezium.data.geometry.Point"`
)

var typedValues = []struct{ schema, value, want string }{
	{decimal, `"/w=="`, `-0.01`},
	{decimal, `19.90`, `19.90`},
	{decimal + `,"default":"AQ=="`, `null`, `null`},
	{timestamp, `-1`, `"1969-12-31 23:59:59.999"`},
	{timestamp, `1714554000000`, `"2024-05-01 09:00:00"`},
	{timestamp + `,"parameters":{"__debezium.source.column.type":"DATETIME","__debezium.source.column.length":"2"}`, `0`, `"1970-01-01 00:00:00.00"`},
	{timestamp + `,"parameters":{"__debezium.source.column.type":"DATETIME"}`, `5`, `"1970-01-01 00:00:00.005"`},
	{`"name":"io.debezium.time.MicroTimestamp"`, `0`, `"1970-01-01 00:00:00.000000"`},
	{`"name":"io.debezium.time.MicroTime"`, `-1500000`, `"-00:00:01.500"`},
	{`"name":"org.apache.kafka.connect.data.Time"`, `49509000`, `"13:45:09"`},
	{`"name":"org.apache.kafka.connect.data.Date"`, `-1`, `"1969-12-31"`},
	{zoned, `"2024-07-01T08:00:00.00001+08:00"`, `"2024-07-01 00:00:00.000010"`},
	{`"name":"io.debezium.time.NanoTimestamp"`, `1714554000123456000`, `"2024-05-01 09:00:00.123456"`},
	{`"name":"io.debezium.time.NanoTime"`, `-49509000000000`, `"-13:45:09"`},
	{`"name":"io.debezium.time.IsoDate"`, `"2024-05-06Z"`, `"2024-05-06"`},
	{`"name":"io.debezium.time.IsoTime"`, `"13:45:09.12Z"`, `"13:45:09.120"`},
	{`"name":"io.debezium.time.IsoTimestamp"`, `"1969-05-06T07:08:09Z"`, `"1969-05-06 07:08:09"`},
	{`"name":"io.debezium.time.Year"`, `2024`, `2024`},
	{`"type":"int64","parameters":{"__debezium.source.column.type":"BIGINT UNSIGNED"}`, `-1`, `18446744073709551615`},
	{`"type":"int64"`, `-1`, `-1`},
	{`"name":"io.debezium.data.FloatVector"`, `[1.0]`, `"AACAPw=="`},
	{bits, `"AgE="`, `258`},
	{document, `"{\"a\": [1, 2]}"`, `{"a":[1,2]}`},
	{point, `{"wkb":"AQEAAAAAAAAAAAAIQAAAAAAAABLA","srid":4326}`, `"SRID=4326;POINT (3 -4.5)"`},
	{`"type":"boolean"`, `true`, `1`},
	{`"type":"double","parameters":{"__debezium.source.column.type":"FLOAT"}`, `123.10199737548828`, `123.102`},
	{`"type":"string","name":"com.example.Unknown"`, `"kept"`, `"kept"`},
}

func TestDecodeByTheSchema(t *testing.T) {
	decoder := newDecoder()
	for _, test := range typedValues {
		got := reference.Decode(t, decoder, typed(test.schema, test.value))[0].After.Get("v")
		assert.Equal(t, test.want, string(got.AppendJSON(nil)), test.schema)
	}
}

func TestAPlaceholderIsAbsentWhateverItsType(t *testing.T) {
	for schema, value := range map[string]string{`"type":"string"`: unavailable, document: unavailable, `"type":"bytes"`: unavailableBytes} {
		assert.True(t, reference.Decode(t, newDecoder(), typed(schema, value))[0].After.Get("v").IsAbsent(), schema)
	}
}

func TestFlinksSchemaGivesMaxwellsValues(t *testing.T) {
	lastImages := func(changes []cdc.Change) (images []string) {
		for _, c := range changes {
			if c.Op != cdc.OpRead && c.Op != cdc.OpDelete { // Flink CDC has a delete more for a new key.
				images = append(images, string(c.After.AppendJSON(nil)))
			}
		}
		return images
	}
	assert.Equal(t,
		lastImages(reference.Decode(t, maxwell.NewDecoder(maxwell.DecoderConfig{}), reference.Lines(t, "orders/maxwell.jsonl")...)),
		lastImages(reference.Decode(t, newDecoder(), reference.Lines(t, "orders/flink-with-schema.jsonl")...)))
}

func TestDecodeRefusesBadMessages(t *testing.T) {
	const misfit = `the value of column "v" does not fit the type`
	for message, want := range map[string]string{
		`{"id":1,"name":"secret"}`:                                      `debezium: byte 1: field "source" is missing`,
		`{"source":{"db":"d"},"op":"c","after":{}}`:                     `field "source.table" is missing`,
		head + `"after":{}}`:                                            `field "op" is missing`,
		head + `"op":"secret"}`:                                         `field "op" is none of`,
		head + `"op":"\u0000"}`:                                         `field "op" is none of`,
		head + `"op":"c","after":"secret"}`:                             `field "after" is a string`,
		head + `"op":"d","before":null}`:                                `field "before" is null`,
		head + `"op":"u","before":"secret","after":{}}`:                 `field "before" is a string`,
		head + `"historyRecord":"{\"ddl\":secret"}`:                     `in field "historyRecord": byte 8: malformed JSON`,
		head + `"ddl":"DROP TABLE u","tableChanges":[1]}`:               `is not two quoted names`,
		typed(decimal, `"secret!"`):                                     misfit,
		typed(decimal, `""`):                                            misfit,
		typed(decimal, `"`+strings.Repeat("A", 64)+`"`):                 misfit,
		typed(strings.Replace(decimal, "2", "999999999", 1), `"AQ=="`):  misfit,
		typed(date, `"secret"`):                                         misfit,
		typed(date, `3000000`):                                          misfit,
		typed(timestamp, `9223372036854775807`):                         misfit,
		typed(zoned, `"secret"`):                                        misfit,
		typed(`"name":"io.debezium.time.StructuredDate"`, `{"year":1}`): misfit,
		typed(bits, `"AAAAAAAAAAAA"`):                                   misfit,
		typed(document, `"secret"`):                                     misfit,
		typed(point, `{}`):                                              misfit,
		typed(`"type":"boolean"`, `"secret"`):                           misfit,
	} {
		got, err := newDecoder().Decode(nil, []byte(message), nil)
		require.ErrorContains(t, err, want, message)
		assert.NotContains(t, err.Error(), "secret")
		assert.Empty(t, got)
	}
}

func TestABadMessageDoesNotSpoilItsSchema(t *testing.T) {
	decoder, message := newDecoder(), typed(decimal, `"B88="`)
	_, err := decoder.Decode(nil, []byte(strings.Replace(message, `"op":"c"`, `"op":"d"`, 1)), nil)
	require.Error(t, err)
	assert.Equal(t, "19.99", reference.Decode(t, decoder, message)[0].After.Get("v").String())
}

func TestDecodeFlinksSchemaChanges(t *testing.T) {
	var statements []cdc.Change
	for _, c := range reference.Decode(t, newDecoder(), reference.Lines(t, "ddl/flink-schema-changes.jsonl")...) {
		if !c.Op.IsRow() {
			statements = append(statements, c)
		}
	}
	assert.Equal(t, []string{
		"schema ref_ddl.members", "schema ref_ddl.badges", "schema ref_ddl.old_badges", "truncate ref_ddl.badges", "schema ref_ddl.old_badges",
	}, reference.Describe(statements[6:]))
	rename, create, drop := statements[6], statements[7], statements[10]
	assert.Equal(t, "ref_ddl.people", rename.Schema.Old.String())
	assert.Equal(t, []int{1}, rename.Table.Key)
	assert.Equal(t, cdc.CreateTable, create.Schema.Action)
	assert.Equal(t, cdc.Column{Name: "id", Type: cdc.TypeInt, Unsigned: true, NotNull: true, AutoIncrement: true}, create.Table.Columns[0])
	assert.Equal(t, []string{"gold", "silver"}, create.Table.Columns[1].Labels)
	assert.Equal(t, cdc.Column{Name: "given_at", Type: cdc.TypeDateTime, Scale: 3}, create.Table.Columns[4])
	assert.Equal(t, cdc.DropTable, drop.Schema.Action)
}

func TestDecodeAllocations(t *testing.T) {
	message, decoder, changes := []byte(reference.Lines(t, "orders/flink-with-schema.jsonl")[12]), newDecoder(), make([]cdc.Change, 0, 1)
	assert.Zero(t, testing.AllocsPerRun(100, func() { _, _ = decoder.Decode(changes, message, nil) }))
}

func FuzzDecode(f *testing.F) {
	seeds := reference.Lines(f, "ddl/flink-schema-changes.jsonl")[2:5]
	for message := range envelopes {
		seeds = append(seeds, message)
	}
	for _, test := range typedValues {
		seeds = append(seeds, typed(test.schema, test.value))
	}
	reference.Fuzz(f, newDecoder, seeds, maxwell.NewEncoder(maxwell.EncoderConfig{SchemaChanges: true}),
		newEncoder(f, debezium.EncoderConfig{Schema: true, SchemaChanges: true, Truncates: true}), newEncoder(f, debezium.EncoderConfig{}))
}
