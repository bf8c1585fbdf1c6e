package dimjob

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/dimflow/dimflow/broadcast"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/merging"
	"github.com/dimflow/dimflow/internal/util/borrow"
)

// version is what a batch of a ruledSource has as its State.
type version = broadcast.Version[*ruleSet]

// ruledSource reads a source only while the rules are current, and gives each
// batch the version that it was read under.
type ruledSource struct {
	cdc.Source
	rules    *broadcast.State[*ruleSet]
	maxAge   time.Duration
	selector *selector
	stats    *counters
	onBatch  func(*cdc.Batch)
	onRules  func(was, now *ruleSet) // once the source selects by them

	version  version
	last     *cdc.Batch // its claim and lease, if there was one
	warnedAt time.Time
}

func (s *ruledSource) Next(ctx context.Context) (cdc.Batch, error) {
	for {
		s.warnIfStale()
		latest, err := s.rules.Wait(ctx)
		if err != nil {
			return cdc.Batch{}, err
		}
		if latest.Number != s.version.Number {
			s.selector.use(latest.Value)
			s.onRules(s.version.Value, latest.Value)
			if s.version = latest; s.last != nil {
				return s.empty(), nil // The ledger must learn of the rules even if the stream is idle.
			}
		}
		term, end := s.rules.While(ctx, latest)
		batch, err := s.Source.Next(merging.With(cdc.WithSelection(borrow.From(term, s.Source), s.selector.carried), s.selector.merging))
		interrupted := term.Err() != nil && errors.Is(err, term.Err())
		end()
		switch {
		case err == nil:
			s.stats.caughtUp(batch.CurrentAt)
			s.selector.completes.Store(batch.Claim != nil && batch.Claim.Direct && s.selector.books.Upstream != nil)
			s.onBatch(&batch)
			s.last, batch.State = &cdc.Batch{Claim: batch.Claim, Lease: batch.Lease, More: batch.More}, latest
			return batch, nil
		case err == io.EOF && s.last == nil: //nolint:errorlint // A wrapped EOF is a broken connection.
			s.last = &cdc.Batch{}
			return s.empty(), nil
		case !interrupted:
			s.stats.ended.Store(err == io.EOF) //nolint:errorlint // As above.
			return batch, err
		case ctx.Err() != nil:
			return cdc.Batch{}, ctx.Err()
		}
	}
}

func (s *ruledSource) empty() cdc.Batch {
	return cdc.Batch{Claim: s.last.Claim, Lease: s.last.Lease, More: s.last.More, State: s.version}
}

func (s *ruledSource) Commit(ctx context.Context) error {
	err := s.Source.Commit(ctx)
	if err == nil {
		s.selector.askForSnapshots()
	}
	return err
}

func (s *ruledSource) warnIfStale() {
	latest, ready := s.rules.Load()
	if age := time.Since(latest.CurrentAt); !ready && age >= s.maxAge && s.version.Number > 0 && latest.CurrentAt != s.warnedAt {
		s.warnedAt = latest.CurrentAt
		s.selector.books.Logger.Warn("the job is paused until its rules are known to be current", "age", age.Round(time.Second))
	}
}
