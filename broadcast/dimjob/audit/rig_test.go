package audit_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// upstream is a MySQL in memory, in which a test can make things happen between two reads.
type upstream struct {
	mu     sync.Mutex
	tables []*cdc.Table
	rows   map[*cdc.Table][]cdc.Row

	beforeFind func() error
}

// create makes a table that is keyed by its first column.
func (u *upstream) create(name, columns string, rows ...string) *cdc.Table {
	table := &cdc.Table{Key: []int{0}}
	table.Database, table.Name, _ = strings.Cut(name, ".")
	for column := range strings.SplitSeq(columns, ",") {
		table.Columns = append(table.Columns, cdc.Column{Name: column})
	}
	u.tables = append(u.tables, table)
	u.set(table, rows...)
	return table
}

// set replaces a table's rows.
func (u *upstream) set(table *cdc.Table, rows ...string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.rows == nil {
		u.rows = map[*cdc.Table][]cdc.Row{}
	}
	u.rows[table] = nil
	for _, text := range rows {
		u.rows[table] = append(u.rows[table], parseRow(table, text))
	}
}

// parseRow reads comma-separated values, in which NULL is NULL.
func parseRow(table *cdc.Table, text string) cdc.Row {
	var values []cdc.Value
	for value := range strings.SplitSeq(text, ",") {
		if value == "NULL" {
			values = append(values, cdc.Null())
		} else {
			values = append(values, cdc.Text(value))
		}
	}
	return cdc.NewRow(table, values...)
}

func (u *upstream) all(table *cdc.Table) []cdc.Row {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.rows[table])
}

func (u *upstream) Tables(context.Context) ([]*cdc.Table, error) { return u.tables, nil }

func (u *upstream) Scan(_ context.Context, table *cdc.Table, visit func([]cdc.Row) error) error {
	return visit(u.all(table))
}

func (u *upstream) Find(_ context.Context, table *cdc.Table, by []string, values [][]string) ([]cdc.Row, error) {
	if u.beforeFind != nil {
		if err := u.beforeFind(); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(u.all(table), func(row cdc.Row) bool {
		return !slices.ContainsFunc(values, func(key []string) bool {
			return slices.EqualFunc(by, key, func(name, value string) bool { return row.Get(name) == cdc.Text(value) })
		})
	}), nil
}

// hookedStore lets a test act around each Apply.
type hookedStore struct {
	dim.Store
	before, after func([]dim.Write)
}

func (s hookedStore) Apply(ctx context.Context, writes []dim.Write) ([]dim.Refusal, error) {
	if len(writes) == 0 || dim.IsOwnTable(writes[0].Row.Table().Name) {
		return s.Store.Apply(ctx, writes)
	}
	if s.before != nil {
		s.before(writes)
	}
	refusals, err := s.Store.Apply(ctx, writes)
	if s.after != nil {
		s.after(writes)
	}
	return refusals, err
}

type rig struct {
	audit.Config
	t     *testing.T
	mysql *upstream
	store dim.Store // with no hooks
	stats audit.Stats
}

func newRig(t *testing.T, rules ...tableprocess.Rule) *rig {
	r := &rig{t: t, mysql: &upstream{}, store: dimtest.SQLite(t, ":memory:")}
	r.Config = audit.Config{
		Rules: rules, Store: r.store, Upstream: r.mysql, Grace: time.Millisecond,
		Retry: cdc.RetryPolicy{MinDelay: time.Millisecond},
	}
	return r
}

var userRule = dimtest.Rule("user", "dim_user", "id,name,level")

// put writes rows behind the job's back, to a table that is keyed by its first column.
func (r *rig) put(name, columns string, rows ...string) {
	r.t.Helper()
	table := dim.Table{Name: name, Columns: strings.Split(columns, ",")}
	table.Key = table.Columns[:1]
	r.putIn(table, rows...)
}

func (r *rig) putIn(table dim.Table, rows ...string) {
	r.t.Helper()
	_, err := r.store.Define(context.Background(), table)
	require.NoError(r.t, err)
	var writes []dim.Write
	layout := table.Layout()
	for _, text := range rows {
		writes = append(writes, dim.Write{Row: parseRow(layout, text)})
	}
	refusals, err := r.store.Apply(context.Background(), writes)
	require.NoError(r.t, err)
	require.Empty(r.t, refusals)
}

func (r *rig) putUsers(rows ...string) { r.t.Helper(); r.put("DIM_USER", "ID,NAME,LEVEL", rows...) }

func (r *rig) users() []string { return dimtest.Lines(r.store, "DIM_USER") }

func (r *rig) auditor() *audit.Auditor {
	r.t.Helper()
	a, err := audit.New(r.Config)
	require.NoError(r.t, err)
	return a
}

// findings are by their summary, such as "different DIM_USER 7 NAME".
type findings map[string]audit.Finding

func (fs findings) list() []string { return slices.Sorted(maps.Keys(fs)) }

func (fs findings) add(f audit.Finding) error {
	var key []string
	for _, column := range slices.Sorted(maps.Keys(f.Key)) {
		key = append(key, f.Key[column])
	}
	summary := fmt.Sprint(f.Problem, " ", f.Table, " ", cmp.Or(f.RedisKey, strings.Join(key, "/")), " ", strings.Join(f.Columns, ","))
	summary = strings.TrimSpace(summary)
	if _, twice := fs[summary]; twice {
		return fmt.Errorf("%s is reported twice", summary)
	}
	fs[summary] = f
	return nil
}

func (r *rig) run(method func(*audit.Auditor, context.Context, []string, func(audit.Finding) error) error, tables []string) findings {
	r.t.Helper()
	a, found := r.auditor(), findings{}
	require.NoError(r.t, method(a, r.t.Context(), tables, found.add))
	r.stats = a.Stats()
	require.EqualValues(r.t, len(found), r.stats.Findings())
	require.Zero(r.t, r.stats.Suspects)
	return found
}

func (r *rig) verify(tables ...string) findings {
	r.t.Helper()
	return r.run((*audit.Auditor).Verify, tables)
}

func (r *rig) repair() findings { r.t.Helper(); return r.run((*audit.Auditor).Repair, nil) }

// repairAll requires that a repair leaves nothing to find.
func (r *rig) repairAll() {
	r.t.Helper()
	for summary, f := range r.repair() {
		require.True(r.t, f.Repaired, "%s: %s", summary, f.RepairError)
	}
	require.Empty(r.t, r.verify())
}
