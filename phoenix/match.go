package phoenix

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

// Match asks for a key as one point lookup. For other columns it gives each its
// own list, which may match more; with ORs Phoenix would scan the whole table.
func (d *dialect) Match(columns []sqlstore.Column, tuples [][]string) (string, []any, error) {
	if err := checkComparable(columns); err != nil {
		return "", nil, err
	}
	tuples = slices.DeleteFunc(slices.Clone(tuples), func(tuple []string) bool { return !canHold(columns, tuple) })
	if len(tuples) == 0 {
		return "", nil, nil
	}
	var c condition
	if order := keyOrder(columns); len(order) > 1 {
		return c.tupleIn(columns, order, tuples), c.args, nil
	}
	terms := make([]string, len(columns))
	for i, column := range columns {
		terms[i] = column.Quoted + " IN (" + sqlstore.List(tuples, func(tuple []string) string { return c.operand(column, tuple[i], "?") }) + ")"
	}
	return strings.Join(terms, " AND "), c.args, nil
}

func (d *dialect) After(key []sqlstore.Column, tuple []string) (string, []any, error) {
	if err := checkComparable(key); err != nil {
		return "", nil, err
	}
	if !canHold(key, tuple) {
		return "", nil, sqlstore.Faultf(sqlstore.Fatal, "after is not a key that this table can hold")
	}
	var c condition
	operands := make([]string, len(key))
	for i, column := range key {
		operands[i] = c.operand(column, tuple[i], "?")
	}
	return "(" + sqlstore.Names(key) + ") > (" + strings.Join(operands, ", ") + ")", c.args, nil
}

// keyOrder returns the places of columns in key order, or nil unless they are the key's first.
func keyOrder(columns []sqlstore.Column) []int {
	order := make([]int, len(columns))
	for i := range order {
		if order[i] = slices.IndexFunc(columns, func(c sqlstore.Column) bool { return c.KeySeq == i+1 }); order[i] < 0 {
			return nil
		}
	}
	return order
}

// condition gathers the arguments of the operands that it words.
type condition struct{ args []any }

func (c *condition) tupleIn(columns []sqlstore.Column, order []int, tuples [][]string) string {
	names := sqlstore.List(order, func(i int) string { return columns[i].Quoted })
	return "(" + names + ") IN (" + sqlstore.List(tuples, func(tuple []string) string {
		// A bare ? has no type here, and fails to prepare.
		return "(" + sqlstore.List(order, func(i int) string { return c.operand(columns[i], tuple[i], "?||''") }) + ")"
	}) + ")"
}

func (c *condition) operand(column sqlstore.Column, text, placeholder string) string {
	if isText(column) {
		c.args = append(c.args, text)
		return placeholder
	}
	return literals[column.Type](text)
}

func isText(c sqlstore.Column) bool { return c.Type == "VARCHAR" || c.Type == "CHAR" }

func checkComparable(columns []sqlstore.Column) error {
	for _, c := range columns {
		if !isText(c) && literals[c.Type] == nil {
			return sqlstore.Faultf(sqlstore.Fatal, "column %s is %s, which text cannot be compared with; use Query", c.Name, c.Type)
		}
	}
	return nil
}

func canHold(columns []sqlstore.Column, tuple []string) bool {
	for i, c := range columns {
		if tuple[i] == "" || !isText(c) && literals[c.Type](tuple[i]) == "" {
			return false
		}
	}
	return true
}

// literals word the text of a value that is not text, as Phoenix converts no
// parameter. Each returns "" unless the text has exactly its type's form.
var literals = map[string]func(text string) string{
	"TINYINT": integerLiteral(8), "SMALLINT": integerLiteral(16), "INTEGER": integerLiteral(32), "BIGINT": integerLiteral(64),
	"UNSIGNED_TINYINT": unsignedLiteral(8), "UNSIGNED_SMALLINT": unsignedLiteral(16), "UNSIGNED_INT": unsignedLiteral(32), "UNSIGNED_LONG": unsignedLiteral(64),
	"DECIMAL": decimalPattern.FindString, "BOOLEAN": booleanPattern.FindString,
	"DATE": timeLiteral("TO_DATE"), "TIME": timeLiteral("TO_TIME"), "TIMESTAMP": timeLiteral("TO_TIMESTAMP"),
}

var (
	decimalPattern = regexp.MustCompile(`^-?\d{1,38}(\.\d{1,38})?$`)
	booleanPattern = regexp.MustCompile(`^(true|false)$`)
)

func integerLiteral(bits int) func(string) string {
	return func(text string) string {
		n, err := strconv.ParseInt(text, 10, bits)
		if err != nil {
			return ""
		}
		return strconv.FormatInt(n, 10)
	}
}

// unsignedLiteral has the range of Phoenix's unsigned types, which leave the sign bit unused.
func unsignedLiteral(bits int) func(string) string {
	return func(text string) string {
		if strings.HasPrefix(text, "-") {
			return ""
		}
		return integerLiteral(bits)(text)
	}
}

func timeLiteral(function string) func(string) string {
	return func(text string) string {
		t, err := time.Parse(sqlstore.TimeLayout, text)
		if err != nil {
			return ""
		}
		return fmt.Sprintf("%s('%s', 'yyyy-MM-dd HH:mm:ss.SSS', 'UTC')", function, t.Format("2006-01-02 15:04:05.000"))
	}
}
