package dimjob

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/heal"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/progress"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// ErrChangesLost stops a job that is at a gap in its stream, and has no [Config.Upstream] with its source tables.
var ErrChangesLost = errors.New("changes are lost")

// wholeStream is the claim of a source that tells none.
var wholeStream = &cdc.Claim{Total: 1, Parts: []cdc.Part{{}}}

// tenure is what follows from the instance's claim on the stream: the fence on
// its writes, its position in the ledger, and whether it is the one that heals.
type tenure struct {
	books   *books
	tracker *progress.Tracker
	healing *heal.Config
	life    context.Context // of Run
	onGap   func(cause string)

	claim  *cdc.Claim
	lease  context.Context
	fence  *dim.Fence
	healer *heal.Healer

	// storeLost is set, from any goroutine, when the ledger has lost what the instance wrote.
	storeLost atomic.Bool
}

// hold takes up a batch's claim. With fresh, the ledger may not know the rules.
func (t *tenure) hold(ctx context.Context, batch *cdc.Batch, set *ruleSet) (claim *cdc.Claim, fresh bool, err error) {
	if claim = batch.Claim; claim == nil {
		claim = wholeStream
	}
	if claim == t.claim {
		return claim, t.storeLost.Swap(false), nil
	}
	t.stopHealing()
	t.claim, t.lease, t.fence = nil, nil, nil
	if claim.Job != "" && len(claim.Parts) > 0 {
		t.lease, t.fence = batch.Lease, &dim.Fence{Lease: batch.Lease}
		for _, part := range claim.Parts {
			t.fence.Shares = append(t.fence.Shares, share(claim, part))
		}
	}
	if err := t.begin(t.writing(ctx), claim, set); err != nil {
		return nil, false, err
	}
	t.claim = claim
	return claim, true, nil
}

// share names a part for a fence, in a way that an edit of the list of topics does not change.
func share(claim *cdc.Claim, part cdc.Part) string {
	if len(claim.Topics) > 0 && part.Start.Name != claim.Topics[0] {
		return fmt.Sprintf("%s/%s/%d", claim.Job, part.Start.Name, part.Start.Partition)
	}
	return fmt.Sprintf("%s/%d", claim.Job, part.Index)
}

func (t *tenure) begin(ctx context.Context, claim *cdc.Claim, set *ruleSet) error {
	// The fence is raised first, so that the last owner cannot change what is read here.
	err := t.books.keep(ctx, func(ctx context.Context) error {
		if t.fence != nil {
			if _, err := t.books.Store.Apply(ctx, nil); err != nil {
				return err
			}
		}
		return t.books.ledger.Refresh(ctx)
	})
	if err != nil {
		return err
	}
	heals := t.books.canHeal(claim, set)
	switch loss := t.tracker.Begin(*claim, t.books.ledger.View()); {
	case loss == nil || loss.Doubtful && !heals:
		return nil
	case loss.InStream && !heals:
		return fmt.Errorf("%w: %s. Give the job an upstream that has its source tables, and it heals its tables from MySQL", ErrChangesLost, loss.Cause)
	default:
		// A table that is still to be loaded for the first time has lost nothing.
		unloaded := func(table table) bool {
			return table.born && len(t.books.ledger.View().Feeders(table.wanted.Name)) == 0
		}
		if loss.InStream {
			t.onGap(loss.Cause)
		}
		if !loss.Doubtful {
			t.books.Logger.Warn("the store has missed changes, so every dimension is owed a check", "cause", loss.Cause)
		}
		return t.books.oweEverything(ctx, set, loss.Cause, unloaded)
	}
}

// writing returns the context for a write to the store.
func (t *tenure) writing(ctx context.Context) context.Context {
	ctx = dim.WithDamageHandler(ctx, t.books.oweRecheck)
	if t.fence == nil {
		return ctx
	}
	return dim.WithFence(ctx, t.fence)
}

func (t *tenure) startHealing() {
	if t.healer == nil && t.books.Upstream != nil && len(t.claim.Parts) > 0 && t.claim.Parts[0].Index == 0 {
		t.healer = t.healing.Start(dim.WithDamageHandler(t.life, t.books.oweRecheck), t.lease, *t.claim)
	}
}

func (t *tenure) awaitWatch(ctx context.Context) {
	if t.healer != nil {
		t.healer.AwaitWatch(ctx)
	}
}

func (t *tenure) stopHealing() {
	if t.healer != nil {
		t.healer.Stop()
		t.healer = nil
	}
}

// witness notes each partition's last upsert, by which an upstream can be told from a stale copy.
func (t *tenure) witness(set *ruleSet, routed []cdc.Change) {
	if t.claim.Direct {
		return
	}
	noted := map[int32]bool{}
	for i, last := len(routed)-1, int32(-1); i >= 0 && len(noted) < len(t.claim.Parts); i-- {
		c := &routed[i]
		if part, _ := t.claim.Index(c.Position); part != last && c.Op != cdc.OpDelete && !noted[part] {
			key := dim.Key(c.After)
			for i := range key {
				key[i] = strings.Clone(key[i])
			}
			last, noted[part] = part, true
			t.tracker.Witness(part, ledger.Witness{
				Dimension: c.Table.Name, Key: key, Time: c.Time, Columns: set.Dimension(c.Table.Name).Columns, Version: t.healing.Version,
				Formula: set.Dimension(c.Table.Name).Formula(),
			})
		}
	}
}
