package sqlstore

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/dimflow/dimflow/cdc"
)

// The tests of packages phoenix and sqlsink drive the engine against real databases.

func TestDivide(t *testing.T) {
	config := Config{Writers: 4, CommitRows: 2500, CommitBytes: 1 << 20}
	layout := &cdc.Table{Columns: make([]cdc.Column, 1)}
	for name, test := range map[string]struct {
		ops, rows, bytes int
		want             []int
	}{
		"a few rows are one commit":   {3, 10, 1, []int{30}},
		"writers share evenly":        {1, 10_000, 1, slices.Repeat([]int{2500}, 4)},
		"in two rounds":               {1, 12_000, 1, slices.Repeat([]int{1500}, 8)},
		"statements count as work":    {41, 1, 1, []int{11, 11, 11, 8}},
		"bytes bound a commit":        {1, 5, 400 << 10, []int{2, 2, 1}},
		"a very large row goes alone": {1, 2, 2 << 20, []int{1, 1}},
	} {
		row := cdc.NewRow(layout, cdc.Text(strings.Repeat("x", test.bytes)))
		var writes []Write
		for range test.ops {
			writes = append(writes, slices.Repeat([]Write{{Op: &Op{}, Row: row}}, test.rows)...)
		}
		var sizes []int
		for _, commit := range divide(writes, config) {
			sizes = append(sizes, len(commit))
		}
		assert.Equal(t, test.want, sizes, name)
	}
}
