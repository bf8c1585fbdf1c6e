package phoenix

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

// Create is the only reader of a table's options, so those of a table that
// exists already cannot stop a job.
func (d *dialect) Create(ctx context.Context, table dim.Table) (statements []string, err error) {
	options, err := parseOptions(table.Options)
	if err != nil {
		return nil, sqlstore.Faultf(sqlstore.BadDefinition, "the table's options (sink_extend): %w", err)
	}
	needed, err := d.needsSchema(ctx)
	if err != nil {
		return nil, err
	}
	if needed {
		statements = append(statements, d.createSchema())
	}
	// The key's columns must be declared in key order, so they swap places if need be.
	key := table.Key
	columns := sqlstore.List(table.Columns, func(name string) string {
		if !slices.Contains(table.Key, name) {
			return quote(name) + " VARCHAR"
		}
		name, key = key[0], key[1:]
		return quote(name) + " VARCHAR NOT NULL"
	})
	return append(statements, strings.TrimSpace(fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s, CONSTRAINT PK PRIMARY KEY (%s)) %s",
		d.tableName(table.Name), columns, sqlstore.List(table.Key, quote), options))), nil
}

func (d *dialect) createSchema() string {
	return "CREATE SCHEMA IF NOT EXISTS " + quote(d.config.Schema)
}

// needsSchema reports whether the schema is absent while namespace mapping is
// on. With it off, schemas cannot be made and need not be.
func (d *dialect) needsSchema(ctx context.Context) (bool, error) {
	if d.config.Schema == "" {
		return false, nil
	}
	if rows, err := d.catalog(ctx, "TABLE_NAME", " LIMIT 1"); err != nil || len(rows) > 0 {
		return false, err
	}
	return d.isCatalogMapped(ctx)
}

// Alter adds all the columns at once, as each ALTER takes seconds. Phoenix 5.0
// adds none if one exists, and the engine then plans again.
func (d *dialect) Alter(_ context.Context, table *sqlstore.Shape, columns []string) ([]string, error) {
	return []string{"ALTER TABLE " + table.Quoted + " ADD IF NOT EXISTS " +
		sqlstore.List(columns, func(name string) string { return quote(name) + " VARCHAR" })}, nil
}

func (d *dialect) RunDDL(ctx context.Context, table, statement string) error {
	if err := d.ddlSlots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.ddlSlots.Release(1)
	if strings.HasPrefix(statement, "ALTER") {
		return d.withAlterLock(ctx, table, func() error { return d.runDDL(ctx, statement) })
	}
	return d.runDDL(ctx, statement)
}

func (d *dialect) runDDL(ctx context.Context, statement string) error {
	err := d.exec(ctx, statement)
	if codeOf(err) == codeNoSchema {
		// Mapping can be on for users' tables and off for the catalog, which needsSchema goes by.
		if err = d.exec(ctx, d.createSchema()); err == nil {
			err = d.exec(ctx, statement)
		}
	}
	switch {
	case err == nil || codeOf(err) == codeMappingOff:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		return d.classifyDDL(err)
	}
}
