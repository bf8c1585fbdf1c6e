package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
)

const (
	users   = 200
	writers = 3

	levelTables = `
CREATE TABLE user_info (id INT PRIMARY KEY, user_level INT NOT NULL);
CREATE TABLE order_detail (id INT PRIMARY KEY, user_id INT, recorded INT);
INSERT INTO user_info WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 199) SELECT i, 0 FROM n`

	levelQuery = "SELECT o.id, o.recorded, u.user_level FROM order_detail o JOIN user_info u ON u.id = o.user_id"
)

// placeOrders writes the orders with some ids. Each records the level that its user has at
// its commit, which its transaction may raise before or after it. Others raise levels too.
func placeOrders(db testenv.Database, from, to int) error {
	var group errgroup.Group
	for w := range writers {
		group.Go(func() error {
			random := rand.New(rand.NewPCG(uint64(from), uint64(w)))
			for id, end := from+(to-from)*w/writers, from+(to-from)*(w+1)/writers; id < end; {
				count := min(1+random.IntN(8), end-id)
				first := random.IntN(users - count)
				some := fmt.Sprintf("WHERE id BETWEEN %d AND %d", first, first+count-1)
				raise := "UPDATE user_info SET user_level = user_level + 1 " + some + ";"
				order := func(more int) string {
					return fmt.Sprintf("INSERT INTO order_detail SELECT id + %d, id, user_level + %d FROM user_info %s;", id-first, more, some)
				}
				work := []string{order(0), raise + order(0), order(1) + raise}[random.IntN(3)]
				if _, err := db.Exec("BEGIN; SELECT id FROM user_info " + some + " FOR UPDATE;" + work + "COMMIT;" + raise); err != nil {
					return err
				}
				id += count
			}
			return nil
		})
	}
	return group.Wait()
}

// levelFaults compares the output with the orders from 0 up to a count. A kill may tear a line, whose order comes again.
func levelFaults(output string, orders int) (wrong, missing, torn int) {
	seen := map[int]bool{}
	for line := range strings.Lines(output) {
		var order struct {
			ID, Recorded int
			Level        *int `json:"user_level"`
		}
		if json.Unmarshal([]byte(line), &order) != nil {
			torn++
		} else if seen[order.ID] = true; order.Level == nil || *order.Level != order.Recorded {
			wrong++
		}
	}
	for id := range orders {
		if !seen[id] {
			missing++
		}
	}
	return wrong, missing, torn
}

func TestEachOrderGetsTheLevelOfItsCommit(t *testing.T) {
	t.Run("short", func(t *testing.T) { joinAcrossKills(t, 3000, 4) })
	t.Run("long", func(t *testing.T) {
		testenv.Long(t)
		joinAcrossKills(t, 100_000, 20)
	})
}

func joinAcrossKills(t *testing.T, orders, kills int) {
	db, folder := testenv.NewDatabase(t, testenv.MySQL(t)), t.TempDir()
	testenv.Exec(t, db.DB, levelTables)
	output := filepath.Join(folder, "orders.jsonl")
	args := []string{"-query", queryFile(t, levelQuery), "-source", db.URL.String(), "-state", filepath.Join(folder, "state"), "-to", output}
	written := func() string {
		text, err := os.ReadFile(output)
		require.NoError(t, err)
		return string(text)
	}

	// The snapshot is taken while levels change. The first kill comes as soon as it says that facts start.
	var traffic errgroup.Group
	traffic.Go(func() error { return placeOrders(db, -1000, 0) })
	p := clitest.Command(t, append(args, clitest.Listen)...).Start()
	p.Until("it is ready", p.IsReady)
	p.Kill()
	require.NoError(t, traffic.Wait())

	// A third is a backlog, and the rest comes during the kills.
	placed, random := orders/3, rand.New(rand.NewPCG(1, 2))
	require.NoError(t, placeOrders(db, 0, placed))
	for kill := 1; kill < kills; kill++ {
		from, size := placed, len(written())
		to := from + (orders-from)/(kills-kill)
		traffic.Go(func() error { return placeOrders(db, from, to) })
		p = clitest.Command(t, append(args, "-checkpoint-interval", []string{"1ms", "20ms", "1s"}[kill%3])...).Start()
		p.Until("it writes", func() bool { info, err := os.Stat(output); return err == nil && info.Size() > int64(size) })
		time.Sleep(time.Duration(random.IntN(1+kill*20)) * time.Millisecond)
		require.False(t, p.Ended())
		p.Kill()
		require.NoError(t, traffic.Wait())
		placed = to
	}
	assert.Contains(t, clitest.Command(t, append(args, "-once")...).Exits(0).Stderr(), "inexact=0")

	wrong, missing, torn := levelFaults(written(), orders)
	t.Logf("%d orders, %d kills, %d lines: %d wrong, %d missing, %d torn", orders, kills, strings.Count(written(), "\n"), wrong, missing, torn)
	assert.Zero(t, wrong)
	assert.Zero(t, missing)
	assert.LessOrEqual(t, torn, kills)

	// The check catches a join with the levels of now, and a lost order.
	var late string
	require.NoError(t, db.QueryRow(`SELECT JSON_OBJECT('id', o.id, 'recorded', recorded, 'user_level', user_level)
		FROM order_detail o JOIN user_info u ON u.id = o.user_id WHERE o.id = 0`).Scan(&late))
	wrong, missing, _ = levelFaults(late, 2)
	assert.Equal(t, []int{1, 1}, []int{wrong, missing})
}

func TestTheSampleAsOfTheCommit(t *testing.T) {
	db := testenv.NewSample(t, testenv.MySQL(t))
	args := []string{"-source", db.URL.String(), "-once"}
	assert.Contains(t, clitest.Command(t, args...).Exits(2).Stderr(), "-state must be a folder")
	state := filepath.Join(t.TempDir(), "join.db")
	args = append(args, "-state", filepath.Dir(state))
	assert.Contains(t, clitest.Command(t, append(args, "-startup", "latest")...).Exits(2).Stderr(), "-startup must be initial")
	assert.Contains(t, clitest.Command(t, append(args, "-cache", "redis://127.0.0.1:1")...).Exits(2).Stderr(), "-cache needs a store")

	assert.Contains(t, clitest.Command(t, args...).Exits(0).Stderr(), "joining facts as of their commit")
	testenv.Exec(t, db.DB, "UPDATE user_info SET user_level = '8'; INSERT INTO order_detail (id, user_id) VALUES (1, 10); UPDATE user_info SET user_level = '9'")
	assert.Contains(t, clitest.Command(t, args...).Exits(0).Stdout(), `"user_level":"8"}`)

	info, err := os.Stat(state)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	require.NoError(t, os.Truncate(state, info.Size()/2))
	assert.Contains(t, clitest.Command(t, args...).Exits(1).Stderr(), "it is damaged")
}

func TestFactsFromMySQLWithAStore(t *testing.T) {
	db, folder := testenv.NewSample(t, testenv.MySQL(t)), runDimsink(t)
	args := []string{"-source", db.URL.String(), "-store", "sqlite:" + filepath.Join(folder, "dim.db"), "-state", t.TempDir(), "-once"}
	assert.Empty(t, clitest.Command(t, args...).Exits(0).Stdout())
	testenv.Exec(t, db.DB, "UPDATE user_info SET user_level = '8'; INSERT INTO order_detail (id, user_id) VALUES (1, 10)")
	assert.Contains(t, clitest.Command(t, args...).Exits(0).Stdout(), `"user_level":"5"}`, "the store's, and not MySQL's")
}
