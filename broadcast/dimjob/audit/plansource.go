package audit

import (
	"context"
	"errors"
	"hash/maphash"
	"strings"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

const maxKeySample = 200_000

var errSampled = errors.New("enough rows")

func (p *planner) checkSources(ctx context.Context) error {
	sources, err := p.sides.SourceTables(ctx)
	if err != nil {
		return err
	}
	for _, rule := range p.good {
		feeders := p.router.Feeders(rule, sources)
		var databases []string
		for _, feeder := range feeders {
			databases = append(databases, feeder.Database)
			if err := p.checkFeeder(ctx, rule, feeder); err != nil {
				return err
			}
		}
		if len(feeders) == 0 {
			p.warn(rule.SinkTable, "the source has no table %s: check source_table and the source's database", rule.SourceTable)
		} else if len(feeders) > 1 {
			p.warn(rule.SinkTable, "%s is in the databases %s, and rows with one key overwrite each other: "+
				"unless they are shards, name the databases to take", rule.SourceTable, strings.Join(databases, ","))
		}
	}
	return nil
}

func (p *planner) checkFeeder(ctx context.Context, rule tableprocess.Rule, feeder *cdc.Table) error {
	for _, bad := range p.router.Check(feeder) {
		if bad.Rule.Equal(rule) {
			p.refuse(rule, bad.Err)
			return nil
		}
	}
	if lacking := rule.Lacking(feeder); len(lacking) > 0 {
		p.warn(rule.SinkTable, "%s lacks %s, which would never be written: correct sink_columns", feeder, strings.Join(lacking, ","))
	}
	if rule.HasPrimaryKey(feeder) {
		return nil
	}
	return p.checkKey(ctx, rule, feeder)
}

// checkKey goes by the rows, since a layout does not tell its unique indexes.
func (p *planner) checkKey(ctx context.Context, rule tableprocess.Rule, feeder *cdc.Table) error {
	var sample keySample
	err := p.sides.Do(ctx, "read "+feeder.String(), func() error {
		sample = keySample{seed: maphash.MakeSeed(), seen: map[uint64]struct{}{}}
		return p.config.Upstream.Scan(ctx, feeder, reconcile.InPages(p.page, func(page []cdc.Row) error {
			if sample.add(page, rule.Key); sample.rows >= maxKeySample {
				return errSampled
			}
			return p.pace(ctx, len(page))
		}))
	})
	if err != nil && !errors.Is(err, errSampled) {
		return err
	}
	key := strings.Join(rule.Key, ",")
	if repeats := sample.rows - sample.keyless - len(sample.seen); repeats > 0 {
		p.warn(rule.SinkTable, "the key (%s) is not unique in %s: %d of %d rows read repeat one, and would overwrite each other: correct sink_pk",
			key, feeder, repeats, sample.rows)
	} else {
		p.warn(rule.SinkTable, "the key (%s) is not the primary key of %s, though none of %d rows read repeats one: "+
			"see that a unique index keeps it so, and that binlog_row_image is FULL", key, feeder, sample.rows)
	}
	if sample.keyless > 0 {
		p.warn(rule.SinkTable, "the key (%s) has a NULL in %d of %d rows read from %s, which cannot be stored: correct them, or sink_pk",
			key, sample.keyless, sample.rows, feeder)
	}
	return nil
}

type keySample struct {
	seed          maphash.Seed
	seen          map[uint64]struct{}
	rows, keyless int
}

func (s *keySample) add(page []cdc.Row, columns []string) {
	s.rows += len(page)
	for _, row := range page {
		if key, whole := reconcile.KeyOf(row, columns); whole {
			s.seen[maphash.String(s.seed, rowkey.Of(key))] = struct{}{}
		} else {
			s.keyless++
		}
	}
}
