package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
)

// catalogAge bounds how long a change can go unseen if the store lost the revision that came with it.
const catalogAge = 30 * time.Second

// These have the fields of the ledger's entries that a join needs.
type (
	rule struct {
		SinkTable, Job string
		Retired        bool
	}
	feeder struct{ Dimension, Database, Table, Rule, Job string }
	debt   struct {
		Dimension, Cause, Rule, Feeder string
		Fill, Born                     bool
		By, Started, Filled, Checked   []string
		From, Through                  time.Time
		Wait                           time.Duration
	}
	position struct {
		ledgertable.Progress
		Job   string
		Owned []int32
		Parts map[int32]struct {
			Next    cdc.Position
			Flushes uint64
		}
	}
)

func (f feeder) name() string { return (&cdc.Table{Database: f.Database, Name: f.Table}).String() }

// catalog is what the ledger's lasting entries say of the joined dimensions.
type catalog struct {
	readAt   time.Time
	revision string
	tables   map[string]*dimension
}

type dimension struct {
	ruled    bool
	ruleJobs []string // the last to apply each of its rules
	feeders  []feeder
	takenBy  map[string]string // the last job to take each feeder up
	types    map[string]ledgertable.Type
}

// books is the ledger at one time. It must not be modified.
type books struct {
	*catalog
	readAt, readBy time.Time // when the read began, and ended
	debts          []debt
	jobs           map[string]*job
}

// readBooks reads a ledger, but for the lasting entries if old has them. A store with no ledger gives empty books.
func readBooks(ctx context.Context, store ledgertable.Scanner, tables []string, old *books) (*books, error) {
	old = cmp.Or(old, &books{catalog: new(catalog)})
	b, from := &books{readAt: time.Now(), jobs: map[string]*job{}}, ledgertable.FirstVolatile
	if time.Since(old.catalog.readAt) < catalogAge {
		b.catalog = old.catalog
	} else {
		b.catalog, from = newCatalog(tables), ledgertable.FirstEntry
	}
	var revision string
	var positions []position
	err := ledgertable.Scan(ctx, store, from, func(id, entry string) error {
		switch kind, rest, _ := strings.Cut(id, "/"); kind {
		case "~revision":
			revision = strings.Clone(entry)
		case "~position":
			return add(&positions, entry)
		case "~debt":
			return add(&b.debts, entry)
		default:
			name, _, _ := strings.Cut(rest, "/")
			return b.tables[name].take(kind, rest, entry)
		}
		return nil
	})
	switch {
	case err != nil && !errors.Is(err, dim.ErrNoTable):
		return nil, err
	case from == ledgertable.FirstEntry:
		b.revision = revision
	case revision != b.revision:
		return readBooks(ctx, store, tables, &books{catalog: new(catalog), readAt: old.readAt, jobs: old.jobs})
	}
	byJob := map[string][]position{}
	for _, p := range positions {
		byJob[p.Job] = append(byJob[p.Job], p)
	}
	b.readBy = time.Now()
	for name, entries := range byJob {
		j := newJob(entries)
		if b.jobs[name] = j; j != nil {
			j.correctClock(old.jobs[name], old.readAt, b.readBy)
		}
	}
	return b, nil
}

func newCatalog(tables []string) *catalog {
	c := &catalog{readAt: time.Now(), tables: map[string]*dimension{}}
	for _, name := range tables {
		c.tables[name] = &dimension{takenBy: map[string]string{}, types: map[string]ledgertable.Type{}}
	}
	return c
}

func add[T any](list *[]T, entry string) error {
	*list = append(*list, *new(T))
	return json.Unmarshal([]byte(entry), &(*list)[len(*list)-1])
}

// take adds an entry about the dimension, which is nil if it is not joined. A dimension's rules sort after its feeders.
func (d *dimension) take(kind, id, entry string) (err error) {
	switch {
	case d == nil:
	case kind == "feeder":
		return add(&d.feeders, entry)
	case kind == "columns":
		var columns ledgertable.Columns
		err = json.Unmarshal([]byte(entry), &columns)
		d.takenBy[columns.Feeder] = columns.Job
		for name, t := range columns.Types {
			d.types[name] = d.types[name].Or(t)
		}
	case kind == "rule":
		var r rule
		if err, d.ruled = json.Unmarshal([]byte(entry), &r), true; r.Retired {
			d.feeders = slices.DeleteFunc(d.feeders, func(f feeder) bool { return f.Dimension+"/"+f.Rule == id })
		} else if !slices.Contains(d.ruleJobs, r.Job) {
			d.ruleJobs = append(d.ruleJobs, r.Job)
		}
	}
	return err
}

// jobsOf names the jobs that feed a dimension. Shards on several servers have one each.
func (b *books) jobsOf(d *dimension) []string {
	names := slices.Clone(d.ruleJobs)
	for _, f := range d.feeders {
		name, taken := d.takenBy[f.name()]
		if !taken {
			name = f.Job
		}
		succeeds := func(newer string) bool { return b.jobs[newer].readsTopicsOf(b.jobs[name]) }
		if name != "" && !slices.Contains(names, name) && !slices.ContainsFunc(d.ruleJobs, succeeds) {
			names = append(names, name)
		}
	}
	return names
}
