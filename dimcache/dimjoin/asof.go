package dimjoin

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc"
)

// AsOf runs a query on MySQL's own tables, and gives each fact the rows as they were
// when its transaction committed. It keeps the columns that the query reads in an
// SQLite database, and is the checkpoint store of its mysqlcdc.Source, so that
// both are saved in one transaction. Facts start after the first snapshot.
//
// DDL and foreign keys can change a dimension with no row events, and a new query can
// need more columns. That dimension is then read again. Facts wait for it in the
// database, get the rows of that later time, and are counted in [Stats.Inexact].
//
// Any goroutine may call Ready and Stats, and one the rest.
type AsOf struct {
	config Config
	joiner joiner
	find   finder

	state    *state
	books    *books
	replicas []*replica // of each step; two may share one
	held     heldFacts
	roles    map[*cdc.Table]*role
	last     *role // that was asked for

	selection *cdc.Selection // nil when it must be made anew
	loaded    bool           // a source has asked for the checkpoint
	ahead     bool           // of what the source has committed
	unsaved   error          // is final, as SQLite may have rolled back what memory takes for written
	announced bool           // that facts have started

	stats   shared[Stats]
	waiting shared[error]
}

// role is what the rows of one layout are to the query.
type role struct {
	layout  *cdc.Table
	isFact  bool
	replica *replica // or nil
	fit     *fit     // nil if the layout lacks what the replica keeps
}

// NewAsOf checks the query against MySQL's tables, as a mysqlcdc.Reader lists them, and opens
// its state in an SQLite database. That stays locked until the caller closes it, after Close.
func NewAsOf(ctx context.Context, query *Query, tables []*cdc.Table, db *sql.DB, config Config) (*AsOf, error) {
	config, err := config.complete(query)
	if err != nil {
		return nil, err
	}
	a := &AsOf{config: config, roles: map[*cdc.Table]*role{}, last: new(role)}
	a.joiner, a.find = joiner{query: query, config: &a.config}, a.findRows
	if a.joiner.plan, err = planOn(query, tables, &a.config); err != nil {
		return nil, fmt.Errorf("the query, %w", err)
	}
	if a.state, a.books, err = openState(ctx, db); err != nil {
		return nil, fmt.Errorf("dimjoin: open the state: %w", err)
	}
	a.held = heldFacts{state: a.state, books: a.books}
	if a.replicas, err = openReplicas(ctx, a.joiner.plan.steps, a.state, a.books); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	a.publish()
	return a, nil
}

func planOn(q *Query, tables []*cdc.Table, config *Config) (*plan, error) {
	var layouts []*cdc.Table
	for _, t := range q.syntax.Tables {
		found := slices.DeleteFunc(slices.Clone(tables), func(other *cdc.Table) bool {
			return !strings.EqualFold(other.Name, t.Name) || t.Database != "" && !strings.EqualFold(other.Database, t.Database)
		})
		switch len(found) {
		case 0:
			return nil, q.syntax.ErrorAt(t.At, "MySQL has no table %s, or the user may not read it", t.Name)
		case 1:
			layouts = append(layouts, found[0])
		default:
			return nil, q.syntax.ErrorAt(t.At, "this may be %s or %s: name its database", found[0], found[1])
		}
	}
	p, err := newPlan(q, layouts, config.HashKey)
	if err == nil {
		err = newShape(q, p, layouts[0], config.Key).err
	}
	return p, err
}

// Load implements mysqlcdc.CheckpointStore.
func (a *AsOf) Load(context.Context) ([]byte, error) {
	a.loaded = true
	return a.books.Checkpoint, nil
}

// Save implements mysqlcdc.CheckpointStore. If the state is ahead of the checkpoint, as
// when the source is closed after an error, it saves neither, and the last pair stands.
func (a *AsOf) Save(ctx context.Context, checkpoint []byte) error {
	if a.ahead || a.unsaved != nil {
		return a.unsaved
	}
	ctx, a.books.Checkpoint = context.WithoutCancel(ctx), checkpoint
	err := a.held.spill(ctx)
	if err == nil {
		err = a.state.commit(ctx, a.books)
	}
	if err != nil {
		a.unsaved = fmt.Errorf("dimjoin: save the state: %w", err)
		return a.unsaved
	}
	if a.books.Started && !a.announced {
		a.announced = true
		a.config.Logger.Info("joining facts as of their commit")
		a.publish()
	}
	return nil
}

// Run is [Join.Run] for a mysqlcdc.Source whose Checkpoints is a, and that captures the
// query's tables. After an error, close both and open them again.
func (a *AsOf) Run(ctx context.Context, source cdc.Source, sink cdc.Sink, config cdc.RunConfig) error {
	switch {
	case !a.loaded:
		return errors.New("dimjoin: an AsOf must be the Checkpoints of its MySQL source")
	case a.ahead || a.unsaved != nil:
		return errors.New("dimjoin: an AsOf cannot run again after an error")
	}
	a.joiner.keepsUnmatched = config.DeadLetters != nil
	config.Write = func(ctx context.Context, batch cdc.Batch) error {
		a.ahead = true
		// SQLite is quick, and its driver would start a goroutine for each call that can be cancelled.
		if err := a.write(context.WithoutCancel(ctx), &batch, func() error { return a.joiner.drain(ctx, sink) }); err != nil {
			return err
		}
		a.publish()
		return a.joiner.takeRejects()
	}
	return cdc.Run(ctx, asOfSource{source, a}, sink, config)
}

// asOfSource gives a source the join's selection, and tells the join of each commit.
type asOfSource struct {
	source cdc.Source
	join   *AsOf
}

func (s asOfSource) Next(ctx context.Context) (cdc.Batch, error) {
	if s.join.selection == nil {
		s.join.selection = s.join.newSelection()
	}
	return selecting{s.source, s.join.selection}.Next(ctx)
}

func (s asOfSource) Commit(ctx context.Context) error {
	s.join.ahead = false
	return s.source.Commit(ctx)
}

func (a *AsOf) newSelection() *cdc.Selection {
	facts, isStale := nameOf(a.joiner.plan.fact.layout), map[tableName]bool{}
	for _, r := range a.replicas {
		isStale[r.name] = r.Phase == stale
	}
	isDimension := func(database, table string) bool { _, is := isStale[tableName{database, table}]; return is }
	return &cdc.Selection{
		Tables: func(database, table string) bool {
			return facts == tableName{database, table} || isDimension(database, table)
		},
		Again: func(database, table string) bool { return isStale[tableName{database, table}] },
		Snapshot: func(database, table string) string {
			if isDimension(database, table) {
				return "join"
			}
			return ""
		},
		Unlogged: true,
		// A snapshot could otherwise stand in for the changes of a table that is joined with itself.
		Every: func(database, table string) bool {
			return facts == tableName{database, table} && isDimension(database, table)
		},
	}
}

// write applies a batch in order. A transaction's facts are held until all of it has been applied,
// and are joined before anything of the next is. Its reports of unlogged changes follow its last row.
func (a *AsOf) write(ctx context.Context, batch *cdc.Batch, drain func() error) error {
	b := a.books
	for i := range batch.Changes {
		c := &batch.Changes[i]
		isLogged := c.Op.IsRow() && c.Op != cdc.OpRead
		if isLogged && c.Binlog.TxRow == 0 || c.Op == cdc.OpRead || c.Op == cdc.OpSnapshotEnd {
			b.InTransaction = false
		}
		if !b.InTransaction && (c.Op != cdc.OpUnlogged || c.Binlog.XID != b.XID) {
			if err := a.release(ctx, drain); err != nil {
				return err
			}
		}
		if err := a.apply(ctx, c); err != nil {
			return fmt.Errorf("dimjoin: at %s: %w", c.Position, err)
		}
		if isLogged {
			b.InTransaction, b.XID = !c.Binlog.LastInTx, c.Binlog.XID
		}
	}
	if len(batch.Changes) == 0 && !batch.CurrentAt.IsZero() {
		b.InTransaction = false // The rest of it was in tables that only an earlier query read.
	}
	if !b.InTransaction && !batch.More {
		if err := a.release(ctx, drain); err != nil {
			return err
		}
	}
	return drain()
}

func (a *AsOf) apply(ctx context.Context, c *cdc.Change) error {
	role := a.roleOf(c.Table)
	if r := role.replica; r != nil {
		before := r.Phase
		if err := r.apply(ctx, c, role.fit, &a.held); err != nil {
			return fmt.Errorf("%s: %w", c.Table, err)
		}
		if r.Phase != before || isSwap(c) {
			a.notePhase(r, c)
		}
	}
	switch {
	case !role.isFact || !a.books.Started:
	case a.config.takes(c.Op):
		return a.held.add(ctx, c)
	case c.Op == cdc.OpUnlogged && c.Unlogged.Written:
		a.joiner.rejects = append(a.joiner.rejects, c.Reject(fmt.Errorf("the facts that were written to %s here cannot be joined: %s", c.Table, c.Unlogged.Cause)))
	}
	return nil
}

func (a *AsOf) notePhase(r *replica, c *cdc.Change) {
	if r.Phase == stale {
		cause := "its rows do not carry what the query reads, or it changed while it was read"
		if c.Unlogged != nil {
			cause = c.Unlogged.Cause
		} else if isSwap(c) {
			cause = "another table was renamed to its name"
		}
		a.config.Logger.Warn("reading a dimension again; facts wait for it, and get the rows of that time", "table", c.Table.String(), "cause", cause)
		a.selection = nil
	}
	a.books.Started = a.books.Started || a.usableBefore() > 0
	a.books.Late = a.books.Late || a.books.Started && r.Phase != whole
}

func (a *AsOf) roleOf(layout *cdc.Table) *role {
	if a.last.layout == layout {
		return a.last
	} else if a.last = a.roles[layout]; a.last != nil {
		return a.last
	}
	if len(a.roles) >= maxShapes {
		clear(a.roles)
	}
	r := &role{layout: layout, isFact: nameOf(layout) == nameOf(a.joiner.plan.fact.layout)}
	if i := slices.IndexFunc(a.replicas, func(r *replica) bool { return r.name == nameOf(layout) }); i >= 0 {
		r.replica, r.fit = a.replicas[i], a.replicas[i].fitOf(layout)
	}
	a.roles[layout], a.last = r, r
	return r
}

// usableBefore returns the first page of held facts that some dimension is too old for.
func (a *AsOf) usableBefore() int64 {
	page := int64(math.MaxInt64)
	for _, r := range a.replicas {
		page = min(page, r.UsableBefore)
	}
	return page
}

// release joins the held facts for which every dimension is ready.
func (a *AsOf) release(ctx context.Context, drain func() error) error {
	if a.held.isEmpty() && !a.books.Late {
		return nil
	}
	limit := a.usableBefore()
	for {
		facts, err := a.held.take(ctx, limit)
		if err != nil || len(facts) == 0 {
			a.books.Late = limit != math.MaxInt64
			return err
		}
		if !a.roleOf(facts[0].Table).isFact {
			continue // They were an earlier query's.
		}
		if a.books.Late {
			a.joiner.counts.Inexact += int64(len(facts))
		}
		if err = a.joiner.join(ctx, facts, a.find); err == nil && len(a.joiner.joined) >= pageFacts {
			err = drain()
		}
		if err != nil {
			return err
		}
	}
}

func (a *AsOf) findRows(ctx context.Context, s *step, facts []*fact) error {
	return a.replicas[s.index].find(ctx, s, facts)
}

func (a *AsOf) publish() {
	a.stats.set(a.joiner.counts)
	var waiting error
	if i := slices.IndexFunc(a.replicas, func(r *replica) bool { return r.Phase != whole }); i >= 0 {
		waiting = fmt.Errorf("the join waits for a snapshot of %s", a.replicas[i].name)
	} else if !a.announced {
		waiting = errors.New("the join has not saved its start yet")
	}
	a.waiting.set(waiting)
}

// Ready returns what the join is waiting for, or nil. Once it has been nil, every later fact is joined.
func (a *AsOf) Ready(context.Context) error { return a.waiting.get() }

// Stats returns the counts so far.
func (a *AsOf) Stats() Stats { return a.stats.get() }

// Close drops what has not been saved. Close the source first.
func (a *AsOf) Close() error { return a.state.close() }
