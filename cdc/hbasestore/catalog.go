package hbasestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/hbase"
	"github.com/dimflow/dimflow/internal/store/storekit"
)

// The catalog has a row for each table, under its name in upper case. Each column
// is a cell of its own, so that processes can add columns at once:
//
//	table = dim_user, family = info, key = ID, column:ID = "0000 id", column:NAME = "0001 name"
const (
	catalogName  = "dimflow_tables"
	usualFamily  = "info"
	columnPrefix = "column:"

	// rereadAfter is how long a table is used before the catalog is asked about it again.
	rereadAfter = 5 * time.Second
)

var tableNameForm = regexp.MustCompile(`^\w[\w.-]{0,199}$`)

// catalog knows the tables of a namespace.
type catalog struct {
	client    *hbase.Client
	namespace string
	known     sync.Map // a name in upper case to its *knownTable
}

type knownTable struct {
	*table
	readAt  time.Time
	renewed atomic.Bool // a caller has set out to read it again
}

func (c *catalog) path(name string) string { return c.namespace + ":" + name }

func (c *catalog) remember(t *table) *table {
	c.known.Store(t.Name, &knownTable{table: t, readAt: time.Now()})
	return t
}

func (c *catalog) remembered(name string) *knownTable {
	entry, _ := c.known.Load(strings.ToUpper(name))
	known, _ := entry.(*knownTable)
	return known
}

// get returns a table as it was a moment ago, or earlier if the catalog is out of reach.
func (c *catalog) get(ctx context.Context, name string) (*table, error) {
	known := c.remembered(name)
	if known == nil {
		return c.read(ctx, name)
	}
	if time.Since(known.readAt) < rereadAfter || known.renewed.Swap(true) {
		return known.table, nil
	}
	t, err := c.read(ctx, name)
	if err != nil && c.known.CompareAndSwap(known.Name, known, &knownTable{table: known.table, readAt: time.Now()}) && cdc.IsRetryable(err) {
		return known.table, nil
	}
	return t, err
}

// read returns a table as it is now, with the columns that this process has met in its rows.
func (c *catalog) read(ctx context.Context, name string) (*table, error) {
	t, path, err := c.find(ctx, strings.ToLower(name))
	earlier := c.remembered(name)
	switch {
	case err != nil:
	case t == nil && earlier != nil && earlier.SpeltName == path:
		t = earlier.table
	case t == nil:
		t, err = c.infer(ctx, path)
	case earlier != nil && earlier.path == t.path && earlier.Family == t.Family:
		t = t.with(earlier.SpeltColumns[earlier.listed:])
	}
	if errors.Is(err, dim.ErrNoTable) {
		c.known.Delete(strings.ToUpper(name))
	}
	if err != nil {
		return nil, err
	}
	return c.remember(t), nil
}

// find returns a table that exists, by its entry if it has one, and its name as HBase spells it.
// Of tables whose names differ only in case, it takes the listed one, or else the one spelt as asked.
func (c *catalog) find(ctx context.Context, name string) (listed *table, spelt string, err error) {
	if !tableNameForm.MatchString(name) || strings.EqualFold(name, catalogName) {
		return nil, "", dim.ErrNoTable
	}
	if listed, err = c.entry(ctx, name); err != nil {
		return nil, "", err
	}
	if listed != nil {
		name = listed.SpeltName
	}
	if exists, err := c.client.Exists(ctx, c.path(name)); exists || err != nil {
		return listed, name, err
	}
	if dim.IsOwnTable(name) { // Readers look for the ledger every few seconds, which must not need the master.
		return nil, "", dim.ErrNoTable
	}
	names, err := c.client.Tables(ctx, c.namespace)
	if i := slices.IndexFunc(names, func(other string) bool { return other != name && strings.EqualFold(other, name) }); i >= 0 {
		return nil, names[i], nil
	}
	return nil, "", cmp.Or(err, dim.ErrNoTable)
}

// entry returns what the catalog says of a table, which may have been dropped since, or nil.
func (c *catalog) entry(ctx context.Context, name string) (*table, error) {
	fields := map[string]string{}
	var columns []string
	err := c.client.Get(ctx, c.path(catalogName), []string{strings.ToUpper(name)}, func(_ int, cells []hbase.Cell) {
		for _, cell := range cells {
			if fields[string(cell.Qualifier)] = string(cell.Value); strings.HasPrefix(string(cell.Qualifier), columnPrefix) {
				columns = append(columns, string(cell.Value))
			}
		}
	})
	if err != nil && !errors.Is(err, dim.ErrNoTable) {
		return nil, err
	} else if fields["table"] == "" {
		return nil, nil
	}
	slices.Sort(columns)
	for i, column := range columns {
		_, columns[i], _ = strings.Cut(column, " ")
	}
	t := newTable(c.namespace, fields["table"], fields["family"], strings.Split(fields["key"], keySeparator), columns)
	if t.listed = len(t.Columns); len(storekit.Without(t.Key, t.Columns)) > 0 {
		return nil, fmt.Errorf("its row in %s is damaged; delete that row, and start the job", c.path(catalogName))
	}
	return t, nil
}

// list records a table's columns that the catalog lacks, and the table itself if it has none of them.
func (c *catalog) list(ctx context.Context, t *table, stamp int64) error {
	return c.edit(ctx, t.Name, stamp, func(m *hbase.Mutation) {
		if t.listed == 0 {
			m.Put(usualFamily, "table", t.SpeltName)
			m.Put(usualFamily, "family", t.Family)
			m.Put(usualFamily, "key", strings.Join(t.Key, keySeparator))
		}
		for i := t.listed; i < len(t.Columns); i++ {
			m.Put(usualFamily, columnPrefix+t.Columns[i], fmt.Sprintf("%04d %s", i, t.SpeltColumns[i]))
		}
	})
}

// unlist removes what was recorded of a table up to a stamp.
func (c *catalog) unlist(ctx context.Context, name string, stamp int64) error {
	c.known.Delete(name)
	return c.edit(ctx, name, stamp, (*hbase.Mutation).DeleteRow)
}

func (c *catalog) edit(ctx context.Context, name string, stamp int64, fill func(*hbase.Mutation)) error {
	refusals, err := c.client.Mutate(ctx, c.path(catalogName), stamp, []string{name}, func(_ int, m *hbase.Mutation) { fill(m) })
	if len(refusals) > 0 {
		return refusals[0].Err
	}
	return err
}

// create makes a table, and the namespace if that is absent.
func (c *catalog) create(ctx context.Context, name, family string) error {
	if err := c.client.CreateNamespace(ctx, c.namespace); err != nil {
		return err
	}
	return c.client.CreateTable(ctx, c.path(name), family)
}

// names returns the listed tables, sorted, or with no catalog all that can be read.
func (c *catalog) names(ctx context.Context) (names []string, _ error) {
	all, err := c.client.Tables(ctx, c.namespace)
	if err != nil {
		return nil, err
	}
	lookUp := c.get
	if slices.Contains(all, catalogName) {
		lookUp = c.entry
	}
	for _, name := range slices.DeleteFunc(all, dim.IsOwnTable) {
		if t, err := lookUp(ctx, name); t != nil {
			names = append(names, t.Name)
		} else if err != nil && !errors.Is(err, dim.ErrNoTable) && !errors.Is(err, dim.ErrBadDefinition) {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
