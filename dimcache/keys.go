package dimcache

import (
	"strconv"
	"strings"
	"sync"

	"github.com/redis/rueidis"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// The starts of our own keys. Java readers never look at them.
const (
	sidePrefix        = "lease:{"
	indexPrefix       = "dimflow:index:"
	publicationPrefix = "dimflow:indexes:"
	clearDuePrefix    = "dimflow:sweep:"
	cleanLifePrefix   = "dimflow:cleared:"
	rosterPrefix      = "dimflow:writers:"
	waitKeyPrefix     = "dimflow:fence:"
)

// sideKey returns the key, in the same cluster slot as key, that holds its
// lease or its "absent" mark.
func sideKey(key string) string {
	if !strings.Contains(key, "}") {
		return sidePrefix + key + "}"
	}
	// A hash tag ends at the first closing brace, so this key cannot be one.
	return sidePrefix + slotTag(slotOf(key)) + "}" + key
}

// dataKey is the inverse of sideKey.
func dataKey(side string) string {
	tag, key, _ := strings.Cut(strings.TrimPrefix(side, sidePrefix), "}")
	if key == "" {
		return tag
	}
	return key
}

const clusterSlots = 16384

func slotOf(key string) uint16 {
	command := rueidis.Completed{}.SetSlot(key)
	return command.Slot()
}

// slotTag returns the least number whose text hashes to a slot.
func slotTag(slot uint16) string { return strconv.Itoa(int(slotTags()[slot])) }

var slotTags = sync.OnceValue(func() *[clusterSlots]int32 {
	var tags [clusterSlots]int32
	for n, left := 1, clusterSlots; left > 0; n++ {
		if slot := slotOf(strconv.Itoa(n)); tags[slot] == 0 {
			tags[slot] = int32(n)
			left--
		}
	}
	return &tags
})

// tupleText returns text that no other tuple of as many values has, unlike a
// data key, whose separators Java does not escape. Redis stores it, so it is fixed.
func tupleText(values []string) string {
	if len(values) == 1 {
		return values[0]
	}
	var text []byte
	for _, v := range values {
		text = append(append(strconv.AppendInt(text, int64(len(v)), 10), ':'), v...)
	}
	return string(text)
}

// appendValues appends the text of the named columns, each from the first of
// the rows that carries it. It reports false if one is NULL or in no row.
func appendValues(dst, columns []string, rows ...cdc.Row) ([]string, bool) {
	for _, column := range columns {
		var v cdc.Value
		for _, row := range rows {
			if v = row.Get(column); !v.IsAbsent() {
				break
			}
		}
		if v.IsAbsent() || v.IsNull() {
			return dst, false
		}
		dst = append(dst, dim.Text(v).String())
	}
	return dst, true
}

func keyColumns(layout *cdc.Table) []string {
	names := make([]string, len(layout.Key))
	for i, column := range layout.Key {
		names[i] = layout.Columns[column].Name
	}
	return names
}
