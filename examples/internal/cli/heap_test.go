package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheMoreIsLiveTheSoonerItIsCollected(t *testing.T) {
	for live, percent := range map[uint64]int{0: 400, 4 << 20: 400, heapRoom / 3: 200, heapRoom / 2: 100, heapRoom: 20, 1 << 40: 20} {
		assert.Equal(t, percent, gcPercent(live), "%d bytes", live)
	}
}
