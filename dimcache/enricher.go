package dimcache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/dimcache/internal/gate"
)

// Join is a left join to a dimension table on its primary key.
type Join struct {
	Table string

	// On names the columns that hold the table's key, in key order. They are the
	// fact's or, in a join under Then, the outer dimension's.
	On []string

	// Select names the columns to add to the fact, each as "name" or as
	// "name AS province_name". One that the fact already has is replaced.
	Select []string

	// Then are the joins that start from this table's row.
	Then []Join
}

// EnricherConfig configures an [Enricher].
type EnricherConfig struct {
	// Joins are the chains to follow from each fact. At least one is required.
	Joins []Join

	// Wait is how long one call waits, in all, for rows that are not there yet, where
	// it cannot wait for the DIM job: see [Enricher.EnrichChanges]. The default is 0.
	Wait time.Duration

	// AbsentIsNull takes a join's column that a fact does not carry as NULL, for
	// a producer that leaves NULL columns out. By default it is an error.
	AbsentIsNull bool
}

// Enricher adds columns of dimensions to facts. It is safe for concurrent use.
type Enricher struct {
	cache *Cache
	gate  *gate.Gate
	wait  time.Duration
	hops  []hop
	added []cdc.Column
	needs []string // the columns that each fact must carry
}

// hop is a Join that is ready to run.
type hop struct {
	table    string
	on       []string
	selected []string
	first    int // where selected starts in Enricher.added
	then     []hop
}

// NewEnricher checks the joins. It does no I/O.
func NewEnricher(cache *Cache, config EnricherConfig) (*Enricher, error) {
	if cache == nil || len(config.Joins) == 0 {
		return nil, errors.New("dimcache: NewEnricher needs a cache and EnricherConfig.Joins")
	}
	e := &Enricher{cache: cache, wait: config.Wait}
	var err error
	e.hops, err = e.compile(config.Joins)
	if err = errors.Join(err, checkDuration("Wait", config.Wait)); err != nil {
		return nil, fmt.Errorf("dimcache: EnricherConfig: %w", err)
	}
	e.gate = gate.New(cache.store, tablesOf(config.Joins), cache.config.LoadTimeout, cache.config.Logger)
	if !config.AbsentIsNull {
		for _, h := range e.hops {
			e.needs = append(e.needs, h.on...)
		}
	}
	return e, nil
}

func tablesOf(joins []Join) (tables []string) {
	for _, join := range joins {
		tables = append(append(tables, join.Table), tablesOf(join.Then)...)
	}
	return tables
}

func (e *Enricher) compile(joins []Join) (hops []hop, err error) {
	for _, join := range joins {
		if join.Table == "" || len(join.On) == 0 {
			return nil, fmt.Errorf("the join to %q needs Table and On", join.Table)
		}
		h := hop{table: join.Table, on: slices.Clone(join.On), first: len(e.added)}
		for _, selection := range join.Select {
			words := strings.Fields(selection)
			if len(words) != 1 && (len(words) != 3 || !strings.EqualFold(words[1], "AS")) {
				return nil, fmt.Errorf(`the join to %s selects %q, which is neither "column" nor "column AS name"`, join.Table, selection)
			}
			name := words[len(words)-1]
			if (&cdc.Table{Columns: e.added}).Index(name) >= 0 {
				return nil, fmt.Errorf("%s is selected twice; rename one with AS", name)
			}
			h.selected, e.added = append(h.selected, words[0]), append(e.added, cdc.Column{Name: name, Type: cdc.TypeVarChar})
		}
		if h.then, err = e.compile(join.Then); err != nil {
			return nil, err
		}
		hops = append(hops, h)
	}
	return hops, nil
}

// Enrich returns the facts in order, each with its own columns and then the
// selected ones. These are text, or NULL where a key is NULL or has no row. Each
// join is one batch of lookups, and chains run side by side. If a lookup fails,
// so does the call: a failure is never passed off as an absent row.
//
// A bare row does not say when it was written, so it is joined with whatever the
// store has. For the facts of a stream, use [Enricher.EnrichChanges].
func (e *Enricher) Enrich(ctx context.Context, facts []cdc.Row) ([]cdc.Row, error) {
	return e.start(gate.Pass{}).enrich(ctx, facts)
}

func (e *Enricher) start(pass gate.Pass) *enrichment {
	view := &Cache{core: e.cache.core, direct: e.cache.direct, since: pass.Since}
	return &enrichment{Enricher: e, cache: view, pass: pass, deadline: time.Now().Add(e.wait)}
}

func (e *enrichment) enrich(ctx context.Context, facts []cdc.Row) ([]cdc.Row, error) {
	layouts, err := e.layouts(facts)
	if err != nil {
		return nil, fmt.Errorf("dimcache: enrich: %w", err)
	}
	e.values = slices.Repeat([]cdc.Value{cdc.Null()}, len(facts)*len(e.added))
	if err := e.follow(ctx, e.hops, facts); err != nil {
		return nil, err
	}
	var rows cdc.RowBuilder
	enriched := make([]cdc.Row, len(facts))
	for n, fact := range facts {
		result, added := layouts[fact.Table()], e.valuesOf(n)
		for i, from := range result.added {
			if from < 0 {
				rows.Add(fact.Value(i))
			} else {
				rows.Add(added[from])
			}
		}
		enriched[n] = rows.Row(result.layout)
	}
	return enriched, nil
}

// layouts checks the facts, and returns the layout of the result for each of theirs.
func (e *Enricher) layouts(facts []cdc.Row) (map[*cdc.Table]*resultLayout, error) {
	layouts := map[*cdc.Table]*resultLayout{}
	for n, fact := range facts {
		if fact.IsZero() {
			return nil, fmt.Errorf("fact %d is the zero Row", n)
		}
		for _, column := range e.needs {
			if fact.Get(column).IsAbsent() {
				return nil, fmt.Errorf("fact %d, of %s, has no column %s; if its producer leaves NULL out, set AbsentIsNull", n, fact.Table(), column)
			}
		}
		if layouts[fact.Table()] == nil {
			layouts[fact.Table()] = e.resultLayout(*fact.Table())
		}
	}
	return layouts, nil
}

type resultLayout struct {
	layout *cdc.Table
	added  []int // each column's place in Enricher.added, or -1 for the fact's own
}

func (e *Enricher) resultLayout(layout cdc.Table) *resultLayout {
	layout.Columns = slices.Clone(layout.Columns)
	added := slices.Repeat([]int{-1}, len(layout.Columns))
	for from, column := range e.added {
		if i := layout.Index(column.Name); i >= 0 {
			layout.Columns[i], added[i] = column, from
		} else {
			layout.Columns, added = append(layout.Columns, column), append(added, from)
		}
	}
	return &resultLayout{layout: &layout, added: added}
}
