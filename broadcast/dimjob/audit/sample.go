package audit

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/util/rowkey"
)

const (
	// maxSample is the most rows that a plan reads for a rule, shared among its tables.
	maxSample = 200_000

	shownRows = 3
)

var errSampled = errors.New("enough rows")

// Sample is what a rule makes of some of MySQL's rows.
type Sample struct {
	Rule tableprocess.Rule

	// Rows are a few rows as the rule would store them. A column that looks like
	// a secret, and is not masked, is left out.
	Rows []cdc.Row

	// Read counts the rows that were read, and Passed those of them that pass
	// the filter. Whole says that the rule's tables have no more.
	Read, Passed int
	Whole        bool
}

// counter is an upstream that can run a condition itself, as a mysqlcdc.Reader can.
type counter interface {
	Count(ctx context.Context, table *cdc.Table, condition string, limit int) (int, error)
}

// sampler reads a rule's tables, one after another.
type sampler struct {
	*planner
	Sample
	limit   int // for each table
	seed    maphash.Seed
	earlier map[uint64]struct{} // the keys of the tables before
	shared  int                 // the rows that have one of those
	rows    cdc.RowBuilder
}

// tableSample is what was read of one table. Its keys are those of the rows that pass.
type tableSample struct {
	keys                  map[uint64]struct{}
	shown                 []cdc.Row
	read, passed, keyless int
	whole                 bool
}

func (s *sampler) sample(ctx context.Context, feeder *cdc.Table) (t tableSample, err error) {
	err = s.sides.Do(ctx, "read "+feeder.String(), func() error {
		t = tableSample{keys: map[uint64]struct{}{}}
		return s.config.Upstream.Scan(ctx, feeder, reconcile.InPages(s.page, func(page []cdc.Row) error {
			for _, row := range page {
				if t.read == s.limit {
					return errSampled
				} else if err := s.add(ctx, &t, row); err != nil {
					return err
				}
			}
			return s.pace(ctx, len(page))
		}))
	})
	if t.whole = err == nil; err != nil && !errors.Is(err, errSampled) {
		return t, err
	}
	for key := range t.keys {
		if _, taken := s.earlier[key]; taken {
			s.shared++
		}
		s.earlier[key] = struct{}{}
	}
	s.Rows, s.Read, s.Passed, s.Whole = append(s.Rows, t.shown...), s.Read+t.read, s.Passed+t.passed, s.Whole && t.whole
	return t, nil
}

func (s *sampler) add(ctx context.Context, t *tableSample, row cdc.Row) error {
	d := s.router.Dimension(s.Rule.SinkTable)
	keyRow, passes := s.router.KeyOf(d, row, &s.rows)
	if t.read++; !passes {
		return nil
	}
	t.passed++
	key, whole := reconcile.KeyOf(keyRow, d.Key)
	if !whole {
		t.keyless++
		return nil
	}
	if t.keys[maphash.String(s.seed, rowkey.Of(key))] = struct{}{}; len(s.Rows)+len(t.shown) == shownRows {
		return nil
	}
	stored, err := s.router.Read(ctx, d, row, &s.rows)
	if err == nil && !stored.IsZero() {
		for _, name := range s.secrets(d) {
			stored = stored.With(name, cdc.Value{})
		}
		t.shown = append(t.shown, stored)
	}
	return new(cdc.Rejects).Collect(err)
}

// compare has MySQL run the filter on the same rows.
func (s *sampler) compare(ctx context.Context, feeder *cdc.Table, t tableSample) error {
	upstream, counts := s.config.Upstream.(counter)
	condition := s.Rule.Condition(feeder)
	if !counts || condition == "" {
		return nil
	}
	var passed int
	err := s.sides.Do(ctx, "count the rows of "+feeder.String(), func() (err error) {
		passed, err = upstream.Count(ctx, feeder, condition, t.read)
		return err
	})
	switch {
	case ctx.Err() != nil || cdc.IsRetryable(err):
		return err
	case err != nil:
		s.warn(s.Rule.SinkTable, "MySQL cannot run sink_where on %s, so its count was not compared: %v", feeder, err)
	case passed != t.passed:
		s.warn(s.Rule.SinkTable, "%d of %d rows read from %s pass sink_where, but MySQL's own WHERE gives %d: unless rows changed meanwhile, "+
			"the likely cause is that a rule compares text exactly, and MySQL by its collation: use LOWER() or TRIM() to match more", t.passed, t.read, feeder, passed)
	}
	return nil
}

// secrets returns the columns that look like secrets, and that some rule stores unmasked.
func (p *planner) secrets(d *tableprocess.Dimension) []string {
	return slices.DeleteFunc(slices.Clone(d.Columns), func(name string) bool {
		return !slices.ContainsFunc(d.Rules, func(rule tableprocess.Rule) bool {
			return slices.ContainsFunc(rule.Reveals(name), secretName.MatchString)
		})
	})
}
