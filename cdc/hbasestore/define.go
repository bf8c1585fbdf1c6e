package hbasestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/storekit"
)

// definer makes tables, takes over those of another job, and lists their columns in the catalog.
type definer struct {
	catalog *catalog
	clock   *clock
	logger  *slog.Logger

	defined sync.Map // a name to the *table that this process last defined
	repairs atomic.Int64
}

func badDefinition(format string, args ...any) error {
	return fmt.Errorf("%w: %s", dim.ErrBadDefinition, fmt.Sprintf(format, args...))
}

var familyForm = regexp.MustCompile(`^\w[\w-]{0,126}$`)

// validate returns a definition in upper case, with a spelling for its name and for each column.
func validate(wanted dim.Table) (dim.Table, error) {
	wanted, err := storekit.Normal(wanted)
	switch {
	case err != nil:
		return wanted, badDefinition("%v", err)
	case !tableNameForm.MatchString(wanted.Name):
		return wanted, badDefinition("a table's name in HBase has up to 200 letters, digits, _, - and ., and starts with neither - nor .")
	case wanted.Name == "ZOOKEEPER" || strings.EqualFold(wanted.Name, catalogName):
		return wanted, badDefinition("the name %s is reserved; choose another", wanted.Name)
	case wanted.Family != "" && !familyForm.MatchString(wanted.Family):
		return wanted, badDefinition("the family %q must have up to 127 letters, digits, _ and -; correct sink_family", wanted.Family)
	case len(wanted.Columns) > maxColumns:
		return wanted, badDefinition("it has %d columns, and the limit is %d", len(wanted.Columns), maxColumns)
	}
	spelt := make([]string, len(wanted.Columns))
	for i, column := range wanted.Columns {
		spelt[i] = spell(column, wanted.SpeltColumns...)
	}
	wanted.SpeltName, wanted.SpeltColumns = spell(wanted.Name, wanted.SpeltName), spelt
	return wanted, nil
}

// spell returns the first spelling of a name that is in upper case. A few letters have no lower case that leads back.
func spell(name string, spellings ...string) string {
	spellings = append(slices.Clip(spellings), strings.ToLower(name), name)
	return spellings[max(0, slices.IndexFunc(spellings, func(s string) bool { return strings.ToUpper(s) == name }))]
}

// change is what a definition calls for.
type change struct {
	*table      // as it should be; the columns past listed are new to the catalog
	absent bool // HBase has no such table
	stale  bool // the catalog may have an entry, of a table that was dropped
}

// prepare changes nothing. It reads up to limit rows of a table that it is to take over, or with 0 all.
func (d *definer) prepare(ctx context.Context, wanted dim.Table, limit int) (change, error) {
	listed, name, err := d.catalog.find(ctx, wanted.SpeltName)
	family := cmp.Or(wanted.Family, usualFamily)
	switch {
	case errors.Is(err, dim.ErrNoTable):
		return change{table: newTable(d.catalog.namespace, wanted.SpeltName, family, wanted.Key, wanted.SpeltColumns), absent: true, stale: true}, nil
	case err != nil:
		return change{}, err
	case listed != nil && (wanted.Family == "" || wanted.Family == listed.Family):
		return change{table: listed.with(wanted.SpeltColumns)}, listed.admits(wanted.Key)
	}
	path := d.catalog.path(name)
	families, err := d.catalog.client.Families(ctx, path)
	if err != nil {
		return change{}, err
	}
	// Readers copy every cell of a row, so the old family's would pass as current. A table that has lost its family was made anew.
	if listed != nil && slices.Contains(families, listed.Family) {
		families = []string{listed.Family}
	}
	if !slices.Contains(families, family) {
		return change{}, badDefinition("%s has its columns in the family %s, not %s; correct sink_family, name another table, or drop this one",
			path, strings.Join(families, " or "), family)
	}
	s, err := d.catalog.survey(ctx, name, family, limit)
	if err != nil {
		return change{}, err
	}
	if len(wanted.Key) == 1 && !s.allows(wanted.Key[0]) || len(wanted.Key) > 1 && s.rows > 0 && s.cells[s.key()] != nil {
		return change{}, badDefinition("the row keys of %s are not its rows' (%s); correct the key, name another table, or drop this one",
			path, strings.Join(wanted.Key, ", "))
	}
	// The columns keep the rule's order, and the spelling that the table's readers know.
	qualifiers := make([]string, len(wanted.Columns))
	for i, column := range wanted.Columns {
		qualifiers[i] = spell(column, append(slices.Clip(s.qualifiers), wanted.SpeltColumns[i])...)
	}
	return change{table: newTable(d.catalog.namespace, name, family, wanted.Key, append(qualifiers, s.qualifiers...)), stale: listed != nil}, nil
}

func (d *definer) plan(ctx context.Context, wanted dim.Table) (statements []string, err error) {
	if wanted, err = validate(wanted); err != nil {
		return nil, err
	}
	c, err := d.prepare(ctx, wanted, sampleRows)
	if err != nil {
		return nil, err
	}
	if c.absent {
		statements = append(statements, c.statement())
	}
	if added := c.SpeltColumns[c.listed:]; len(added) > 0 {
		statements = append(statements, fmt.Sprintf("-- list in %s the columns of %s: %s", catalogName, c.path, strings.Join(added, ", ")))
	}
	return statements, nil
}

func (c change) statement() string { return fmt.Sprintf("create '%s', '%s'", c.path, c.Family) }

// define goes on until the catalog shows the table, as other processes may be defining it too.
func (d *definer) define(ctx context.Context, wanted dim.Table) (*table, error) {
	wanted, err := validate(wanted)
	if err != nil {
		return nil, err
	}
	for range 10 {
		// This stamp is older than the entry of any table that is made after we have found none.
		before, err := d.clock.tick(ctx)
		if err != nil {
			return nil, err
		}
		c, err := d.prepare(ctx, wanted, 0)
		if err != nil {
			return nil, err
		}
		if c.listed == len(c.Columns) {
			d.defined.Store(c.Name, c.table)
			return d.catalog.remember(c.table), nil
		}
		if err := d.carryOut(ctx, c, before); err != nil {
			return nil, err
		}
	}
	return nil, cdc.Retryable(errors.New("another process keeps changing the table"))
}

func (d *definer) carryOut(ctx context.Context, c change, before int64) error {
	if c.stale {
		if err := d.catalog.unlist(ctx, c.Name, before); err != nil {
			return err
		}
	}
	if c.absent {
		return d.create(ctx, c) // The next round lists the table that has won.
	}
	stamp, err := d.clock.tick(ctx)
	if err != nil {
		return err
	}
	return d.catalog.list(ctx, c.table, stamp)
}

func (d *definer) create(ctx context.Context, c change) error {
	if d.earlier(c.Name) != nil {
		// The report comes first, as afterwards nothing would show the loss.
		if err := dim.ReportDamage(ctx, c.Name, "the table was dropped"); err != nil {
			return err
		}
		d.repairs.Add(1)
		d.logger.Warn("a table has gone with what it held, and is being made again", "store", "hbase", "table", c.Name)
	}
	if err := d.catalog.create(ctx, c.SpeltName, c.Family); err != nil {
		return err
	}
	if !dim.IsOwnTable(c.Name) {
		d.logger.Info("ran DDL", "store", "hbase", "statement", c.statement())
	}
	return nil
}

func (d *definer) earlier(name string) *table {
	entry, _ := d.defined.Load(strings.ToUpper(name))
	t, _ := entry.(*table)
	return t
}

// restore defines a table again, with more columns. It returns cause if this process has never defined it.
func (d *definer) restore(ctx context.Context, name string, columns []string, cause error) (*table, error) {
	earlier := d.earlier(name)
	if earlier == nil {
		return nil, cause
	}
	wanted := earlier.described()
	wanted.Columns = append(wanted.Columns, storekit.Without(columns, wanted.Columns)...)
	return d.define(ctx, wanted)
}
