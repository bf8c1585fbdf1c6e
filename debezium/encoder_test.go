package debezium_test

import (
	"encoding/base64"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/debezium"
	"github.com/dimflow/dimflow/internal/testenv/reference"
	"github.com/dimflow/dimflow/maxwell"
)

func newEncoder(t testing.TB, config debezium.EncoderConfig) *debezium.Encoder {
	encoder, err := debezium.NewEncoder(config)
	require.NoError(t, err)
	return encoder
}

// relay returns what a consumer makes of our messages.
func relay(t *testing.T, config debezium.EncoderConfig, changes ...cdc.Change) []cdc.Change {
	return reference.Decode(t, newDecoder(), reference.Encode(t, newEncoder(t, config), changes...)...)
}

// insertOf returns the insert of one value into a table of one column.
func insertOf(column cdc.Column, text string) cdc.Change {
	column.Name = "v"
	table := &cdc.Table{Database: "d", Name: "t", Columns: []cdc.Column{column}}
	return cdc.Change{Op: cdc.OpInsert, Table: table, After: cdc.NewRow(table, cdc.NewValue(column.Type.Kind(), text))}
}

func TestConfigIsChecked(t *testing.T) {
	_, err := debezium.NewEncoder(debezium.EncoderConfig{Decimals: 9})
	assert.ErrorContains(t, err, "EncoderConfig.Decimals")
	_, err = debezium.NewEncoder(debezium.EncoderConfig{ColumnTypes: true})
	assert.ErrorContains(t, err, "EncoderConfig.ColumnTypes")
}

func TestDecimalModeAsText(t *testing.T) {
	var mode debezium.DecimalMode
	require.NoError(t, mode.UnmarshalText([]byte("Numeric")))
	assert.Equal(t, debezium.DecimalNumeric, mode)
	text, err := debezium.DecimalString.MarshalText()
	require.NoError(t, err)
	assert.Equal(t, "string", string(text))
}

func TestPreciseDecimalsAreJavasBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		// Near a power of two, where a byte more is needed.
		n := new(big.Int).Lsh(big.NewInt(1), random.UintN(215))
		if n.Add(n, big.NewInt(random.Int64N(3)-1)); random.IntN(2) == 0 {
			n.Neg(n)
		}
		scale := random.IntN(31)
		text := new(big.Rat).SetFrac(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale)
		insert := insertOf(cdc.Column{Type: cdc.TypeDecimal, Length: 65, Scale: scale}, text)

		size := n.BitLen()/8 + 1
		if n.Sign() < 0 {
			size = new(big.Int).Not(n).BitLen()/8 + 1
		}
		want := new(big.Int).Mod(n, new(big.Int).Lsh(big.NewInt(1), uint(8*size))).FillBytes(make([]byte, size))
		require.Equal(t, base64.StdEncoding.EncodeToString(want), relay(t, debezium.EncoderConfig{}, insert)[0].After.Get("v").String(), text)
		require.Equal(t, text, relay(t, debezium.EncoderConfig{Schema: true}, insert)[0].After.Get("v").String())
	}
}

func TestDatesOutsideTheCalendar(t *testing.T) {
	for _, test := range []struct {
		column      cdc.Type
		text, epoch string
	}{
		{cdc.TypeDate, "0000-00-00", "0"},
		{cdc.TypeDate, "2023-02-29", "0"},
		{cdc.TypeDateTime, "2024-05-00 07:08:09", "0"},
		{cdc.TypeTimestamp, "0000-00-00 00:00:00.000", "1970-01-01T00:00:00Z"},
	} {
		got := relay(t, debezium.EncoderConfig{}, insertOf(cdc.Column{Type: test.column}, test.text), insertOf(cdc.Column{Type: test.column, NotNull: true}, test.text))
		assert.True(t, got[0].After.Get("v").IsNull(), test.text)
		assert.Equal(t, test.epoch, got[1].After.Get("v").String())
	}
}

func TestAValueThatDoesNotFitIsRefused(t *testing.T) {
	for _, column := range []cdc.Type{cdc.TypeDecimal, cdc.TypeBit, cdc.TypeDate, cdc.TypeTime, cdc.TypeDateTime, cdc.TypeTimestamp, cdc.TypePoint} {
		insert := insertOf(cdc.Column{Type: column}, "secret: 1234567890 1234567890")
		got, err := newEncoder(t, debezium.EncoderConfig{}).Append([]byte("kept"), &insert)
		require.ErrorContains(t, err, "debezium: table d.t: a "+column.Kind().String()+" value does not fit column v")
		assert.NotContains(t, err.Error(), "secret")
		assert.Equal(t, "kept", string(got))
	}
}

var people = &cdc.Table{Database: "d", Name: "t", Key: []int{0}, Columns: []cdc.Column{
	{Name: "id", Type: cdc.TypeInt, NotNull: true}, {Name: "name", Type: cdc.TypeVarChar},
}}

func TestUpdatesWithMinimalImagesStayUpdates(t *testing.T) {
	key := cdc.NewRow(people, cdc.Int(1))
	assert.Equal(t, []string{
		`update d.t {"id":1} {"id":1,"name":"Ada"}`,
		`update d.t {"id":1} {"id":2}`,
		`delete d.t {"id":1}`, `insert d.t {"id":2,"name":"Ada"}`,
	}, reference.Describe(relay(t, debezium.EncoderConfig{},
		cdc.Change{Op: cdc.OpUpdate, Table: people, Before: key, After: cdc.NewRow(people, cdc.Value{}, cdc.Text("Ada"))},
		cdc.Change{Op: cdc.OpUpdate, Table: people, Before: key, After: cdc.NewRow(people, cdc.Int(2))},
		cdc.Change{Op: cdc.OpUpdate, Table: people, Before: key, After: cdc.NewRow(people, cdc.Int(2), cdc.Text("Ada"))})))
}

func TestChangesWithoutTypes(t *testing.T) {
	changes := reference.Decode(t, maxwell.NewDecoder(maxwell.DecoderConfig{}),
		`{"database":"d","table":"t","type":"update","primary_key_columns":["id"],"data":{"id":2,"price":200.00,"j":{"a":1},"n":null},"old":{"id":1}}`)
	assert.Equal(t, []string{`update d.t {"id":1,"price":200.00,"j":"{\"a\":1}","n":null} {"id":2,"price":200.00,"j":"{\"a\":1}","n":null}`},
		reference.Describe(relay(t, debezium.EncoderConfig{}, changes...)))
	assert.Equal(t, `{"id":"2","price":"200.00","j":"{\"a\":1}","n":null}`,
		string(relay(t, debezium.EncoderConfig{Schema: true}, changes...)[0].After.AppendJSON(nil)))
}

func TestTruncateIsPrintedOnlyOnRequest(t *testing.T) {
	changes := []cdc.Change{{Op: cdc.OpTruncate, Table: people}, {Op: cdc.OpSnapshotStart, Table: people}, {Op: 99, Table: people}}
	assert.Empty(t, relay(t, debezium.EncoderConfig{}, changes...))
	for _, config := range []debezium.EncoderConfig{{Truncates: true}, {SchemaChanges: true}, {Truncates: true, SchemaChanges: true}} {
		assert.Equal(t, []string{"truncate d.t"}, reference.Describe(relay(t, config, changes...)))
		assert.Equal(t, config.Truncates, strings.Contains(reference.Encode(t, newEncoder(t, config), changes...)[0], `"op":"t"`))
	}
}

func TestKeys(t *testing.T) {
	minimal := cdc.Change{Op: cdc.OpUpdate, Table: people, Before: cdc.NewRow(people, cdc.Int(1)), After: cdc.NewRow(people, cdc.Value{}, cdc.Null())}
	for _, test := range []struct {
		config debezium.EncoderConfig
		change cdc.Change
		want   string
	}{
		{debezium.EncoderConfig{}, minimal, `{"id":1}`},
		{debezium.EncoderConfig{Schema: true, Name: "1st"}, minimal,
			`{"schema":{"type":"struct","fields":[{"type":"int32","optional":false,"field":"id"}],"optional":false,"name":"_st.d.t.Key"},"payload":{"id":1}}`},
		{debezium.EncoderConfig{}, insertOf(cdc.Column{Type: cdc.TypeInt}, "1"), ``},
		{debezium.EncoderConfig{SchemaChanges: true}, cdc.Change{Op: cdc.OpTruncate, Table: people}, `{"databaseName":"d"}`},
		{debezium.EncoderConfig{}, cdc.Change{Op: cdc.OpTruncate, Table: people}, ``},
	} {
		got, err := newEncoder(t, test.config).AppendKey(nil, &test.change)
		require.NoError(t, err)
		assert.Equal(t, test.want, string(got))
	}
}
