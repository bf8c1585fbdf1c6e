package main

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
)

// TestRandomDDL applies seeded DDL, in strict and lax modes, among writes and
// kills. After each round the dimensions and the copy must equal SELECT, as a
// later statement that has a table read again would hide what an earlier one lost.
func TestRandomDDL(t *testing.T) {
	t.Parallel()
	t.Run("short", func(t *testing.T) { randomDDL(t, "binlog", seed(t), 10) })
	for i, source := range sources {
		t.Run("long/"+source, func(t *testing.T) {
			testenv.Long(t)
			randomDDL(t, source, seed(t)+uint64(i)+1, 80)
		})
	}
}

func randomDDL(t *testing.T, source string, seed uint64, rounds int) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), newSQLite(t), 1, `
		CREATE TABLE live (id INT PRIMARY KEY, a VARCHAR(20), b INT, c SET('1', '2', 'x'), g BIGINT AS (id * 2) STORED)
			PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (10), PARTITION high VALUES LESS THAN MAXVALUE);
		CREATE TABLE kept LIKE live; ALTER TABLE kept REMOVE PARTITIONING`).feed(source)
	session, err := s.shards[0].Conn(t.Context())
	require.NoError(t, err)
	defer session.Close()
	d := &ddlAuthor{t: t, random: rand.New(rand.NewPCG(seed, 3)), session: session}

	programs := []func(...string) *clitest.Process{s.job}
	if source == "binlog" {
		programs = append(programs, s.mirror())
	}
	var running []*clitest.Process
	for _, program := range programs {
		running = append(running, s.start(program()))
	}
	for round := range rounds {
		d.log = nil
		d.write(12)
		if round == 0 {
			s.converges("the first copy")
		}
		// A program is killed before the DDL, just after it, or not at all.
		victim, moment := d.random.IntN(len(programs)), d.random.IntN(4)
		if moment == 0 {
			s.kill(running[victim])
		}
		for range 1 + d.random.IntN(2) {
			d.alter()
			d.write(d.random.IntN(3))
		}
		if moment == 1 {
			s.kill(running[victim])
		}
		if moment <= 1 {
			running[victim] = s.start(programs[victim]())
		}
		s.converges(fmt.Sprintf("seed %d, round %d, moment %d of program %d:\n%s", seed, round, moment, victim, strings.Join(d.log, ";\n")))
	}
	assert.GreaterOrEqual(t, d.accepted, rounds/2, "MySQL took too little of the DDL to prove anything")
}

// ddlAuthor writes random statements, many of which MySQL refuses. The tables
// live and kept have all their columns again after each call.
type ddlAuthor struct {
	t        *testing.T
	random   *rand.Rand
	session  *sql.Conn
	log      []string
	accepted int
}

// try runs statements until MySQL refuses one.
func (d *ddlAuthor) try(statements ...string) bool {
	for _, statement := range statements {
		if _, err := d.session.ExecContext(d.t.Context(), statement); err != nil {
			var refusal *mysql.MySQLError
			require.ErrorAs(d.t, err, &refusal)
			require.NotEqualValues(d.t, 1064, refusal.Number, "a syntax error in %s", statement)
			return false
		}
		d.log = append(d.log, statement)
	}
	return true
}

func (d *ddlAuthor) write(count int) {
	ddl := d.log
	defer func() { d.log = ddl }()
	value := func() string {
		return pick(d.random, "NULL", "'1'", "'2'", "'1,2'", "'1,x'", "'-7'", "'300'", "'12.55'", "'70000'", "'é值'", "'a longer text'", "'x  '", "''")
	}
	d.try("SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'")
	for range count {
		table, id := pick(d.random, "live", "live", "kept"), d.random.IntN(20)
		d.try(pick(d.random,
			fmt.Sprintf("REPLACE INTO %s (id, a, b, c) VALUES (%d, %s, %s, %s)", table, id, value(), value(), value()),
			fmt.Sprintf("INSERT INTO %s (id, a, b, c) VALUES (%d, %s, %s, %s)", table, id, value(), value(), value()),
			fmt.Sprintf("INSERT IGNORE INTO %s (id, a, b, c) VALUES (%d, %s, %s, %s)", table, id/4, value(), value(), value()),
			fmt.Sprintf("UPDATE %s SET %s = %s WHERE id = %d", table, pick(d.random, "a", "b", "c"), value(), id),
			fmt.Sprintf("UPDATE %s SET id = %d WHERE id = %d", table, d.random.IntN(20), id),
			fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, id)))
	}
}

func (d *ddlAuthor) declaration() string {
	return pick(d.random, "INT", "INT UNSIGNED", "TINYINT", "BIGINT", "DECIMAL(7, 2)", "DECIMAL(4, 0)", "VARCHAR(20)", "VARCHAR(2)", "CHAR(5)",
		"VARCHAR(20) CHARSET latin1", "VARCHAR(20) CHARSET ascii", "TEXT", "SET('1', '2', 'x')", "SET('x', '2', '1')", "ENUM('2', '1', '300')") +
		pick(d.random, "", "", " NOT NULL") + pick(d.random, "", "", " FIRST", " AFTER id")
}

func (d *ddlAuthor) alter() {
	table := pick(d.random, "live", "live", "kept")
	order := d.random.Perm(3)
	one, other, alter := "abc"[order[0]:][:1], "abc"[order[1]:][:1], "ALTER TABLE "+table+" "
	modify := func() []string { return []string{alter + "MODIFY " + one + " " + d.declaration()} }
	statements := pick(d.random,
		modify(), modify(), modify(), modify(),
		[]string{alter + "DROP " + one + ", ADD " + one + " " + d.declaration()},
		[]string{alter + "DROP " + one, alter + "ADD " + one + " VARCHAR(20) DEFAULT 'anew'"},
		[]string{alter + "RENAME COLUMN " + one + " TO " + other + ", RENAME COLUMN " + other + " TO " + one},
		[]string{alter + "ADD next INT", "UPDATE " + table + " SET next = id * 100", alter + "DROP " + one + ", RENAME COLUMN next TO " + one},
		[]string{alter + "RENAME COLUMN " + one + " TO former, ADD " + one + " INT", alter + "DROP former"},
		[]string{alter + fmt.Sprintf("MODIFY g BIGINT AS (id * %d) STORED", 3+d.random.IntN(90))},
		[]string{alter + "MODIFY id INT AUTO_INCREMENT", alter + "MODIFY id INT"},
		[]string{alter + "CONVERT TO CHARACTER SET " + pick(d.random, "latin1", "ascii", "utf8mb4")},
		[]string{pick(d.random, "TRUNCATE "+table, "ALTER TABLE live TRUNCATE PARTITION low")},
		[]string{"DROP TABLE kept", "CREATE TABLE kept LIKE live", "ALTER TABLE kept REMOVE PARTITIONING",
			"INSERT INTO kept (id, a, b, c) SELECT id - 10, a, b, c FROM live WHERE id BETWEEN 10 AND 19", "ALTER TABLE live EXCHANGE PARTITION low WITH TABLE kept"},
		// As an online schema change does it.
		[]string{"CREATE TABLE ghost LIKE " + table, "INSERT IGNORE INTO ghost (id, a, b, c) SELECT id, a, b, c FROM " + table + " WHERE id % 3 > 0",
			"RENAME TABLE " + table + " TO retired, ghost TO " + table, "DROP TABLE retired"},
	)
	d.try("SET sql_mode = " + pick(d.random, "DEFAULT", "''", "''"))
	if d.try(statements...) {
		d.accepted++
	}
}
