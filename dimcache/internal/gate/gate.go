// Package gate holds facts back until the DIM job has stored all that came before
// them, as its ledger tells. A join behind the gate is never older than its fact.
package gate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
	"github.com/dimflow/dimflow/internal/util/existed"
	"github.com/dimflow/dimflow/internal/util/pause"
)

const (
	minPoll, maxPoll = 5 * time.Millisecond, 250 * time.Millisecond

	// patience is longer than a DIM job that is well makes facts wait.
	patience        = 5 * time.Second
	warningInterval = time.Minute
)

// Gate is safe for concurrent use.
type Gate struct {
	store   dim.Finder
	tables  []string
	timeout time.Duration // of one read
	logger  *slog.Logger

	reading chan struct{} // a lock, so that concurrent calls share a read
	latest  atomic.Pointer[books]
	settled atomic.Pointer[books] // the oldest that are known to admit the latest facts

	waits  sync.Map // of each call that has run out of patience, to what it waits for
	warned atomic.Bool
}

// New returns a gate for joins with some tables of a store. It does no I/O.
func New(store dim.Finder, tables []string, timeout time.Duration, logger *slog.Logger) *Gate {
	g := &Gate{store: store, timeout: timeout, logger: logger, reading: make(chan struct{}, 1)}
	for _, name := range tables {
		if name = strings.ToUpper(name); !slices.Contains(g.tables, name) {
			g.tables = append(g.tables, name)
		}
	}
	return g
}

// Pass is the right to look up the rows for some facts. The zero Pass promises nothing.
type Pass struct {
	// Since is a time at which the store already had those rows.
	Since time.Time

	books *books
	verdict
}

// IsExact reports whether the store has all of a table that came before the facts.
func (p Pass) IsExact(table string) bool {
	return p.dimension(table) != nil && !slices.Contains(p.unordered, strings.ToUpper(table))
}

// Types returns the types of some of a table's columns, as far as the ledger knows them.
func (p Pass) Types(table string, columns []string) []ledgertable.Type {
	types := make([]ledgertable.Type, len(columns))
	if d := p.dimension(table); d != nil {
		for i, name := range columns {
			types[i] = d.types[strings.ToUpper(name)]
		}
	}
	return types
}

func (p Pass) dimension(table string) *dimension {
	if p.books == nil {
		return nil
	}
	return p.books.tables[strings.ToUpper(table)]
}

// Do waits until the store is ready for the changes, and calls join. It does both
// again if the DIM job began a replay or a backfill before join had returned.
func (g *Gate) Do(ctx context.Context, changes []cdc.Change, join func(Pass) error) error {
	all := summarize(changes, existed.By(ctx))
	for {
		pass, err := g.await(ctx, all)
		if err == nil {
			err = join(pass)
		}
		if err != nil || len(all) == 0 {
			return err
		}
		now, err := g.read(ctx, time.Now().Add(-ledgertable.Notice))
		switch {
		case err != nil && len(pass.unordered) == len(g.tables) && ctx.Err() == nil:
			return nil // Nothing was promised, so hits can go on while the store is down.
		case err != nil:
			return err
		case now == pass.books || now.revision == pass.books.revision && now.continues(pass.books) && now.judge(all).awaited == "":
			return nil
		}
	}
}

func (g *Gate) await(ctx context.Context, all []*facts) (_ Pass, err error) {
	b, began, call := g.latest.Load(), time.Now(), new(byte)
	defer g.waits.Delete(call)
	for warnAt := began.Add(patience); ; {
		if b != nil {
			v := b.judge(all)
			if v.awaited == "" || len(all) == 0 {
				if _, waited := g.waits.Load(call); waited {
					g.logger.Info("the join goes on", "waited", time.Since(began).Round(time.Second))
				}
				return g.admit(b, all, v), nil
			}
			if g.settled.Store(nil); time.Since(began) > patience {
				g.waits.Store(call, v.awaited)
			}
			if time.Now().After(warnAt) {
				g.logger.Warn("the join waits for "+v.awaited, "waited", time.Since(began).Round(time.Second))
				warnAt = time.Now().Add(warningInterval)
			}
			if err := pause.For(ctx, time.Until(b.readAt.Add(min(max(time.Since(began)/8, minPoll), maxPoll)))); err != nil {
				return Pass{}, err
			}
		}
		if b, err = g.read(ctx, time.Now()); err != nil {
			return Pass{}, err
		}
	}
}

func (g *Gate) admit(b *books, all []*facts, v verdict) Pass {
	if len(v.unordered) > 0 && len(all) > 0 && !g.warned.Swap(true) {
		g.logger.Warn("a join may be older than its fact, as the store's ledger has no position or time that compares with the facts; "+
			"it only waits for absent rows, for as long as it was told to", "tables", strings.Join(v.unordered, ","))
	}
	// Behind a backlog of facts the same books serve for long, and so does the in-process tier.
	settled := g.settled.Load()
	if settled == nil || settled != b && (!b.continues(settled) || settled.judge(all).awaited != "") {
		settled = b
		g.settled.Store(b)
	}
	return Pass{Since: settled.readBy, books: b, verdict: v}
}

// read returns books whose read began at or after a time.
func (g *Gate) read(ctx context.Context, since time.Time) (*books, error) {
	if b := g.latest.Load(); b != nil && !b.readAt.Before(since) {
		return b, nil
	}
	select {
	case g.reading <- struct{}{}:
		defer func() { <-g.reading }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	b := g.latest.Load()
	if b != nil && !b.readAt.Before(since) {
		return b, nil
	}
	bounded, cancel := context.WithTimeout(ctx, g.timeout)
	defer cancel()
	b, err := readBooks(bounded, scanner{g.store}, g.tables, b)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && bounded.Err() != nil:
		return nil, cdc.Retryable(fmt.Errorf("read %s: no answer in %s", ledgertable.Table.Name, g.timeout))
	case err != nil:
		return nil, fmt.Errorf("read %s, to learn how far the DIM job has come: %w", ledgertable.Table.Name, err)
	}
	g.latest.Store(b)
	return b, nil
}

// Ready says what a call has long been waiting for, if any has.
func (g *Gate) Ready() (err error) {
	g.waits.Range(func(_, awaited any) bool {
		err = fmt.Errorf("the join waits for %s", awaited)
		return false
	})
	return err
}

// scanner keeps a wrapper that hides a store's Scan from hiding its ledger too.
type scanner struct{ dim.Finder }

func (s scanner) Scan(ctx context.Context, table string, after []string, limit int) ([]cdc.Row, error) {
	if store, ok := s.Finder.(ledgertable.Scanner); ok {
		return store.Scan(ctx, table, after, limit)
	}
	identity, err := ledgertable.Identity(ctx, s.Finder)
	if identity != "" {
		err = errors.New("the cache's store has a ledger, but no Scan method: give it the dim.Store's")
	}
	return nil, err
}
