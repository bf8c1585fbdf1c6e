package mysqlschema

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlcharset"
)

// QuoteName quotes the name of a database, table or column for SQL.
func QuoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// recoverLabels mends the labels of ENUM and SET columns that hold an emoji, or
// another character past U+FFFF, which information_schema shows as "?".
func (s *Server) recoverLabels(q Querier, d *draft) error {
	for _, c := range d.columns {
		if mysqlcharset.MaxLen(c.Charset) < 4 {
			continue
		}
		for i, label := range c.Labels {
			if !strings.Contains(label, "?") {
				continue
			}
			err := eachRow(q, s.labelQuery(d.name, &c, i), func(r row) error {
				text, err := hex.DecodeString(r[0].text)
				c.Labels[i] = string(text)
				return err
			})
			refusal, refused := errors.AsType[*mysql.MyError](err)
			const timedOut = 3024
			tolerated := []uint16{timedOut, mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR, mysql.ER_NO_SUCH_TABLE}
			if err != nil && (!refused || !slices.Contains(tolerated, refusal.Code)) {
				return fmt.Errorf("read the labels of %s.%s.%s: %w", d.name.Database, d.name.Table, c.Name, err)
			}
		}
	}
	return nil
}

// labelQuery selects label i in hexadecimal UTF-8. MariaDB casts a number to the
// column's type in a recursive query. MySQL tells only of a label that a row has.
func (s *Server) labelQuery(table Name, c *cdc.Column, i int) string {
	from, column := QuoteName(table.Database)+"."+QuoteName(table.Table), QuoteName(c.Name)
	number, label, test := uint64(i+1), column, fmt.Sprintf("%s = %d", column, i+1)
	if c.Type == cdc.TypeSet {
		number = 1 << i
		label = fmt.Sprintf("SUBSTRING_INDEX(SUBSTRING_INDEX(%s, ',', 1 + BIT_COUNT(%[1]s & %d)), ',', -1)", column, number-1)
		test = fmt.Sprintf("%s & %d", column, number)
	}
	if s.MariaDB {
		return fmt.Sprintf(`WITH RECURSIVE r (n, v) AS (SELECT 0, t.%s FROM (SELECT 1) d LEFT JOIN %s t ON FALSE
			UNION ALL SELECT 1, %d FROM r WHERE n = 0) SELECT HEX(CONVERT(v USING utf8mb4)) FROM r WHERE n = 1`, column, from, number)
	}
	return fmt.Sprintf("SELECT /*+ MAX_EXECUTION_TIME(2000) */ HEX(CONVERT(%s USING utf8mb4)) FROM %s WHERE %s LIMIT 1", label, from, test)
}
