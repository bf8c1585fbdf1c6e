package phoenix_test

import (
	"testing"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/phoenix"
)

func BenchmarkApply(b *testing.B) {
	store := newSchema(testenv.Phoenix(b)).open(b, phoenix.Config{})
	benchmarkApply(b, store, func(writes []dim.Write) { mustApply(b, store, writes...) })
}

// BenchmarkApplyOneRow is the latency of a quiet stream.
func BenchmarkApplyOneRow(b *testing.B) {
	store := newSchema(testenv.Phoenix(b)).open(b, phoenix.Config{})
	mustDefine(b, store, usersTable)
	mustApply(b, store, userWrites(0, 1)...)
	for n := 0; b.Loop(); n++ {
		mustApply(b, store, userWrites(n, 1)...)
	}
}
