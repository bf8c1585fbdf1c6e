package mysqlcdc_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/testenv"
)

// TestAllThatDiffersIsReported runs random DDL and cascades among writes and crashes.
// A copy that knows nothing of either, and reads again only what is reported, must equal SELECT.
func TestAllThatDiffersIsReported(t *testing.T) {
	t.Parallel()
	history := randomHistory(t, 1, 70)
	require.NoError(t, checkHistory(history, func(*cdc.Unlogged) bool { return true }))

	for fault, keep := range map[string]func(*cdc.Unlogged) bool{
		"no reports on columns":  func(u *cdc.Unlogged) bool { return u.Columns == nil || u.By != nil },
		"no reports on tables":   func(u *cdc.Unlogged) bool { return u.Columns != nil || u.By != nil },
		"no reports on children": func(u *cdc.Unlogged) bool { return u.By == nil },
	} {
		require.Error(t, checkHistory(history, keep), "a planted fault: %s", fault)
	}
}

func TestAllThatDiffersIsReportedAtLength(t *testing.T) {
	testenv.Long(t)
	for seed := range uint64(2) {
		require.NoError(t, checkHistory(randomHistory(t, 2+seed, 400), func(*cdc.Unlogged) bool { return true }), "seed %d", 2+seed)
	}
}

// contents is tables by name, their rows by id, and their values by column.
type contents map[string]map[string]map[string]cdc.Value

func (c contents) put(row cdc.Row) {
	table := row.Table().Name
	if c[table] == nil {
		c[table] = map[string]map[string]cdc.Value{}
	}
	c[table][row.Get("id").String()] = maps.Collect(row.All())
}

// round is some statements, what the source delivered of them, and the tables afterwards.
type round struct {
	statements []string
	changes    []cdc.Change
	selected   contents
}

func randomHistory(t *testing.T, seed uint64, rounds int) (history []round) {
	d := newDatabase(t, `CREATE TABLE land (id INT PRIMARY KEY);
		CREATE TABLE town (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES land (id) ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE shop (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES town (id) ON DELETE SET NULL ON UPDATE CASCADE);
		CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(20), b INT, c DATE, d SET('x','y'), g DOUBLE AS (b / 3) STORED)`)
	config := mysqlcdc.Config{Exclude: []string{"land", "spare"}}
	f := d.followUnlogged(config)
	config.Address = d.URL.String()
	reader, err := mysqlcdc.NewReader(t.Context(), config)
	require.NoError(t, err)
	defer reader.Close()
	session, err := d.Conn(t.Context())
	require.NoError(t, err)
	defer session.Close()

	g := workload{Rand: rand.New(rand.NewPCG(seed, 0)), columns: []string{"a", "b", "c", "d"}}
	for range rounds {
		r := round{selected: contents{}}
		for _, statement := range g.round() {
			if _, err := session.ExecContext(t.Context(), statement); err == nil { // Many do not fit the table or its rows.
				r.statements = append(r.statements, statement)
			}
		}
		if g.IntN(12) == 0 {
			f.crash()
			f.Select(unloggedToo)
		}
		r.changes, f.changes = f.catchUp().changes, nil
		tables, err := reader.Tables(t.Context())
		require.NoError(t, err)
		for _, table := range tables {
			if table.Name == "t" {
				g.columns = nil
				for _, c := range table.Columns {
					if c.Name != "id" && !c.Generated {
						g.columns = append(g.columns, c.Name)
					}
				}
			}
			require.NoError(t, reader.Scan(t.Context(), table, func(rows []cdc.Row) error {
				for _, row := range rows {
					r.selected.put(row)
				}
				return nil
			}))
		}
		history = append(history, r)
	}
	return history
}

// checkHistory keeps a copy by the changes, with only some of the reports, and compares it after each round.
func checkHistory(history []round, keep func(*cdc.Unlogged) bool) error {
	kept := contents{"t": {}, "town": {}, "shop": {}}
	for i, r := range history {
		for _, c := range r.changes {
			switch table := c.Table.Name; {
			case c.Op == cdc.OpTruncate:
				clear(kept[table])
			case c.Op == cdc.OpUnlogged && keep(c.Unlogged):
				readAgain(kept[table], r.selected[table], c.Unlogged)
			case c.Op.IsRow():
				if delete(kept[table], c.Before.Get("id").String()); c.Op != cdc.OpDelete {
					kept.put(c.After)
				}
			}
		}
		for table, rows := range kept {
			if !maps.EqualFunc(rows, r.selected[table], maps.Equal) {
				return fmt.Errorf("round %d: after\n%s\nwith the reports %q, %s is\n%v\nand not\n%v",
					i, strings.Join(r.statements, "\n"), reports(r.changes), table, rows, r.selected[table])
			}
		}
	}
	return nil
}

// readAgain copies just what a report covers.
func readAgain(kept, selected map[string]map[string]cdc.Value, u *cdc.Unlogged) {
	covered := func(row map[string]cdc.Value) bool {
		return u.By == nil || slices.ContainsFunc(u.Values, func(tuple []cdc.Value) bool { return row[u.By[0]] == tuple[0] })
	}
	for _, id := range slices.AppendSeq(slices.Collect(maps.Keys(kept)), maps.Keys(selected)) {
		switch {
		case !covered(kept[id]) && !covered(selected[id]):
		case (u.Columns == nil || u.By != nil) && selected[id] == nil:
			delete(kept, id)
		case u.Columns == nil:
			kept[id] = maps.Clone(selected[id])
		case kept[id] != nil:
			for _, column := range u.Columns {
				if kept[id][column] = selected[id][column]; selected[id][column].IsAbsent() {
					delete(kept[id], column)
				}
			}
		}
	}
}

type workload struct {
	*rand.Rand
	columns []string // of t, that can be written
}

func (g workload) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g workload) round() []string {
	id := func() int { return g.IntN(6) }
	statements := []string{"SET sql_mode = 'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO'"}
	for range 3 {
		values := []string{fmt.Sprint(g.pick("0", "1", "2", "3", "4", "300"))}
		for range g.columns {
			values = append(values, g.pick("NULL", "0", "-7", "3", "70000", "1.55", "'y,x'", "'x '", "'día 🚀'", "'2020-02-31'", "'2020-00-01 10:00:00.5'", "'[1]'"))
		}
		statements = append(statements, fmt.Sprintf("REPLACE INTO t (%s) VALUES (%s)", strings.Join(append([]string{"id"}, g.columns...), ", "), strings.Join(values, ", ")))
	}
	return append(statements,
		fmt.Sprintf("INSERT IGNORE INTO land VALUES (%d), (%d)", id(), id()),
		fmt.Sprintf("INSERT IGNORE INTO town VALUES (%d, %d), (%d, %d)", id(), id(), id(), id()),
		fmt.Sprintf("INSERT IGNORE INTO shop VALUES (%d, %d), (%d, %d)", id(), id(), id(), id()),
		fmt.Sprintf(g.pick("DELETE FROM %s WHERE id IN (%d, %d)", "UPDATE %s SET id = %d WHERE id = %d"), g.pick("land", "town"), id(), id()),
		"SET sql_mode = '"+g.pick("", "", "STRICT_ALL_TABLES", "STRICT_TRANS_TABLES", "NO_ZERO_IN_DATE", "ALLOW_INVALID_DATES", "PAD_CHAR_TO_FULL_LENGTH")+"'",
		g.ddl())
}

func (g workload) ddl() string {
	if g.IntN(8) == 0 {
		return g.pick("TRUNCATE t", "ALTER TABLE t PARTITION BY HASH (id) PARTITIONS 2; ALTER TABLE t TRUNCATE PARTITION p0",
			"ALTER TABLE t REMOVE PARTITIONING", "ALTER IGNORE TABLE t ADD UNIQUE ("+g.old()+")", "ALTER TABLE t MODIFY id "+g.pick("INT AUTO_INCREMENT", "TINYINT", "BIGINT"),
			"DROP TABLE IF EXISTS spare; CREATE TABLE spare LIKE t; INSERT INTO spare (id) VALUES (9); DROP TABLE t; RENAME TABLE spare TO t")
	}
	clauses := make([]string, 1+g.IntN(3)/2)
	for i := range clauses {
		old, other, name := g.old(), g.old(), string(rune('a'+g.IntN(6)))
		modify := "MODIFY " + old + " " + g.definition() + g.pick("", "", " FIRST")
		clauses[i] = g.pick(modify, modify, modify, modify, "ADD "+name+" "+g.definition(), "CHANGE "+old+" "+name+" "+g.definition(),
			"DROP "+old+g.pick("", ", ADD "+old+" "+g.definition(), ", ADD "+old+" "+g.definition()),
			fmt.Sprintf("RENAME COLUMN %s TO %s, RENAME COLUMN %[2]s TO %[1]s", old, other),
			g.pick("DROP g", "ADD g CHAR(30) AS (CONCAT("+old+")) STORED", "MODIFY g CHAR(30) AS (HEX("+old+")) STORED"),
			g.pick("CONVERT TO CHARSET "+g.charset(), "ALGORITHM = COPY", "ENGINE = "+g.pick("InnoDB", "InnoDB", "MyISAM"), "COMMENT 'c'"))
	}
	return "ALTER TABLE t " + strings.Join(clauses, ", ")
}

func (g workload) old() string { return g.pick(append([]string{"b"}, g.columns...)...) }

func (g workload) charset() string { return g.pick("latin1", "utf8", "utf8mb4", "gbk", "ascii") }

func (g workload) definition() string {
	text := g.pick("CHAR(2)", "CHAR(30)", "VARCHAR(2)", "VARCHAR(30)", "TINYTEXT", "TEXT", "ENUM('x','3')", "ENUM('x','3','0')", "SET('x','y')", "SET('y','x')") +
		g.pick("", "", " CHARSET "+g.charset())
	number := g.pick("TINYINT", "INT", "BIGINT", "DECIMAL(4,1)", "DECIMAL(9,1)", "DECIMAL(9,2)", "FLOAT", "DOUBLE") + g.pick("", "", " UNSIGNED", " ZEROFILL")
	return g.pick(text, text, text, number, number, g.pick("DATE", "DATETIME", "DATETIME(3)", "TIME", "YEAR"),
		g.pick("BINARY(3)", "BINARY(9)", "VARBINARY(9)", "BLOB", "BIT(3)", "BIT(20)")) + g.pick("", "", "", " NOT NULL")
}
