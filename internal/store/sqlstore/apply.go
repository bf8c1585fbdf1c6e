package sqlstore

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/storekit"
)

// Apply implements [dim.Store].
func (s *Store) Apply(ctx context.Context, writes []dim.Write) ([]dim.Refusal, error) {
	a := &application{Store: s}
	err := a.run(ctx, writes)
	if isOutdated(err) {
		a = &application{Store: s, fresh: true}
		err = a.run(ctx, writes)
	}
	if err != nil {
		return nil, s.failed("write", err)
	}
	s.refusals.Add(int64(len(a.refused)))
	slices.SortFunc(a.refused, func(a, b dim.Refusal) int { return a.Index - b.Index })
	return a.refused, nil
}

// application is one try at an Apply.
type application struct {
	*Store
	session Session
	fresh   bool // read the catalog, not what is remembered

	mu      sync.Mutex
	refused []dim.Refusal
}

func (a *application) run(ctx context.Context, writes []dim.Write) error {
	accepted := make([]Write, 0, len(writes))
	targets := map[*cdc.Table]*target{}
	for i, w := range writes {
		layout := w.Row.Table()
		if layout == nil || len(layout.Key) == 0 {
			a.refuse(i, a.Check(w))
			continue
		}
		t := targets[layout]
		if t == nil {
			var err error
			if t, err = a.target(ctx, layout); err != nil {
				return fmt.Errorf("%s: %w", layout.Name, err)
			}
			targets[layout] = t
		}
		if err := a.check(w, t.shape); err != nil {
			a.refuse(i, err)
			continue
		}
		accepted = append(accepted, Write{Op: t.op(w), Row: w.Row, index: i})
	}
	if len(accepted) == 0 && dim.FenceOf(ctx) == nil {
		return nil
	}
	var tables []string
	for _, t := range targets {
		tables = append(tables, t.shape.Name)
	}
	var err error
	if a.session, err = a.begin(ctx, tables); err != nil {
		return err
	}
	defer a.session.End()
	if len(accepted) == 0 {
		return nil
	}
	if err := a.spread(ctx, gather(accepted)); err != nil {
		return err
	}
	for _, table := range tables {
		if a.session.Fenced(table) {
			dim.ReportFenced(ctx, table)
		}
	}
	return nil
}

func (s *Store) begin(ctx context.Context, tables []string) (Session, error) {
	if err := dim.FenceOf(ctx).Err(); err != nil {
		return nil, err
	}
	session, err := s.dialect.Begin(ctx, tables)
	return session, s.Explain(ctx, err)
}

func (a *application) refuse(index int, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refused = append(a.refused, dim.Refusal{Index: index, Err: err})
}

func (a *application) target(ctx context.Context, layout *cdc.Table) (*target, error) {
	wanted := storekit.TableOf(layout)
	if shape := a.remembered(wanted.Name); shape != nil && !a.fresh {
		if t, err := newTarget(shape, wanted); err == nil {
			return t, nil
		}
	}
	shape, err := a.describe(ctx, wanted.Name)
	if err == nil {
		_, err = newTarget(shape, wanted)
	}
	if isMissing(err) {
		shape, err = a.redefine(ctx, wanted, err)
	}
	if err != nil {
		return nil, err
	}
	return newTarget(shape, wanted)
}

func newTarget(shape *Shape, wanted dim.Table) (*target, error) {
	if err := shape.admits(wanted.Key); err != nil {
		return nil, err
	}
	columns, err := shape.pick(wanted.Columns)
	if err != nil {
		return nil, err
	}
	return &target{shape: shape, columns: columns, patches: map[string]*Op{}}, nil
}

// spread shares writes among commits and writers. After a failure it starts no
// more commits, but lets those under way end: an abandoned one may land late.
func (a *application) spread(ctx context.Context, writes []Write) error {
	if a.config.CommitRows == 0 {
		return a.commit(ctx, writes)
	}
	var group errgroup.Group
	group.SetLimit(a.config.Writers)
	var failed atomic.Bool
	for _, chunk := range divide(writes, a.config) {
		group.Go(func() error {
			if failed.Load() {
				return nil
			}
			err := a.commit(ctx, chunk)
			if err != nil {
				failed.Store(true)
			}
			return err
		})
	}
	return group.Wait()
}

// commit makes writes durable. A database does not say which row it refused,
// so the batch is halved until that row is alone.
func (a *application) commit(ctx context.Context, writes []Write) error {
	err := a.bounded(ctx, func(ctx context.Context) error { return a.session.Commit(ctx, writes) })
	switch {
	case err == nil:
		a.count(writes)
		return nil
	case classOf(err) != BadRow:
		return err
	case len(writes) == 1:
		w := writes[0]
		a.refuse(w.index, a.refusal(dim.Write{Row: w.Row}, err))
		return nil
	}
	if err := a.commit(ctx, writes[:len(writes)/2]); err != nil {
		return err
	}
	return a.commit(ctx, writes[len(writes)/2:])
}

func (s *Store) count(committed []Write) {
	var commits int64
	for run := range Runs(committed) {
		switch op := run[0].Op; {
		case op.shape.own:
			continue
		case op.Delete:
			s.deletes.Add(int64(len(run)))
		default:
			s.upserts.Add(int64(len(run)))
		}
		commits = 1
	}
	s.commits.Add(commits)
}
