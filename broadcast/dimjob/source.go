package dimjob

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/dimflow/dimflow/broadcast"
	"github.com/dimflow/dimflow/cdc"
)

// version is what a batch of a ruledSource has as its State.
type version = broadcast.Version[*ruleSet]

// ruledSource reads a source only while the rules are current, tells it what
// they need, and gives each batch the version that it was read under.
type ruledSource struct {
	cdc.Source
	rules  *broadcast.State[*ruleSet]
	maxAge time.Duration
	stats  *counters
	logger *slog.Logger

	version  version
	carried  *cdc.Selection // by Next's context, to a source that hides its Select
	warnedAt time.Time
}

func (s *ruledSource) Next(ctx context.Context) (cdc.Batch, error) {
	for {
		s.warnIfStale()
		latest, err := s.rules.Wait(ctx)
		if err != nil {
			return cdc.Batch{}, err
		}
		if first := s.version.Number == 0; latest.Number != s.version.Number {
			s.version = latest
			// A checkpoint may call a table backfilled that has since been dropped from the store.
			s.reselect(func(database, table string) bool {
				return first && latest.Value.fillsGaps(latest.Value.Rules(database, table))
			})
		}
		term, end := s.rules.While(ctx, latest)
		batch, err := s.Source.Next(cdc.WithSelection(term, s.carried))
		interrupted := term.Err() != nil && errors.Is(err, term.Err())
		end()
		if !interrupted {
			s.stats.caughtUp(batch.CurrentAt)
			batch.State = latest
			return batch, err
		}
		if ctx.Err() != nil {
			return cdc.Batch{}, ctx.Err()
		}
	}
}

func (s *ruledSource) warnIfStale() {
	latest, ready := s.rules.Load()
	if age := time.Since(latest.CurrentAt); !ready && age >= s.maxAge && s.version.Number > 0 && latest.CurrentAt != s.warnedAt {
		s.warnedAt = latest.CurrentAt
		s.logger.Warn("the job is paused until its rules are known to be current", "age", age.Round(time.Second))
	}
}

// reselect tells the source what the rules need, and which tables to snapshot again.
func (s *ruledSource) reselect(again cdc.TableFilter) {
	set := s.version.Value
	selection := cdc.Selection{Alone: set.MovesRow, Snapshot: set.Fingerprint, Again: again}
	if selector, ok := s.Source.(cdc.Selector); ok {
		selection.Tables = func(database, table string) bool { return s.stats.wants(set, database, table) }
		selector.Select(selection)
		return
	}
	// A wrapper may rename tables, so the source behind it must deliver and snapshot them all.
	selection.Snapshot = func(database, table string) string { return cmp.Or(set.Fingerprint(database, table), "*") }
	s.carried = &selection
}
