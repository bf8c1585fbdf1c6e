package cdc_test

import (
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
)

func TestZeroRow(t *testing.T) {
	var row cdc.Row
	require.True(t, row.IsZero())
	require.False(t, row.IsPartial())
	require.Zero(t, row.Len())
	require.True(t, row.Value(0).IsAbsent())
	require.True(t, row.Get("id").IsAbsent())
	require.Empty(t, maps.Collect(row.All()))
	require.True(t, row.Clone().With("id", cdc.Int(1)).IsZero())
}

func TestRow(t *testing.T) {
	row := cdc.NewRow(people, cdc.Int(1), cdc.Null())
	require.Same(t, people, row.Table())
	require.Equal(t, cdc.Int(1), row.Get("ID"))
	require.True(t, row.Get("name").IsNull())
	for _, absent := range []cdc.Value{row.Get("city"), row.Get("other"), row.Value(-1), row.Value(3)} {
		require.True(t, absent.IsAbsent())
	}
	require.True(t, row.IsPartial())
	require.Equal(t, map[string]cdc.Value{"id": cdc.Int(1), "Name": cdc.Null()}, maps.Collect(row.All()))

	whole := row.With("CITY", cdc.Text(""))
	require.False(t, whole.IsPartial())
	require.True(t, row.IsPartial(), "a row never changes")
	require.Equal(t, row, row.With("other", cdc.Int(2)))

	other := &cdc.Table{Columns: []cdc.Column{{Name: "City"}, {Name: "name"}}}
	require.Equal(t, whole, row.Fill(cdc.NewRow(other, cdc.Text(""), cdc.Text("NULL is not absent"))))
	require.Equal(t, whole, row.Fill(whole.With("id", cdc.Int(2))))
	require.Panics(t, func() { cdc.NewRow(other, cdc.Null(), cdc.Null(), cdc.Null()) })
}

func TestRowBuilderKeepsEveryRow(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var b cdc.RowBuilder
	var rows []cdc.Row
	var want [][3]cdc.Value
	for range 3000 {
		var values [3]cdc.Value
		for i := range random.IntN(4) {
			kind := cdc.Kind(random.IntN(int(cdc.KindGeometry) + 1))
			text := strings.Repeat(string(byte(random.IntN(256))), random.IntN(1<<random.IntN(14)))
			switch values[i] = cdc.NewValue(kind, text); random.IntN(3) {
			case 0:
				b.Add(values[i])
			case 1:
				b.AddBytes(kind, []byte(text))
			default:
				b.AddBytes(kind, append(b.AvailableBuffer(), text...))
			}
		}
		if random.IntN(10) == 0 {
			b.Reset()
			require.Zero(t, b.Size())
			continue
		}
		rows, want = append(rows, b.Row(people)), append(want, values)
	}
	for i, row := range rows {
		got := [3]cdc.Value{row.Value(0), row.Value(1), row.Value(2)}
		require.Equal(t, want[i], got)
		require.Equal(t, cdc.NewRow(people, want[i][:]...), row.Clone())
	}
}

func TestRowAllocations(t *testing.T) {
	var b cdc.RowBuilder
	size := 0
	allocations := testing.AllocsPerRun(10, func() {
		for range 1000 {
			b.AddBytes(cdc.KindInt, []byte("12345"))
			b.Add(cdc.Text("a name"))
			for _, v := range b.Row(people).All() {
				size += len(v.String())
			}
		}
	})
	require.LessOrEqual(t, allocations, 2.0, "for a thousand rows")
	require.Equal(t, 11*1000*11, size)
}

func TestSetFailsOnAColumnThatAddGives(t *testing.T) {
	table := &cdc.Table{Name: "t", Columns: []cdc.Column{{Name: "id"}, {Name: "phone"}}}
	row := cdc.NewRow(table, cdc.Int(1), cdc.Text("555"))
	masked, err := row.Set("PHONE", cdc.Text("*"))
	require.NoError(t, err)
	require.Equal(t, `{"id":1,"phone":"*"}`, string(masked.AppendJSON(nil)))
	misspelt, err := row.Set("phome", cdc.Text("*"))
	require.ErrorContains(t, err, "no column phome")
	require.True(t, misspelt.IsZero(), "a caller that drops the error must not get the clear value")

	require.Equal(t, `{"id":1,"phone":"555","a":2,"b":3}`, string(row.Add("a", cdc.Int(2)).Add("b", cdc.Int(3)).AppendJSON(nil)))
	require.Equal(t, masked, row.Add("phone", cdc.Text("*")))
	require.Len(t, table.Columns, 2)
}
