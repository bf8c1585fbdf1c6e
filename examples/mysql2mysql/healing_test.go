//go:build unix

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
)

// unloggedChanges gives tables, and statements that change their rows with no row events.
var unloggedChanges = []struct{ tables, setup, changes string }{
	{"member", "CREATE TABLE member (id INT PRIMARY KEY, tier VARCHAR(10)); INSERT INTO member VALUES (1, 'gold'), (2, NULL)",
		"ALTER TABLE member DROP tier; ALTER TABLE member ADD tier VARCHAR(10) DEFAULT 'basic'"},
	{"ticket", "CREATE TABLE ticket (id INT PRIMARY KEY, note VARCHAR(20)); INSERT INTO ticket VALUES (1, 'late')",
		"ALTER TABLE ticket CHANGE note old_note VARCHAR(20), ADD note VARCHAR(20)"},
	{"pair", "CREATE TABLE pair (a INT, b INT); INSERT INTO pair VALUES (1, 2)", "ALTER TABLE pair CHANGE a b INT, CHANGE b a INT"},
	{"stock", "CREATE TABLE stock (id INT PRIMARY KEY, qty INT); INSERT INTO stock VALUES (1, NULL)",
		"SET sql_mode = ''; ALTER TABLE stock MODIFY qty INT NOT NULL; SET sql_mode = DEFAULT"},
	{"post", "CREATE TABLE post (id INT PRIMARY KEY, tags SET('hot', 'new')); INSERT INTO post VALUES (1, 'hot,new')",
		"ALTER TABLE post MODIFY tags SET('new', 'hot')"},
	{"price", "CREATE TABLE price (id INT PRIMARY KEY, n DECIMAL(9,4), at DATETIME(3)); INSERT INTO price VALUES (1, 1.5, '2024-05-06')",
		"ALTER TABLE price MODIFY n DECIMAL(6,1), MODIFY at DATETIME"},
	{"area", "CREATE TABLE area (id INT PRIMARY KEY); INSERT INTO area VALUES (0), (5)", "ALTER TABLE area MODIFY id INT AUTO_INCREMENT"},
	{"fee", "CREATE TABLE fee (id INT PRIMARY KEY, net INT, gross INT AS (net * 2) STORED); INSERT INTO fee (id, net) VALUES (1, 5)",
		"ALTER TABLE fee MODIFY gross INT AS (net * 3) STORED"},
	{"sale archive", `CREATE TABLE sale (id INT PRIMARY KEY) PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (10), PARTITION high VALUES LESS THAN MAXVALUE);
		CREATE TABLE archive (id INT PRIMARY KEY); INSERT INTO sale VALUES (1), (20)`, "ALTER TABLE sale EXCHANGE PARTITION low WITH TABLE archive"},
	{"country city street", `CREATE TABLE country (id INT PRIMARY KEY); INSERT INTO country VALUES (1), (2);
		CREATE TABLE city (id INT PRIMARY KEY, country INT, FOREIGN KEY (country) REFERENCES country (id) ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE street (city INT, FOREIGN KEY (city) REFERENCES city (id) ON DELETE SET NULL);
		INSERT INTO city VALUES (10, 1), (20, 2); INSERT INTO street VALUES (10), (20)`,
		"DELETE FROM country WHERE id = 1; UPDATE country SET id = 3"},
}

func TestUnloggedChanges(t *testing.T) {
	for _, when := range []string{"between two runs", "while it runs", "just before a kill"} {
		t.Run(when, func(t *testing.T) {
			r := newRig(t)
			var tables []string
			for _, c := range unloggedChanges {
				r.exec(c.setup)
				tables = append(tables, strings.Fields(c.tables)...)
			}
			r.once()
			var p *clitest.Process
			if when != "between two runs" {
				p = r.command("-checkpoint-interval", "1ms").Start()
			}
			for _, c := range unloggedChanges {
				r.exec(c.changes)
			}
			switch when {
			case "while it runs":
				for _, table := range tables {
					r.await(p, table, table)
				}
				p.Terminate()
			case "just before a kill":
				p.Logs("copy=city")
				p.Kill()
			}
			r.once()
			r.assertCopied(tables...)
			assert.Empty(t, r.query("SELECT * FROM _dimflow_rebuilds"))
		})
	}
}

func TestADiscardedTablespaceDoesNotStopIt(t *testing.T) {
	r := newRig(t)
	r.exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	r.once()
	r.exec("ALTER TABLE t DISCARD TABLESPACE")
	assert.Contains(t, r.once(), "rebuilds=0")
	assert.Len(t, r.query("SELECT * FROM t"), 1)
}

func TestACopyThatHadNoKeyGetsItsTablesUniqueOne(t *testing.T) {
	r := newRig(t)
	r.exec("CREATE TABLE t (n INT NOT NULL UNIQUE); INSERT INTO t VALUES (1)")
	r.once()
	testenv.Exec(t, r.to.DB, "ALTER TABLE t DROP PRIMARY KEY; INSERT INTO t VALUES (1); DROP TABLE _dimflow_owners, _dimflow_positions") // As an earlier release left it.
	r.exec("INSERT INTO t VALUES (2)")
	r.once()
	r.assertCopied("t")
}

// keepWriting runs the statements that next gives, until the function that it returns is called.
func (r *rig) keepWriting(next func(i int) string) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			if _, err := r.from.Exec(next(i)); !assert.NoError(r.t, err) {
				return
			}
		}
	})
	stop = func() { cancel(); writer.Wait() }
	r.t.Cleanup(stop)
	return stop
}

// awaitMore waits until a query's result has changed.
func (r *rig) awaitMore(p *clitest.Process, query string) {
	before := fmt.Sprint(r.query(query))
	p.Until("more is copied", func() bool { return fmt.Sprint(r.query(query)) != before })
}

func TestCopiesWithNoKeyGainNoRowsAtAKill(t *testing.T) {
	r := newRig(t)
	r.exec("CREATE TABLE log (n INT, v INT); CREATE TABLE visits LIKE log; CREATE TABLE codes (n INT NOT NULL UNIQUE); INSERT INTO log VALUES (-1, 0)")
	stop := r.keepWriting(func(i int) string {
		return fmt.Sprintf(`BEGIN; INSERT INTO log VALUES (%d, 0), (%[1]d, 0); INSERT INTO visits VALUES (%[1]d, 0); INSERT INTO codes VALUES (%[1]d);
			UPDATE log SET v = v + 1 WHERE n = %[1]d - 2 LIMIT 1; DELETE FROM log WHERE n = %[1]d - 5 LIMIT 1; COMMIT; DO SLEEP(0.01)`, i)
	})
	r.once()
	proxy := testenv.NewProxy(t, r.to.URL)
	r.target = proxy.URL.String()
	var logs string
	for range 5 {
		p := r.command().Start()
		r.awaitMore(p, "SELECT MAX(n) FROM log")
		proxy.Cut()
		r.awaitMore(p, "SELECT MAX(n) FROM log")
		p.Kill()
		logs += p.Stderr()
	}
	stop()
	assert.NotContains(t, logs+r.once(), "rebuilding")
	r.assertCopied("log", "visits", "codes")
}

func TestAReplayOfOtherChangesRebuildsACopyWithNoKey(t *testing.T) {
	r := newRig(t)
	r.exec("CREATE TABLE a (n INT); CREATE TABLE b (n INT)")
	r.once()
	savepoint := t.TempDir()
	require.NoError(t, os.CopyFS(savepoint, os.DirFS(r.state)))
	r.exec("INSERT INTO a VALUES (1), (2); INSERT INTO b VALUES (3); INSERT INTO a VALUES (4)")
	r.once("-exclude", "unused")
	r.exec("INSERT INTO b VALUES (5), (6), (7)")
	r.state = savepoint
	assert.Contains(t, r.once("-exclude", "a"), "rebuilding")
	r.assertCopied("a", "b")
}

func TestAPurgedBinlog(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, testenv.Private(t).Start("mysql").URL("mysql"))
	r.exec("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE log (n INT); INSERT INTO t VALUES (1), (2); INSERT INTO log VALUES (1)")
	r.once()
	r.exec("DELETE FROM t WHERE id = 1; INSERT INTO log VALUES (2); FLUSH BINARY LOGS")
	require.Eventually(t, func() bool { // A file is not purged while the last run's connection lingers.
		r.exec("FLUSH BINARY LOGS; PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY")
		return len(r.query("SHOW BINARY LOGS")) == 1
	}, clitest.Patience, clitest.Patience/1000)
	assert.Contains(t, r.once(), "new snapshots")
	r.assertCopied("t", "log")
}

func TestAFrozenInstanceChangesNothing(t *testing.T) {
	r := newRig(t)
	r.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT); CREATE TABLE log (n INT); INSERT INTO t VALUES (1, 0), (2, 0)")
	r.once()
	first := r.command().Start()
	r.exec("UPDATE t SET v = 1")
	r.await(first, "t", "t")

	// It is frozen inside a transaction that has written row 1, and holds row 2 as soon as we let go of it.
	blocker, err := r.to.Begin()
	require.NoError(t, err)
	_, err = blocker.Exec("UPDATE t SET v = 9 WHERE id = 2")
	require.NoError(t, err)
	r.exec("BEGIN; UPDATE t SET v = 2; INSERT INTO log VALUES (1); COMMIT")
	first.Until("it waits for the row", func() bool {
		return len(r.query("SELECT 1 FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND INFO LIKE 'INSERT INTO `t`%'")) > 0
	})
	require.NoError(t, first.Cmd.Process.Signal(syscall.SIGSTOP))
	require.NoError(t, blocker.Rollback())

	shared := r.state
	r.state = t.TempDir()
	require.NoError(t, os.CopyFS(r.state, os.DirFS(shared)))
	r.exec("UPDATE t SET v = 3; DELETE FROM t WHERE id = 1")
	assert.NotContains(t, r.once(), "retrying")
	r.assertCopied("t", "log")

	require.NoError(t, first.Cmd.Process.Signal(syscall.SIGCONT))
	assert.Contains(t, first.Exits(1).Stderr(), "another writer has taken over")
	r.assertCopied("t", "log")
}

func TestRandomDDLAmongWritesAndKills(t *testing.T) {
	statements := []string{
		"INSERT INTO %s (id, a, b) VALUES (%[2]d, %[2]d, '%[2]d0')", "INSERT INTO %s (id, a, b) VALUES (%[2]d, 300, NULL)",
		"UPDATE %s SET a = %d WHERE id %% 3 = 0", "DELETE FROM %s WHERE id %% 5 = %d %% 5 LIMIT 1",
		"ALTER TABLE %s MODIFY a TINYINT NOT NULL COMMENT '%d'", "ALTER TABLE %s MODIFY a DECIMAL(9,2) COMMENT '%d'",
		"ALTER TABLE %s MODIFY b CHAR(2) NOT NULL COMMENT '%d'", "ALTER TABLE %s MODIFY b VARCHAR(20) COMMENT '%d'",
		"ALTER TABLE %s CHANGE a b VARCHAR(9), CHANGE b a VARCHAR(9) COMMENT '%d'", "ALTER TABLE %s DROP a, ADD a INT DEFAULT %d FIRST",
		"ALTER TABLE %s ADD c INT DEFAULT %d", "ALTER TABLE %s DROP c -- %d", "ALTER TABLE %s ADD PRIMARY KEY (id) -- %d",
		"ALTER TABLE %s DROP PRIMARY KEY -- %d", "TRUNCATE %s -- %d", "RENAME TABLE x TO _z, y TO x, _z TO y -- %s %d",
	}
	for seed := range uint64(8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if seed > 0 {
				testenv.Long(t)
			}
			r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
			r.exec("CREATE TABLE x (id INT PRIMARY KEY, a INT, b VARCHAR(9)); CREATE TABLE y (id INT, a INT, b VARCHAR(9))")
			for round := range 4 {
				p := r.command("-exclude", "_*").Start()
				for step := range 24 {
					r.exec("SET sql_mode = " + []string{"''", "DEFAULT"}[random.IntN(2)])
					statement := statements[random.IntN([]int{4, len(statements)}[step%2])]
					_, _ = r.from.Exec(fmt.Sprintf(statement, []string{"x", "y"}[random.IntN(2)], 24*round+step)) // MySQL refuses some.
					if step == 8 {
						r.await(p, "x", "x")
					}
				}
				if p.Kill(); round%2 == 1 {
					r.once("-exclude", "_*")
					r.assertCopied("x", "y")
				}
			}
		})
	}
}
