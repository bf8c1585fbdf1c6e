package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

// shards are sixteen tables in two databases, whose ids collide.
type shards struct {
	t      *testing.T
	db     testenv.Database
	random *rand.Rand
	tables []string
}

func (s *shards) add(database string, n int) {
	table := fmt.Sprintf("%s.user_%02d", database, n)
	s.tables = append(s.tables, table)
	testenv.Exec(s.t, s.db.DB, "CREATE TABLE "+table+" (id INT PRIMARY KEY, phone VARCHAR(20), level INT, name VARCHAR(20));"+
		"INSERT INTO "+table+" VALUES (1, '13800000001', 1, 'ann'), (2, '13800000002', 3, 'test2'), (3, NULL, 4, 'bob')")
}

func (s *shards) traffic() {
	var script strings.Builder
	for range 150 {
		table, id, phone := s.tables[s.random.IntN(len(s.tables))], s.random.IntN(6), 13800000000+s.random.IntN(1e8)
		fmt.Fprintf(&script, "SET binlog_row_image = %s;", []string{"FULL", "MINIMAL"}[s.random.IntN(2)])
		script.WriteString([]string{
			fmt.Sprintf("INSERT IGNORE INTO %s VALUES (%d, %d, %d, 'new');", table, id, phone, s.random.IntN(5)),
			fmt.Sprintf("UPDATE %s SET level = %d WHERE id = %d;", table, s.random.IntN(5), id),
			fmt.Sprintf("UPDATE %s SET phone = %d WHERE id = %d;", table, phone, id),
			fmt.Sprintf("UPDATE %s SET name = IF(name = 'test', NULL, 'test') WHERE id = %d;", table, id),
			fmt.Sprintf("UPDATE IGNORE %s SET id = %d WHERE id = %d;", table, s.random.IntN(6), id),
			fmt.Sprintf("DELETE FROM %s WHERE id = %d;", table, id),
		}[s.random.IntN(6)])
	}
	testenv.Exec(s.t, s.db.DB, script.String())
}

// selected returns MySQL's own answer, in the form of dimtest.Lines.
func (s *shards) selected(phone, where string) (lines []string) {
	var selects []string
	for _, table := range s.tables {
		database, name, _ := strings.Cut(table, ".")
		selects = append(selects, fmt.Sprintf("SELECT CONCAT_WS(' ', 'DB=%s TBL=%s', CONCAT('ID=', id), CONCAT('PHONE=', %s)) FROM %s WHERE %s", database, name, phone, table, where))
	}
	rows, err := s.db.Query(strings.Join(selects, " UNION ALL "))
	require.NoError(s.t, err)
	defer rows.Close()
	for rows.Next() {
		lines = append(lines, "")
		require.NoError(s.t, rows.Scan(&lines[len(lines)-1]))
	}
	require.NoError(s.t, rows.Err())
	require.NotEmpty(s.t, lines)
	slices.Sort(lines)
	return lines
}

func TestAFilterAMaskAndSixteenShardsEqualMySQLsSelect(t *testing.T) {
	t.Parallel()
	s := &shards{t: t, db: testenv.NewDatabase(t, testenv.MySQL(t)), random: rand.New(rand.NewPCG(5, 6))}
	testenv.Exec(t, s.db.DB, "CREATE DATABASE "+s.db.Name+"_b")
	t.Cleanup(func() { _, _ = s.db.Exec("DROP DATABASE " + s.db.Name + "_b") })
	for n := range 15 {
		s.add(s.db.Name+[]string{"", "_b"}[n%2], n/2)
	}
	rules, table := testenv.NewDatabase(t, testenv.MySQL(t)), testenv.Name("dim_user")
	testenv.Exec(t, rules.DB, `CREATE TABLE table_process (source_database VARCHAR(80), source_table VARCHAR(80) PRIMARY KEY,
		sink_table TEXT, sink_columns TEXT, sink_pk TEXT, sink_where TEXT)`)
	edit := func(phone, where string) {
		testenv.Exec(t, rules.DB, "REPLACE INTO table_process VALUES (?, 'user_*', ?, ?, 'db,tbl,id', ?)",
			s.db.Name+"*", table, "source_database() AS db, source_table() AS tbl, id, "+phone+" AS phone", where)
	}
	store, state := newPhoenix(t, testenv.Phoenix(t), "DIM_SHARDS"), t.TempDir()
	var job *clitest.Process
	var log string
	restart := func() {
		if job != nil {
			job.Kill()
			log += job.Stderr()
		}
		job = clitest.Command(t, "-source", testenv.MySQL(t).String(), "-database", s.db.Name+"*", "-rules", rules.URL.String(),
			"-store", store.address, "-cache", testenv.Redis(t).String(), "-state", state).Start()
	}
	converges := func(what, phone, where string) {
		job.Until(what, func() bool { return slices.Equal(s.selected(phone, where), dimtest.Lines(store, table)) })
	}

	const first, second = "level >= 2 AND name NOT LIKE 'test%'", "level IN (0, 1, 2) OR name IS NULL"
	edit("phone", first)
	restart()
	s.traffic()
	converges("the backfill", "phone", first)

	cache, key := newRedis(t, testenv.Redis(t)), strings.NewReplacer("DB=", "dim:"+table+":DB:", " TBL=", "_TBL:", " ID=", "_ID:")
	lines := s.selected("phone", first)
	row, _, _ := strings.Cut(lines[slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "PHONE") })], " PHONE")
	cache.plant(key.Replace(row))
	edit("mask(phone, 3, 4)", first)
	converges("a mask", "INSERT(phone, 4, 4, '****')", first)
	job.Until("the cache is cleared", func() bool { return !cache.has(key.Replace(row)) })

	edit("mask(phone, 3, 4)", second)
	s.traffic()
	restart()
	s.add(s.db.Name+"_b", 7)
	s.traffic()
	converges("another filter, a kill and a new shard", "INSERT(phone, 4, 4, '****')", second)

	s.traffic()
	job.Kill()
	edit("mask(phone, 2, 2)", first)
	s.traffic()
	restart()
	s.traffic()
	converges("edits while it was down", "INSERT(phone, 3, 7, '*******')", first)
	job.Terminate()
	assert.NotRegexp(t, `\b138\d{8}\b|several source rows`, log+job.Stderr())
}
