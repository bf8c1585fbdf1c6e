package jsonrow

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
)

func TestCopiedMembersAreAsTheirValuesPrintOneByOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() string {
		return strings.Repeat("a", random.IntN(1+random.IntN(80))) + []string{"", "", "", "", "学", `"`, "\n", "🚀"}[random.IntN(8)]
	}
	var printed, copied int
	for range 5000 {
		table, members := &cdc.Table{Columns: make([]cdc.Column, random.IntN(20))}, Members{}
		var values []cdc.Value
		for i := range table.Columns {
			table.Columns[i].Name = text()
			members.Add(Label(table.Columns[i].Name), Numbers|KindsOf(cdc.KindNull), KindsOf(cdc.KindText))
			values = append(values, []cdc.Value{
				cdc.Text(text()), cdc.Text(text()), cdc.Int(random.Int64()), cdc.Null(), cdc.NewValue(cdc.KindBytes, text()),
			}[random.IntN(5)])
		}
		one := func(dst []byte, i int) []byte {
			copied--
			return AppendValue(append(dst, Label(table.Columns[i].Name)...), values[i])
		}
		want := []byte("before")
		for i := range values {
			want = one(want, i)
		}
		printed, copied = printed+len(values), copied+2*len(values)
		require.Equal(t, string(want), string(members.Append([]byte("before"), cdc.NewRow(table, values...), one)))
	}
	require.Greater(t, copied, printed/4)
}
