package progress

import (
	"slices"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

const (
	// inFlight allows for a record that its producer sent before another, and that reached its partition after it.
	inFlight = 50 * time.Millisecond

	maxGlimpses = 1024
)

// glimpse is what the whole stream was known to hold at a time on this process's clock.
type glimpse struct {
	at   time.Time
	ends []cdc.Position
	sent time.Time // on MySQL's clock: all that was committed before it
}

func (g glimpse) equals(other glimpse) bool {
	return g.sent.Equal(other.sent) && slices.Equal(g.ends, other.ends)
}

// coverage orders an instance's parts with the others. Once its own have been current
// at a time after a glimpse, they hold nothing unread that came before what that showed.
type coverage struct {
	ahead   []glimpse
	covered glimpse
}

func (c *coverage) note(g glimpse) {
	last := c.covered
	if n := len(c.ahead); n > 0 {
		last = c.ahead[n-1]
	}
	if !g.equals(last) {
		c.ahead = append(c.ahead[:min(len(c.ahead), maxGlimpses)], g)
	}
}

func (c *coverage) pass(currentAt time.Time) {
	for len(c.ahead) > 0 && currentAt.Sub(c.ahead[0].at) > inFlight {
		c.covered, c.ahead = c.ahead[0], c.ahead[1:]
	}
}
