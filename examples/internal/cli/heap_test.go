package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheMoreIsLiveTheSoonerItIsCollected(t *testing.T) {
	for live, percent := range map[uint64]int{0: 100, 4 << 20: 100, heapRoom / 2: 100, heapRoom * 2 / 3: 50, heapRoom: 20, 1 << 40: 20} {
		assert.Equal(t, percent, gcPercent(live), "%d bytes", live)
	}
}
