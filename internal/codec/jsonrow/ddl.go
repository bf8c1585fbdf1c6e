package jsonrow

import (
	"regexp"
	"strings"

	"github.com/dimflow/dimflow/cdc"
)

const sqlGap = `(?:\s|/\*.*?\*/|(?:#|--\s)[^\n]*\n)`

var statementStart = regexp.MustCompile(`(?is)^` + sqlGap + `*(?:(truncate)\b|(create|alter|drop|rename)` + sqlGap +
	`+(?:(?:or|replace|online|ignore|unique|fulltext|spatial)` + sqlGap + `+)*(table|index|database|schema)s?\b)`)

var actions = map[string]cdc.SchemaAction{
	"truncate": cdc.TruncateTable, "createtable": cdc.CreateTable, "droptable": cdc.DropTable,
	"altertable": cdc.AlterTable, "renametable": cdc.AlterTable, "createindex": cdc.AlterTable, "dropindex": cdc.AlterTable,
	"createdatabase": cdc.CreateDatabase, "alterdatabase": cdc.AlterDatabase, "dropdatabase": cdc.DropDatabase,
	"createschema": cdc.CreateDatabase, "alterschema": cdc.AlterDatabase, "dropschema": cdc.DropDatabase,
}

// Statement returns the change that a DDL statement makes to the named table,
// judging by its first words. It reports false for a statement that is on
// neither a table nor a database, such as CREATE VIEW.
func Statement(sql, database, table string) (cdc.Change, bool) {
	words := statementStart.FindStringSubmatch(sql)
	if words == nil {
		return cdc.Change{}, false
	}
	action, ok := actions[strings.ToLower(words[1]+words[2]+words[3])]
	c := cdc.Change{Op: cdc.OpSchema, Table: &cdc.Table{Database: database}, Schema: &cdc.SchemaChange{Action: action, SQL: sql}}
	if !IsOnDatabase(action) {
		c.Table.Name = table
	}
	if action == cdc.TruncateTable {
		c.Op = cdc.OpTruncate
	}
	return c, ok
}

// IsOnDatabase reports whether an action is on a whole database.
func IsOnDatabase(action cdc.SchemaAction) bool {
	return action >= cdc.CreateDatabase && action <= cdc.DropDatabase
}

// UnquoteLabel returns the label that MySQL prints as quoted in the type of an
// ENUM or a SET.
func UnquoteLabel(quoted string) string {
	return labelEscapes.Replace(strings.TrimSuffix(strings.TrimPrefix(quoted, "'"), "'"))
}

// Labels returns those of a type such as enum('a','b').
func Labels(declared string) []string {
	labels := quotedLabel.FindAllString(declared, -1)
	for i, quoted := range labels {
		labels[i] = UnquoteLabel(quoted)
	}
	return labels
}

var quotedLabel = regexp.MustCompile(`(?s)'(?:[^'\\]|''|\\.)*'`)

var labelEscapes = strings.NewReplacer(`''`, `'`, `\'`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00")
