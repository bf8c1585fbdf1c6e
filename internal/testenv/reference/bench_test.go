package reference_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/debezium"
	"github.com/dimflow/dimflow/maxwell"
)

// typicalInsert returns a row like a user's, with a column of each common type.
func typicalInsert() *cdc.Change {
	table := &cdc.Table{Database: "edu", Name: "user_info", Key: []int{0}}
	var values []cdc.Value
	add := func(name string, t cdc.Type, text string) {
		table.Columns = append(table.Columns, cdc.Column{Name: name, Type: t, Length: 12})
		values = append(values, cdc.NewValue(t.Kind(), text))
	}
	add("id", cdc.TypeBigInt, "1234567")
	add("login_name", cdc.TypeVarChar, "user1234567")
	add("nick_name", cdc.TypeVarChar, "昵称1234567")
	add("email", cdc.TypeVarChar, "user1234567@example.com")
	add("head_img", cdc.TypeVarChar, "https://example.com/images/1234567.png")
	add("token", cdc.TypeVarBinary, "0123456789abcdef0123456789abcdef0123456789abcdef")
	add("settings", cdc.TypeJSON, `{"theme":"dark"}`)
	add("roles", cdc.TypeSet, "student,tutor")
	add("flags", cdc.TypeBit, "258")
	add("score", cdc.TypeDouble, "4.5")
	add("birthday", cdc.TypeDate, "1990-04-05")
	add("create_time", cdc.TypeDateTime, "2024-05-06 07:08:09")
	add("operate_time", cdc.TypeTimestamp, "2024-05-06 07:08:09")
	add("balance", cdc.TypeDecimal, "1999")
	return &cdc.Change{
		Op: cdc.OpInsert, Table: table, After: cdc.NewRow(table, values...), Time: time.Unix(1714554000, 0),
		Binlog: cdc.Binlog{File: "mysql-bin.000001", Offset: 111089, XID: 2468, ServerID: 1, ThreadID: 155},
	}
}

func debeziumEncoder(t testing.TB, config debezium.EncoderConfig) cdc.KeyEncoder {
	encoder, err := debezium.NewEncoder(config)
	require.NoError(t, err)
	return encoder
}

func encoders(t testing.TB) map[string]cdc.KeyEncoder {
	return map[string]cdc.KeyEncoder{
		"maxwell":              maxwell.NewEncoder(maxwell.EncoderConfig{}),
		"debezium":             debeziumEncoder(t, debezium.EncoderConfig{}),
		"debezium-with-schema": debeziumEncoder(t, debezium.EncoderConfig{Schema: true}),
	}
}

func TestEncodersDoNotAllocate(t *testing.T) {
	buffer, changes := make([]byte, 0, 1<<16), []*cdc.Change{typicalInsert(), typicalInsert()}
	changes[1].Op, changes[1].Before = cdc.OpUpdate, cdc.NewRow(changes[1].Table, cdc.Int(1))
	for name, encoder := range encoders(t) {
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			for _, c := range changes {
				_, _ = encoder.AppendKey(buffer, c)
				_, _ = encoder.Append(buffer, c)
			}
		}), name)
	}
}

func BenchmarkEncode(b *testing.B) {
	for name, encoder := range encoders(b) {
		b.Run(name, func(b *testing.B) {
			c := typicalInsert()
			var buffer []byte
			var err error
			for b.Loop() {
				buffer, err = encoder.Append(buffer[:0], c)
			}
			require.NoError(b, err)
		})
	}
}
