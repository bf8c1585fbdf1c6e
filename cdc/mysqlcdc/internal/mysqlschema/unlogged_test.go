package mysqlschema_test

import (
	"cmp"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
)

const strictMode = 1 << 22

// unlogged returns a statement's reports, as "table: columns" with * for anything.
func unlogged(t *testing.T, c *mysqlschema.Catalog, mode uint64, sql string) string {
	st := statement(sql)
	st.StatusVars = binary.LittleEndian.AppendUint64([]byte{1}, mode)
	_, changes, err := c.Apply(st, nil)
	require.NoError(t, err, sql)
	var reports []string
	for _, change := range changes {
		if change.Op == cdc.OpUnlogged {
			assert.NotEmpty(t, change.Unlogged.Cause, sql)
			reports = append(reports, change.Table.Name+": "+cmp.Or(strings.Join(change.Unlogged.Columns, " "), "*"))
		}
	}
	return strings.Join(reports, "; ")
}

func TestUnloggedColumns(t *testing.T) {
	c := build(t, mysqlschema.NewServer(false, false), `CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT UNSIGNED NOT NULL,
		n DECIMAL(6,2), c CHAR(4), v VARCHAR(100) CHARSET utf8mb3, x TEXT, y BINARY(2), e ENUM('a','b'), s SET('a','b'), at DATETIME(3))`)
	for want, alterations := range map[string][]string{
		"": {
			"ADD KEY (a), ADD UNIQUE (b)", "COMMENT 'DROP PARTITION p'", "ALTER a SET DEFAULT 3", "ALTER a SET INVISIBLE", "CHARSET latin1",
			"MODIFY a INT DEFAULT 4 COMMENT 'x' FIRST", "MODIFY a BIGINT", "MODIFY b BIGINT", "MODIFY id BIGINT", "CHANGE a A INT",
			"MODIFY n DECIMAL(9,2)", "MODIFY c VARCHAR(4)", "MODIFY v VARCHAR(200)", "MODIFY v TEXT", "MODIFY x LONGTEXT",
			"MODIFY c CHAR(4) COLLATE utf8mb4_bin", "MODIFY e ENUM('a','b','c')", "MODIFY s SET('a','b','c')", "CONVERT TO CHARSET utf8mb4",
			"ENGINE = InnoDB", "ENGINE MyISAM", "FORCE, ALGORITHM = COPY", "AUTO_INCREMENT = 9", "DROP PRIMARY KEY, ADD PRIMARY KEY (b)",
			"ADD PARTITION (PARTITION p VALUES LESS THAN (9))", "PARTITION BY HASH (id)", "REMOVE PARTITIONING", "OPTIMIZE PARTITION p", "RENAME t",
		},
		"t: a":         {"DROP a", "DROP a, ADD a INT", "MODIFY a INT NOT NULL", "MODIFY a SMALLINT", "MODIFY a BIGINT UNSIGNED", "MODIFY a CHAR(20)", "MODIFY a INT AS (b) STORED"},
		"t: b":         {"MODIFY b INT NOT NULL", "MODIFY b INT UNSIGNED AUTO_INCREMENT UNIQUE"},
		"t: z":         {"ADD z INT"},
		"t: a z":       {"RENAME COLUMN a TO z", "CHANGE a z INT", "CHANGE a z INT, ADD a INT"},
		"t: a b":       {"RENAME COLUMN a TO b, RENAME COLUMN b TO a", "DROP b, RENAME COLUMN a TO b"},
		"t: n":         {"MODIFY n DECIMAL(5,2)", "MODIFY n DECIMAL(9,3)", "MODIFY n DECIMAL(6,2) UNSIGNED"},
		"t: v":         {"MODIFY v VARCHAR(99)", "MODIFY v CHAR(100)", "MODIFY v TINYTEXT", "MODIFY v VARCHAR(100) CHARSET gbk", "MODIFY v BLOB"},
		"t: x":         {"MODIFY x VARCHAR(16000)", "MODIFY x TEXT CHARSET utf8mb3", "MODIFY x JSON"},
		"t: y":         {"MODIFY y BINARY(3)"},
		"t: e":         {"MODIFY e ENUM('a')", "MODIFY e ENUM('A','b')"},
		"t: s":         {"MODIFY s SET('b','a')"},
		"t: at":        {"MODIFY at DATETIME", "MODIFY at DATETIME(6)", "MODIFY at TIMESTAMP(3) NULL"},
		"t: c v x e s": {"CONVERT TO CHARSET latin1"},
		"t: *": {
			"MODIFY id INT AUTO_INCREMENT", "MODIFY id TINYINT", "DROP PRIMARY KEY, ADD PRIMARY KEY (a)", "ENGINE = BLACKHOLE", "DROP PARTITION p",
			"TRUNCATE /* all of it */ PARTITION p", "REORGANIZE PARTITION p INTO (PARTITION q VALUES IN (1))", "REPAIR PARTITION p",
			"DISCARD TABLESPACE", "IMPORT PARTITION p TABLESPACE",
		},
		"t: *; u: *": {"EXCHANGE PARTITION p WITH TABLE u WITHOUT VALIDATION"},
		"u: *":       {"RENAME u"},
	} {
		for _, alteration := range alterations {
			assert.Equal(t, want, unlogged(t, c, strictMode, "ALTER TABLE t "+alteration), alteration)
		}
	}
	for sql, want := range map[string]string{
		"ALTER IGNORE TABLE t ADD UNIQUE (a)":         "t: *",
		"REPAIR TABLE t, u QUICK":                     "t: *; u: *",
		"RENAME TABLE t TO spare, u TO t, spare TO u": "t: *; u: *",
		"OPTIMIZE TABLE t":                            "",
		"CREATE INDEX i ON t (a)":                     "",
	} {
		assert.Equal(t, want, unlogged(t, c, strictMode, sql), sql)
	}
	assert.Equal(t, "t: at", unlogged(t, c, 0, "ALTER TABLE t MODIFY a BIGINT"), "a lax copy zeroes dates that do not exist")
	assert.Empty(t, unlogged(t, c, 0, "ALTER TABLE t ADD KEY (a)"))
}

func TestUnloggedGeneratedColumnsAndEngines(t *testing.T) {
	c := build(t, mysqlschema.NewServer(false, false), "CREATE TABLE t (a INT, b INT, g INT AS (a * 2) STORED, h INT AS (g + 1))",
		"CREATE TABLE hole (a INT) ENGINE = BLACKHOLE")
	for sql, want := range map[string]string{
		"ALTER TABLE t MODIFY g INT AS (a * 3) STORED":        "t: g h",
		"ALTER TABLE t MODIFY a TINYINT":                      "t: a g h",
		"ALTER TABLE t MODIFY a INT ZEROFILL":                 "t: a g h",
		"ALTER TABLE t ADD z INT":                             "t: z",
		"ALTER TABLE t ADD KEY (g), MODIFY b INT COMMENT 'x'": "",
		"ALTER TABLE hole ENGINE = InnoDB":                    "hole: *",
	} {
		assert.Equal(t, want, unlogged(t, c, strictMode, sql), sql)
	}
}
