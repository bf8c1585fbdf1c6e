package phoenix

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strconv"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

// jdbcTypes names the types in the catalog.
var jdbcTypes = map[string]string{
	"12": "VARCHAR", "1": "CHAR", "16": "BOOLEAN", "3": "DECIMAL", "-2": "BINARY", "-3": "VARBINARY",
	"-6": "TINYINT", "5": "SMALLINT", "4": "INTEGER", "-5": "BIGINT", "6": "FLOAT", "8": "DOUBLE",
	"11": "UNSIGNED_TINYINT", "13": "UNSIGNED_SMALLINT", "9": "UNSIGNED_INT", "10": "UNSIGNED_LONG",
	"91": "DATE", "92": "TIME", "93": "TIMESTAMP", "19": "UNSIGNED_DATE", "18": "UNSIGNED_TIME",
}

// inSchema returns the condition that column names our schema, and puts its argument before args.
func (d *dialect) inSchema(column string, args ...any) (string, []any) {
	if d.config.Schema == "" {
		return column + " IS NULL", args
	}
	return column + " = ?", append([]any{d.config.Schema}, args...)
}

// catalog selects from the rows of SYSTEM.CATALOG that are about our schema.
func (d *dialect) catalog(ctx context.Context, columns, rest string) ([][]string, error) {
	query, args := d.catalogQuery(columns, rest)
	return sqlstore.Texts(ctx, d, query, args...)
}

func (d *dialect) catalogQuery(columns, rest string, args ...any) (string, []any) {
	schema, args := d.inSchema("TABLE_SCHEM", args...)
	return "SELECT " + columns + " FROM SYSTEM.CATALOG WHERE TENANT_ID IS NULL AND " + schema + rest, args
}

// isCatalogMapped reports whether SYSTEM is a namespace of HBase.
func (d *dialect) isCatalogMapped(ctx context.Context) (bool, error) {
	mapped, err := sqlstore.FirstColumn(ctx, d, `SELECT IS_NAMESPACE_MAPPED FROM SYSTEM.CATALOG
		WHERE TENANT_ID IS NULL AND TABLE_SCHEM = 'SYSTEM' AND TABLE_NAME = 'CATALOG' AND COLUMN_NAME IS NULL`)
	return slices.Contains(mapped, "true"), err
}

// since51 reports whether Phoenix is of version 5.1 or later, by a table that came with that.
func (d *dialect) since51(ctx context.Context) (bool, error) {
	if d.knownSince51.Load() {
		return true, nil
	}
	rows, err := sqlstore.Texts(ctx, d,
		"SELECT TABLE_NAME FROM SYSTEM.CATALOG WHERE TENANT_ID IS NULL AND TABLE_SCHEM = 'SYSTEM' AND TABLE_NAME = 'CHILD_LINK' LIMIT 1")
	d.knownSince51.Store(len(rows) > 0)
	return len(rows) > 0, err
}

func (d *dialect) Tables(ctx context.Context) (names []string, _ error) {
	rows, err := d.catalog(ctx, "TABLE_NAME", " AND TABLE_TYPE = 'u' AND COLUMN_NAME IS NULL AND COLUMN_FAMILY IS NULL")
	for _, row := range rows {
		if row[0] == strings.ToUpper(row[0]) { // Any other is out of our reach.
			names = append(names, row[0])
		}
	}
	return names, err
}

// catalogRows returns some columns of a table's rows of SYSTEM.CATALOG, in the order of the table's columns.
func (d *dialect) catalogRows(ctx context.Context, columns, table string) (found []cdc.Row, err error) {
	query, args := d.catalogQuery(columns, " AND TABLE_NAME = ?", table)
	err = d.Query(ctx, query, args, func(rows *sql.Rows) error {
		found = nil
		return sqlstore.ReadRows(rows, nil, func(row cdc.Row) error {
			found = append(found, row)
			return nil
		})
	})
	// With ORDER BY, Phoenix 5.2.0 gives NULL for most of the catalog's columns under a *.
	position := func(row cdc.Row) int {
		n, _ := strconv.Atoi(text(row, "ORDINAL_POSITION"))
		return n
	}
	slices.SortStableFunc(found, func(a, b cdc.Row) int { return position(a) - position(b) })
	return found, err
}

func text(row cdc.Row, column string) string { return row.Get(column).String() }

func isColumn(row cdc.Row) bool {
	return text(row, "COLUMN_NAME") != "" && text(row, "DATA_TYPE") != ""
}

func (d *dialect) Describe(ctx context.Context, table string) (_ *sqlstore.Shape, err error) {
	var rows []cdc.Row
	var direct *directTable
	if d.router != nil {
		rows, direct, err = d.router.describe(ctx, table)
	} else {
		rows, err = d.catalogRows(ctx, "COLUMN_NAME, DATA_TYPE, KEY_SEQ, COLUMN_FAMILY, IMMUTABLE_ROWS, ORDINAL_POSITION", table)
	}
	if err != nil {
		return nil, err
	}
	shape := &sqlstore.Shape{Quoted: d.tableName(table)}
	if direct != nil {
		shape.Direct = direct
	}
	for _, row := range rows {
		if isColumn(row) {
			shape.Columns = append(shape.Columns, describeColumn(text(row, "COLUMN_NAME"), text(row, "DATA_TYPE"), text(row, "KEY_SEQ"), text(row, "COLUMN_FAMILY")))
		}
	}
	if len(shape.Columns) == 0 {
		return nil, nil
	}
	if slices.ContainsFunc(rows, func(row cdc.Row) bool { return isSet(row, "IMMUTABLE_ROWS") }) {
		shape.Columns[0].Unfit = "cannot change, as the table has IMMUTABLE_ROWS; make the table again without that"
	}
	d.refresh(ctx, shape)
	return shape, nil
}

// refresh has the Query Server drop its own copy of a table, if that lacks a
// column that the catalog has. Preparing an UPSERT never does, and would fail
// for good. If this fails, so will the statement that needed it.
func (d *dialect) refresh(ctx context.Context, table *sqlstore.Shape) {
	_ = d.exec(ctx, "SELECT "+sqlstore.Names(table.Columns)+" FROM "+table.Quoted+" WHERE 1 = 0")
}

func describeColumn(name, jdbcType, keySequence, family string) sqlstore.Column {
	c := sqlstore.Column{Name: name, Quoted: quote(name), Type: cmp.Or(jdbcTypes[jdbcType], "of JDBC type "+jdbcType)}
	c.KeySeq, _ = strconv.Atoi(keySequence)
	if family != "" && family != "0" {
		c.Quoted = quote(family) + "." + c.Quoted
	}
	switch c.Type {
	case "VARCHAR":
		return c
	case "BINARY", "VARBINARY":
		c.Binary = true
	case "DATE", "TIME", "UNSIGNED_DATE", "UNSIGNED_TIME":
		// Phoenix keeps a whole instant in each, and Avatica would send only a part.
		c.Select = "CAST(" + c.Quoted + " AS TIMESTAMP)"
	}
	c.Unfit = "is " + c.Type + ", not VARCHAR; make the table again with text columns"
	return c
}
