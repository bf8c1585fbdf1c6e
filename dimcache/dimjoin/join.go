package dimjoin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/dimcache"
)

// stopGrace is how long a batch may still wait for the DIM job or the store, once Run is told to stop.
const stopGrace = 3 * time.Second

// Join runs a query on the DIM job's tables, through a [dimcache.Enricher].
// One goroutine calls Apply or Run, and any may call Ready and Stats.
type Join struct {
	config   Config
	cache    *dimcache.Cache
	enricher *dimcache.Enricher
	joiner   joiner
	lookups  lookups
	facts    []cdc.Change
	stats    shared[Stats]
}

// New returns a join of the facts with the cache's tables. It does no I/O.
func New(query *Query, cache *dimcache.Cache, config Config) (*Join, error) {
	config, err := config.complete(query)
	if err != nil {
		return nil, err
	}
	var tables []dimcache.Join
	for _, t := range query.syntax.Tables[1:] {
		if t.Database != "" {
			return nil, query.syntax.ErrorAt(t.At, "name a table of the store with no database: its address has that")
		}
		tables = append(tables, dimcache.Join{Table: t.Name, On: []string{"key"}}) // Await needs only the tables.
	}
	j := &Join{config: config, cache: cache}
	j.joiner = joiner{query: query, config: &j.config}
	if j.enricher, err = dimcache.NewEnricher(cache, dimcache.EnricherConfig{Joins: tables, Wait: config.Wait}); err != nil {
		return nil, err
	}
	return j, nil
}

// Apply returns an insert for each fact among the changes that the query keeps, in
// order. A key column that is not selected comes last in its row, and is Invisible.
// If the error is [cdc.Rejects], only those facts are left out.
func (j *Join) Apply(ctx context.Context, changes []cdc.Change) ([]cdc.Change, error) {
	if err := j.join(ctx, changes); err != nil {
		return nil, err
	}
	return slices.Clone(j.joiner.joined), j.joiner.takeRejects()
}

// Run is [cdc.Run], with the joined facts as what the sink gets. With dead letters,
// the facts that an inner join drops go there too. It sets config.Write.
func (j *Join) Run(ctx context.Context, source cdc.Source, sink cdc.Sink, config cdc.RunConfig) error {
	err := j.config.Retry.Do(ctx, j.config.Logger, "describe the dimensions", func() error { return j.prepare(ctx) })
	if errors.Is(err, dim.ErrNoTable) {
		j.config.Logger.Warn("a dimension is not in the store; the DIM job must make it before the first fact", "error", err)
	} else if err != nil {
		return err
	}
	j.joiner.keepsUnmatched = config.DeadLetters != nil
	config.Write = func(work context.Context, batch cdc.Batch) error {
		patience, cancel := context.WithCancel(work)
		defer cancel()
		defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })()
		if err := j.join(patience, batch.Changes); err != nil {
			return err
		}
		if err := j.joiner.drain(work, sink); err != nil {
			return err
		}
		return j.joiner.takeRejects()
	}
	selection := &cdc.Selection{Tables: j.isFactTable, Snapshot: func(_, _ string) string { return "" }}
	j.config.Logger.Info("joining facts with the store's rows")
	return cdc.Run(ctx, selecting{source, selection}, sink, config)
}

// selecting tells a source what is needed of it, even through a wrapper.
type selecting struct {
	cdc.Source
	selection *cdc.Selection
}

func (s selecting) Next(ctx context.Context) (cdc.Batch, error) {
	return s.Source.Next(cdc.WithSelection(ctx, s.selection))
}

func (j *Join) isFactTable(database, table string) bool {
	facts := &j.joiner.query.syntax.Tables[0]
	return strings.EqualFold(table, facts.Name) && (facts.Database == "" || strings.EqualFold(database, facts.Database))
}

func (j *Join) join(ctx context.Context, changes []cdc.Change) error {
	j.facts, j.joiner.joined, j.joiner.rejects = j.facts[:0], j.joiner.joined[:0], nil
	for i := range changes {
		if c := &changes[i]; j.config.takes(c.Op) && j.isFactTable(c.Table.Database, c.Table.Name) {
			j.facts = append(j.facts, *c)
		}
	}
	if len(j.facts) == 0 {
		return nil
	}
	attempt := func(lookUp lookUp) error {
		j.lookups.lookUp, j.joiner.counts = lookUp, j.stats.get()
		j.joiner.joined, j.joiner.rejects = j.joiner.joined[:0], nil
		if err := j.prepare(ctx); err != nil {
			return err
		}
		return j.joiner.join(ctx, j.facts, j.lookups.find)
	}
	err := j.config.Retry.Do(ctx, j.config.Logger, "look up dimensions", func() error { return j.enricher.Await(ctx, j.facts, attempt) })
	if err == nil {
		j.stats.set(j.joiner.counts)
	}
	return err
}

// prepare makes the plan, unless there is one.
func (j *Join) prepare(ctx context.Context) error {
	q := j.joiner.query
	if j.joiner.plan != nil {
		return nil
	}
	layouts := []*cdc.Table{nil}
	for _, t := range q.syntax.Tables[1:] {
		table, err := j.cache.Describe(ctx, t.Name)
		if err != nil {
			return fmt.Errorf("the query, %w", q.syntax.ErrorAt(t.At, "%w", err))
		}
		layouts = append(layouts, table.Layout())
	}
	p, err := newPlan(q, layouts, j.config.HashKey)
	if err != nil {
		return fmt.Errorf("the query, %w", err)
	}
	j.joiner.plan = p
	return nil
}

// Ready returns what the join is waiting for, or nil.
func (j *Join) Ready(ctx context.Context) error { return j.enricher.Ready(ctx) }

// Stats returns the counts so far.
func (j *Join) Stats() Stats { return j.stats.get() }
