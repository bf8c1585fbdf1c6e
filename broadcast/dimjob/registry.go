package dimjob

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
)

// registry records in the ledger the rules in force, before any row is written
// by them, and owes the work that their changes call for.
type registry struct {
	books   *books
	hasStep bool
	version string
	last    *ruleSet // that this instance recorded
}

func (r *registry) record(ctx context.Context, set *ruleSet, claim *cdc.Claim) error {
	if err := r.books.keep(ctx, r.books.ledger.Refresh); err != nil {
		return err
	}
	v := r.books.ledger.View()
	var edit ledger.Edit
	isOurs := func(e ledger.Rule) bool {
		return e.Job == claim.Job && claim.Job != "" || r.last != nil && r.last.has(e.Rule)
	}
	isNewHere := r.last == nil && !slices.ContainsFunc(v.Rules(""), isOurs)
	for _, e := range v.Rules("") {
		inForce := slices.ContainsFunc(set.bySource[e.Source()], func(rule tableprocess.Rule) bool {
			return rule.SinkTable == e.SinkTable && rule.Source() == e.Source()
		})
		if !inForce && !e.Retired && isOurs(e) {
			e.Retired = true
			if edit.Put = append(edit.Put, e); set.Dimension(e.SinkTable) != nil {
				edit.Put = append(edit.Put, ledger.Recheck(e.SinkTable, "a rule for it was deleted"))
			}
		}
	}
	for _, rule := range set.rules {
		entry, debt := r.entryFor(v, set, rule, claim.Job, isNewHere)
		if entry != nil {
			edit.Put = append(edit.Put, *entry)
		}
		if debt.Cause != "" {
			edit.Put = append(edit.Put, ledger.Owe(debt))
		}
	}
	for _, f := range v.Feeders("") {
		narrowed := strings.Contains(f.Rule, "*") && set.Dimension(f.Dimension) != nil // A pattern that took it was edited.
		if f.Job == claim.Job && f.Job != "" && (set.Names(f.Table) || narrowed) && !set.Wants(f.Database, f.Table) {
			edit.Remove, edit.Put = append(edit.Remove, f), append(edit.Put, ledger.Recheck(f.Dimension, f.Name()+" no longer feeds it"))
		}
	}
	if err := r.books.write(ctx, edit); err != nil {
		return err
	}
	r.last = set
	reach := r.books.reach(claim)
	return r.books.write(ctx, ledger.Edit{Put: reach.Enroll(r.books.ledger.View(), set.Router, reach.Tables)})
}

// entryFor returns a rule's entry if that has changed, and a debt that has a Cause if one is owed.
func (r *registry) entryFor(v *ledger.View, set *ruleSet, rule tableprocess.Rule, job string, isNewHere bool) (*ledger.Rule, ledger.Debt) {
	entry := ledger.Rule{Rule: rule, Fingerprint: set.RuleFingerprint(rule), Step: r.hasStep, Version: r.version, Job: job}
	entry.KeepsDeleted, entry.KeepsUnnamed = r.books.KeepDeleted, set.config.KeepUnnamedColumns
	debt := ledger.Debt{Dimension: rule.SinkTable, Rule: rule.Source(), Fill: true}
	old, known := ledger.Get(v, entry)
	if known && old.Equal(rule) && old.Fingerprint == entry.Fingerprint && old.Step == entry.Step && old.Version == entry.Version &&
		old.KeepsDeleted == entry.KeepsDeleted && old.KeepsUnnamed == entry.KeepsUnnamed && !old.Retired && (old.Job == job || job == "") {
		return nil, debt
	}
	unknown := len(v.Rules(rule.SinkTable)) == 0
	born := set.tables[rule.SinkTable].born || slices.ContainsFunc(v.Debts(rule.SinkTable), func(d ledger.Debt) bool { return d.Born })
	entry.Adopted = v.IsAdopted(rule.SinkTable) && (!unknown || !born)
	switch {
	case known && old.Retired:
		debt.Cause, debt.Prune = "its rule was deleted for a time", true
	case known && (old.Step != entry.Step || old.Version != entry.Version):
		debt.Cause = "the job's step or version has changed"
	case known && old.Fingerprint != entry.Fingerprint:
		// A filter, or a key that is computed, may now leave rows out.
		debt.Cause, debt.Prune = "its rule has changed", r.books.Upstream != nil && (rule.Computes() || old.Computes())
	case known || unknown && born && r.last == nil:
	case unknown && born:
		debt.Cause = "its rule is new"
	case !unknown || !isNewHere:
		debt.Cause, debt.Prune = "its rule is new", unknown
	case r.version != "":
		debt.Cause = "its rows were written before the job had a version"
	case len(set.Dimension(rule.SinkTable).Cleared) > 0:
		debt.Cause, debt.Initial = "it has columns that no rule names", true
	}
	return &entry, debt
}

// unseen returns the rules that no table is known to feed.
func (r *registry) unseen(set *ruleSet) []tableprocess.Rule {
	fed := map[[2]string]bool{}
	for _, f := range r.books.ledger.View().Feeders("") {
		fed[[2]string{f.Dimension, f.Rule}] = true
	}
	return slices.DeleteFunc(slices.Clone(set.rules), func(rule tableprocess.Rule) bool { return fed[[2]string{rule.SinkTable, rule.Source()}] })
}

// maxDatabases bounds what a stream of odd messages can add to the ledger.
const maxDatabases = 10_000

// shownDatabases collects the databases that the stream shows, by any of their
// tables. It is safe for concurrent use.
type shownDatabases struct {
	last atomic.Pointer[string]

	mu    sync.Mutex
	known map[string]*string
	names []string
}

func (s *shownDatabases) note(name string) {
	if last := s.last.Load(); last != nil && *last == name {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known[name] == nil && len(s.names) < maxDatabases && len(name) <= 256 {
		own := strings.Clone(name)
		s.known[own], s.names = &own, append(s.names, own)
	}
	s.last.Store(s.known[name])
}

// since returns the names past the first n.
func (s *shownDatabases) since(n int) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.names[n:len(s.names):len(s.names)]
}
