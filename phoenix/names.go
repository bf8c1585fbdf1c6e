package phoenix

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

// maxNameBytes keeps a name within what a file system allows HBase's folders.
const maxNameBytes = 200

func quote(name string) string { return sqlstore.Quote(name, `"`) }

func (d *dialect) tableName(table string) string {
	if d.config.Schema == "" {
		return quote(table)
	}
	return quote(d.config.Schema) + "." + quote(table)
}

// isWord reports whether name has only letters, digits, _ and the characters in extra.
func isWord(name, extra string) bool {
	return len(name) <= maxNameBytes && !strings.ContainsFunc(name, func(r rune) bool {
		allowed := unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || strings.ContainsRune(extra, r)
		return !allowed || r > 0xFFFF
	})
}

// checkSchemaName matters, as Phoenix never answers a CREATE SCHEMA with a bad name.
func checkSchemaName(name string) error {
	if !isWord(name, "") {
		return fmt.Errorf("the schema %q may hold only letters, digits and _, up to %d bytes", name, maxNameBytes)
	}
	if name == "SYSTEM" || name == "HBASE" {
		return fmt.Errorf("the schema %s is Phoenix's own", name)
	}
	return nil
}

func (d *dialect) Validate(table dim.Table) error {
	if !isWord(table.Name, "-.") || strings.IndexAny(table.Name, "-.") == 0 {
		return fmt.Errorf("a table's name may hold only letters, digits and _, and after the first also - and ., up to %d bytes", maxNameBytes)
	}
	if d.config.Schema == "" && strings.Contains(table.Name, ".") {
		return errors.New("with no schema, a table's name cannot hold a dot; put the schema in the address")
	}
	for _, column := range table.Columns {
		if strings.Contains(column, `"`) || column == "_SALT" || column == "_0" {
			return fmt.Errorf(`the column name %q is not allowed: Phoenix takes no " in one, and keeps _SALT and _0 for itself`, column)
		}
	}
	return nil
}
