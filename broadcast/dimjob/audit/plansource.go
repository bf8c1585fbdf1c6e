package audit

import (
	"context"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
)

func (p *planner) checkSources(ctx context.Context, sources []*cdc.Table) error {
	for _, rule := range p.good {
		feeders := p.router.Feeders(rule, sources)
		var databases []string
		for _, feeder := range feeders {
			if !slices.Contains(databases, feeder.Database) {
				databases = append(databases, feeder.Database)
			}
		}
		if len(feeders) == 0 {
			p.warn(rule.SinkTable, "the source has no table %s: check source_table and the source's database", rule.Source())
		} else if err := p.checkFeeders(ctx, rule, feeders); err != nil {
			return err
		}
		if len(databases) > 1 && !ledger.ChoosesDatabases(p.config.Routing) && rule.SourceDatabase == "" && !rule.TellsApart(true, false) {
			p.warn(rule.SinkTable, "%s is in the databases %s, and rows with one key overwrite each other: "+
				"unless they are shards, name the databases to take", rule.SourceTable, strings.Join(databases, ","))
		}
	}
	return nil
}

func (p *planner) checkFeeders(ctx context.Context, rule tableprocess.Rule, feeders []*cdc.Table) error {
	for _, feeder := range p.likely {
		if err := p.misfit(rule, feeder); err != nil {
			p.refuse(rule, err)
			return nil
		}
	}
	// The tables that the rule does not fit are then another application's.
	if feeders = slices.DeleteFunc(slices.Clone(feeders), func(t *cdc.Table) bool { return p.misfit(rule, t) != nil }); len(feeders) == 0 {
		return nil
	}
	s := &sampler{planner: p, Sample: Sample{Rule: rule, Whole: true}, limit: shownRows, seed: maphash.MakeSeed(), earlier: map[uint64]struct{}{}}
	if rule.Computes() || len(feeders) > 1 || !rule.HasPrimaryKey(feeders[0]) {
		s.limit = max(maxSample/len(feeders), shownRows)
	}
	for _, feeder := range feeders {
		if lacking := rule.Lacking(feeder); len(lacking) > 0 {
			p.warn(rule.SinkTable, "%s lacks %s, which would never be written: correct sink_columns", feeder, strings.Join(lacking, ","))
		}
		t, err := s.sample(ctx, feeder)
		if err == nil {
			err = s.compare(ctx, feeder, t)
		}
		if err != nil {
			return err
		}
		p.checkKey(rule, feeder, t)
	}
	if s.shared > 0 {
		p.warn(rule.SinkTable, "%d of %d rows read have a key that another table has: %s", s.shared, s.Read, reconcile.DuplicateKeys)
	}
	p.plan.Samples = append(p.plan.Samples, s.Sample)
	return nil
}

func (p *planner) misfit(rule tableprocess.Rule, table *cdc.Table) error {
	for _, bad := range p.router.Check(table) {
		if bad.Rule.Equal(rule) {
			return bad.Err
		}
	}
	return nil
}

// checkKey goes by the rows, since a layout does not tell its unique indexes.
func (p *planner) checkKey(rule tableprocess.Rule, feeder *cdc.Table, t tableSample) {
	key := strings.Join(rule.Key, ",")
	if repeats := t.passed - t.keyless - len(t.keys); repeats > 0 {
		p.warn(rule.SinkTable, "the key (%s) is not unique in %s: %d of %d rows read repeat one, and would overwrite each other: correct sink_pk",
			key, feeder, repeats, t.read)
	} else if !rule.HasPrimaryKey(feeder) {
		p.warn(rule.SinkTable, "the key (%s) is not the primary key of %s, though none of %d rows read repeats one: "+
			"see that a unique index keeps it so, and that binlog_row_image is FULL", key, feeder, t.read)
	}
	if t.keyless > 0 {
		p.warn(rule.SinkTable, "the key (%s) has a NULL in %d of %d rows read from %s, which cannot be stored: correct them, or sink_pk",
			key, t.keyless, t.read, feeder)
	}
}
