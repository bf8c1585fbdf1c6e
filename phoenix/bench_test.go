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
