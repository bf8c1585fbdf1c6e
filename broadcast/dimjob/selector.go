package dimjob

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/codec/merging"
)

// selector tells a source what the job needs of it.
type selector struct {
	source cdc.Source
	books  *books
	keeper keeper
	stats  *counters
	shown  *shownDatabases

	// completes says that the job fills a partial key change from MySQL, which makes it safe to replay among others.
	completes atomic.Bool

	set     *ruleSet
	asked   map[string]bool // the debts for which snapshots have been
	carried *cdc.Selection  // by Next's context, to a source that hides its Select
	merging *merging.Policy // carried likewise
}

// use selects by new rules. At the start it asks for the snapshots that are owed, as those fill a table fastest.
func (s *selector) use(set *ruleSet) {
	var owed []ledger.Debt
	if s.set == nil {
		owed = s.newlyOwed()
	}
	s.set = set
	s.merging = &merging.Policy{Source: s.source, Key: set.MergeKey, Count: func(table *cdc.Table, updates int) { s.stats.countReplaced(set, table, updates) }}
	s.selectWith(owed)
}

// askForSnapshots is for a job with no upstream, in which nothing else can fill a table.
func (s *selector) askForSnapshots() {
	if s.books.Upstream == nil && s.set != nil {
		if owed := s.newlyOwed(); len(owed) > 0 {
			s.selectWith(owed)
		}
	}
}

func (s *selector) newlyOwed() (owed []ledger.Debt) {
	asked := map[string]bool{}
	for _, d := range s.books.ledger.View().Debts("") {
		if asked[d.ID] = true; d.Fill && !s.asked[d.ID] && (d.IsWhole() || s.books.Upstream == nil) {
			owed = append(owed, d)
		}
	}
	s.asked = asked
	return owed
}

func (s *selector) selectWith(owed []ledger.Debt) {
	set := s.set
	selection := cdc.Selection{Snapshot: set.Fingerprint, Every: set.WantsFacts}
	s.keeper.ask(&selection, set)
	selection.Alone = func(c *cdc.Change) bool { return set.MovesRow(c, s.completes.Load()) }
	selection.Again = func(database, table string) bool {
		for _, rule := range set.Rules(database, table) {
			f := ledger.FeederOf(rule, &cdc.Table{Database: database, Name: table})
			if slices.ContainsFunc(owed, func(d ledger.Debt) bool { return d.Concerns(f) && !slices.Contains(d.Started, f.Name()) }) {
				return true
			}
		}
		return false
	}
	if source, ok := s.source.(cdc.Selector); ok {
		selection.Tables = func(database, table string) bool {
			s.shown.note(database)
			return s.stats.wants(set, database, table)
		}
		source.Select(selection)
		return
	}
	// A wrapper may rename tables, so the source behind it must deliver and snapshot them all.
	selection.Snapshot = func(database, table string) string { return cmp.Or(set.Fingerprint(database, table), "*") }
	s.carried = &selection
}
