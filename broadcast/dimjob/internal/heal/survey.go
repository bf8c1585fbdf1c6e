package heal

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

const (
	surveyInterval = 15 * time.Second

	// probesPerSurvey bounds the tables that one survey asks the store about.
	probesPerSurvey = 50
)

// survey finds what no change announces: new feeders, rules that match nothing or
// have lost a column, and tables that someone has dropped or emptied.
type survey struct {
	*term
	at        time.Time
	router    *tableprocess.Router
	databases int

	gone      map[string]goneColumns // by dimension
	wasEmpty  map[string]bool
	nextProbe int
}

// goneColumns is what a search of a dimension found, while its feeders lacked these columns.
type goneColumns struct {
	lacking []string
	bad     []*tableprocess.RuleError
}

func (s *survey) runIfDue(ctx context.Context, now bool) error {
	router, databases := s.Router(), len(s.Ledger.View().Databases(s.claim.Job))
	if !now && router == s.router && databases == s.databases && time.Since(s.at) < surveyInterval {
		return nil
	}
	if router != s.router {
		s.gone = map[string]goneColumns{}
		s.excuseNew(router)
	}
	first := s.router == nil
	s.at, s.router, s.databases = time.Now(), router, databases
	reach, err := s.reach(ctx, true)
	if err != nil {
		return err
	}
	if err := s.write(ctx, ledger.Edit{Put: reach.Enroll(s.Ledger.View(), router, reach.Tables)}); err != nil {
		return err
	}
	s.reportUnmatched(reach)
	if err := s.reportBadRules(ctx, reach); err != nil || first || now {
		return err
	}
	return s.probe(ctx)
}

func feedersOf(router *tableprocess.Router, dimension string, tables []*cdc.Table) (feeders []*cdc.Table) {
	if d := router.Dimension(dimension); d != nil {
		for _, rule := range d.Rules {
			feeders = append(feeders, router.Feeders(rule, tables)...)
		}
	}
	return feeders
}

func (s *survey) reportUnmatched(reach *ledger.Reach) {
	matched := map[string]bool{}
	for _, t := range slices.Concat(reach.Tables, reach.Others) {
		for _, rule := range s.router.Rules(t.Database, t.Name) {
			matched[rule.Source()] = true
		}
	}
	var unmatched []tableprocess.Rule
	known := s.Status().Unmatched
	for _, d := range s.router.Dimensions() {
		for _, rule := range d.Rules {
			if matched[rule.Source()] {
				continue
			} else if unmatched = append(unmatched, rule); !slices.ContainsFunc(known, rule.Equal) {
				s.Logger.Warn("a rule matches no table of the upstream: check source_table, the databases to take, and the grants", "source_table", rule.SourceTable)
			}
		}
	}
	s.update(func(status *Status) { status.Unmatched = unmatched })
}

func (s *survey) reportBadRules(ctx context.Context, reach *ledger.Reach) error {
	lacking := map[string][]string{}
	for _, t := range reach.Tables {
		for _, rule := range s.router.Rules(t.Database, t.Name) {
			lacking[rule.SinkTable] = append(lacking[rule.SinkTable], rule.Lacking(t)...)
		}
	}
	var bad []*tableprocess.RuleError
	for _, d := range s.router.Dimensions() {
		if found := (goneColumns{lacking: lacking[d.Name]}); !slices.Equal(found.lacking, s.gone[d.Name].lacking) {
			table, err := s.open(ctx, s.router, d.Name, reach)
			if unkeyable, is := errors.AsType[*tableprocess.RuleError](err); is {
				found.bad, err = append(found.bad, unkeyable), nil
			} else if err == nil {
				found.bad, err = table.GoneColumns(ctx, s.page, func(rows int) error { return s.pace(ctx, rows) })
			}
			if err != nil {
				return err
			}
			for _, b := range found.bad {
				s.Logger.Error("bad rule: the rest of it stays in force", "source_table", b.Rule.SourceTable, "error", b.Err)
			}
			s.gone[d.Name] = found
		}
		bad = append(bad, s.gone[d.Name].bad...)
	}
	s.update(func(status *Status) { status.BadRules = bad })
	return nil
}

// excuseNew keeps a new rule's table from seeming to have become empty, as after a bootstrap of no rows.
func (s *survey) excuseNew(router *tableprocess.Router) {
	for _, d := range router.Dimensions() {
		if s.router != nil && s.router.Dimension(d.Name) == nil {
			s.wasEmpty[d.Name] = true
		}
	}
}

// probe owes a check to each table that has become empty. That costs little if MySQL's is empty too.
func (s *survey) probe(ctx context.Context) error {
	var edit ledger.Edit
	dimensions := s.router.Dimensions()
	for range min(probesPerSurvey, len(dimensions)) {
		s.nextProbe = (s.nextProbe + 1) % len(dimensions)
		name := dimensions[s.nextProbe].Name
		rows, err := s.Store.Scan(ctx, name, nil, 1)
		missing := errors.Is(err, dim.ErrNoTable)
		if err != nil && !missing {
			break // The next survey tries again.
		}
		if len(rows) == 0 && (missing || !s.wasEmpty[name]) && len(s.Ledger.View().Debts(name)) == 0 {
			edit.Put = append(edit.Put, ledger.Recheck(name, "the store has none of its rows"))
		}
		s.wasEmpty[name] = len(rows) == 0
	}
	return s.write(ctx, edit)
}
