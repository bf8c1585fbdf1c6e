package mysqlrows

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
)

// Two values that are no UTF-8 can be so end to end, as can text and the bytes after it.
func TestAWholeRowIsReadAsItsValuesAreOneByOne(t *testing.T) {
	text := cdc.Column{Type: cdc.TypeVarChar, Charset: "utf8mb4"}
	table := &cdc.Table{Columns: []cdc.Column{text, text, {Type: cdc.TypeVarBinary}, text}}
	whole := &Decoder{table: table, rowEnd: -1}
	for i := range table.Columns {
		f, err := newField(&wireColumn{kind: wireVarChar, size: 200}, &table.Columns[i])
		require.NoError(t, err)
		whole.fields = append(whole.fields, f)
	}
	oneByOne := &Decoder{table: table, fields: whole.fields, rowEnd: len(table.Columns)} // No field ends a row's period.

	random := rand.New(rand.NewPCG(1, 2))
	texts := []string{"", "a", "学", "\xe5\xad", "\xa6", strings.Repeat("long", 8), "\xff"}
	for range 5000 {
		data := []byte{0}
		for range table.Columns {
			value := texts[random.IntN(len(texts))] + texts[random.IntN(4)]
			data = append(append(data, byte(len(value))), value...)
		}
		data = data[:len(data)-random.IntN(10)/9*random.IntN(len(data))]
		whole.rows, oneByOne.rows = reader{data: data}, reader{data: data}
		want, wantErr := oneByOne.row(new(cdc.RowBuilder), image{count: 4}, nil, cdc.Row{})
		got, err := whole.row(new(cdc.RowBuilder), image{count: 4}, nil, cdc.Row{})
		require.Equal(t, wantErr, err, "%q", data)
		require.Equal(t, want, got, "%q", data)
	}
}

func TestAResultsRowIsReadAsItsCellsAreOneByOne(t *testing.T) {
	text := cdc.Column{Type: cdc.TypeVarChar, Charset: "utf8mb4"}
	s, err := NewScanner(&cdc.Table{Columns: []cdc.Column{text, text, {Type: cdc.TypeInt}, {Type: cdc.TypeVarBinary}, text}})
	require.NoError(t, err)
	random, plain := rand.New(rand.NewPCG(1, 2)), 0
	cells := []string{"\x00", "\xfb", "\x03007", "\x010", "\x03学", "\x02\xe5\xad", "\x01\xa6", "\xfc\x2c\x01" + strings.Repeat("a", 300)}
	for range 5000 {
		var packet []byte
		for range s.fields {
			packet = append(packet, cells[random.IntN(len(cells))]...)
		}
		packet = packet[:len(packet)-random.IntN(10)/9*random.IntN(len(packet))]
		if got, ok := s.plainRow(new(cdc.RowBuilder), packet); ok {
			want, err := s.anyRow(new(cdc.RowBuilder), packet)
			require.NoError(t, err, "%q", packet)
			require.Equal(t, want, got, "%q", packet)
			plain++
		}
	}
	require.Greater(t, plain, 2000)
}
