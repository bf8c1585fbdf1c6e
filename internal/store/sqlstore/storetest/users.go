package storetest

import (
	"strconv"
	"strings"
	"testing"

	"github.com/dimflow/dimflow/cdc/dim"
)

// Users is a table like a real dimension, for benchmarks.
var Users = dim.Table{Name: "USERS", Columns: strings.Fields("ID A B C D E F G H I J K L"), Key: []string{"ID"}}

// UserWrites returns upserts to [Users] of the n keys from first.
func UserWrites(first, n int) []dim.Write {
	layout := Users.Layout()
	writes := make([]dim.Write, n)
	for i := range writes {
		writes[i] = Upsert(layout, strconv.Itoa(first+i), "uc4ca4238a0", "学员1234", Null, "钱某某", "10000001234",
			"u1234@example.com", "2", "1985-01-02", "F", "2022-02-21 08:00:01", Null, "1001")
	}
	return writes
}

// BenchmarkApply times apply on flushes of new keys, and checks that store then has them all.
func BenchmarkApply(b *testing.B, store dim.Store, apply func([]dim.Write)) {
	const flush = 10_000
	Define(b, store, Users)
	b.ReportAllocs()
	rows := 0
	for b.Loop() {
		b.StopTimer()
		writes := UserWrites(rows, flush)
		b.StartTimer()
		apply(writes)
		rows += flush
	}
	b.ReportMetric(float64(rows)/b.Elapsed().Seconds(), "rows/s")
	if count, err := store.Count(b.Context(), Users.Name); err != nil || count != int64(rows) {
		b.Fatalf("the table has %d rows of %d: %v", count, rows, err)
	}
}
