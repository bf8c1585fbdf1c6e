package phoenix

import (
	"context"
	"sync"
	"time"

	"github.com/dimflow/dimflow/internal/util/pause"
)

// commitGap keeps two commits out of one millisecond, in which a delete or a
// NULL would hide the later write.
const commitGap = 2 * time.Millisecond

// gate holds writes with no stamp back until earlier ones are out of their way.
type gate struct {
	mu    sync.Mutex
	opens time.Time
}

func (g *gate) hold(d time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if until := time.Now().Add(d); until.After(g.opens) {
		g.opens = until
	}
}

func (g *gate) remaining() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	return time.Until(g.opens)
}

// wait does not wait again for the gaps of commits that end meanwhile: those are
// of other keys, and could keep it waiting for ever.
func (g *gate) wait(ctx context.Context) error {
	for left := g.remaining(); left > 0; {
		if err := pause.For(ctx, left); err != nil {
			return err
		}
		if left = g.remaining(); left <= commitGap {
			break
		}
	}
	return nil
}
