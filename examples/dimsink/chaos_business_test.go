//go:build unix

package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
)

// TestChaosInMySQL has the job follow two real shards through all that their
// binlog leaves out or that a topic reorders, while its instances are killed and
// frozen. Each round must end equal to SELECT, as the next may heal what it lost.
func TestChaosInMySQL(t *testing.T) {
	t.Parallel()
	inPhoenix := func(t *testing.T) store { return newPhoenix(t, testenv.Phoenix(t), testenv.Name("chaos")) }
	inHBase := func(t *testing.T) store { return newHBase(t, testenv.HBase(t), testenv.Name("chaos")) }
	direct := func(t *testing.T) store {
		server := testenv.Phoenix(t)
		server.RawQuery = "zookeeper=" + testenv.HBase(t).Host
		return newPhoenix(t, server, testenv.Name("chaos"))
	}
	for _, source := range sources {
		t.Run("short/"+source, func(t *testing.T) {
			t.Parallel()
			newBusiness(t, source, newMySQL(t)).run(3)
		})
		for name, store := range map[string]func(*testing.T) store{"mysql": newMySQL, "phoenix": inPhoenix, "direct": direct, "hbase": inHBase} {
			t.Run("long/"+source+"/"+name, func(t *testing.T) {
				testenv.Long(t)
				newBusiness(t, source, store(t)).run(18)
			})
		}
	}
}

// business is a site with traffic. The ids of a shard's rows have its parity, but for accounts, which move.
type business struct {
	*site
	random    *rand.Rand
	instances []*clitest.Process
	serial    int
}

func newBusiness(t *testing.T, source string, store store) *business {
	b := &business{random: rand.New(rand.NewPCG(seed(t), 4)), site: newSite(t, testenv.MySQL(t), store, 2, `
		CREATE TABLE account (id INT PRIMARY KEY, a VARCHAR(20), b VARCHAR(20));
		CREATE TABLE coupon (id INT PRIMARY KEY, code INT NOT NULL UNIQUE, a VARCHAR(20));
		CREATE TABLE school (id INT PRIMARY KEY, a VARCHAR(20));
		CREATE TABLE class (id INT PRIMARY KEY, school INT, a VARCHAR(20), FOREIGN KEY (school) REFERENCES school (id) ON DELETE CASCADE ON UPDATE CASCADE);
		CREATE TABLE pupil (id INT PRIMARY KEY, class INT, a VARCHAR(20), FOREIGN KEY (class) REFERENCES class (id) ON DELETE SET NULL ON UPDATE CASCADE)`)}
	b.editRules("UPDATE table_process SET sink_pk = 'code' WHERE source_table = 'coupon'; DELETE FROM table_process WHERE source_table = 'school'")
	b.feed(source)
	b.instances = make([]*clitest.Process, 3)
	if source == "binlog" {
		b.shareState()
		b.instances = b.instances[:1]
	}
	for i := range b.instances {
		b.instances[i] = b.start(b.job())
	}
	return b
}

func (b *business) run(rounds int) {
	events := []func(){b.truncate, b.alter, b.editARule}
	faults := []func(int) (end func()){b.killOne, b.freezeOne, func(int) func() { return func() {} }}
	b.traffic(400)
	b.converges("the first copy")
	shift := b.random.IntN(len(faults))
	for round := range rounds {
		event, fault := round%len(events), (round+round/len(events)+shift)%len(faults) // Nine rounds have every pair.
		b.traffic(100)
		events[event]()
		b.traffic(b.random.IntN(50))
		end := faults[fault](b.random.IntN(len(b.instances)))
		b.traffic(100)
		end()
		b.converges(fmt.Sprintf("seed %d, round %d: event %d and fault %d", seed(b.t), round, event, fault))
	}
	for _, instance := range b.instances {
		instance.Until("it has begun", func() bool { return instance.Stderr() != "" })
		b.release(instance).Terminate()
	}
	require.Empty(b.t, b.differences())
	b.findsPlantedFaults()
}

func (b *business) findsPlantedFaults() {
	rows, err := b.store.Scan(b.t.Context(), "dim_account", nil, 2)
	require.NoError(b.t, err)
	require.Len(b.t, rows, 2)
	_, err = b.store.Apply(b.t.Context(), []dim.Write{{Row: rows[0], Delete: true}, {Row: rows[1].With("A", cdc.Text("planted"))}})
	require.NoError(b.t, err)
	assert.Len(b.t, b.differences(), 3, "one row is missing, and one is there in the wrong form")
}

func (b *business) traffic(changes int) {
	for range changes {
		b.serial++
		shard := b.random.IntN(2)
		id := func(below int) int { return 2*b.random.IntN(below) + shard }
		account, otherShard := b.random.IntN(120), b.shards[1-shard].Name
		free := func(id int) string {
			return fmt.Sprintf("NOT EXISTS (SELECT 1 FROM %s.account o WHERE o.id = %d)", otherShard, id)
		}
		newKey := b.random.IntN(120)
		insertAccount := fmt.Sprintf("INSERT IGNORE INTO account (id, a, b) SELECT %d, 'a%[2]d', 'b%[2]d' FROM DUAL WHERE %s", account, b.serial, free(account))
		b.execIn(shard, pick(b.random,
			insertAccount, insertAccount, insertAccount,
			fmt.Sprintf("UPDATE account SET %s = %s WHERE id = %d", pick(b.random, "a", "b"), pick(b.random, "NULL", strconv.Itoa(b.serial)), account),
			fmt.Sprintf("UPDATE IGNORE account SET id = %d WHERE id = %d AND %s", newKey, account, free(newKey)),
			fmt.Sprintf("DELETE FROM account WHERE id = %d", account),
			fmt.Sprintf("INSERT INTO %s.account (id, a, b) SELECT id, a, b FROM account WHERE id = %d; DELETE FROM account WHERE id = %[2]d", otherShard, account),
			fmt.Sprintf("REPLACE INTO coupon VALUES (%d, %d, %d)", id(40), id(20), b.serial),
			fmt.Sprintf("INSERT IGNORE INTO school VALUES (%d, %d)", id(6), b.serial),
			fmt.Sprintf("INSERT IGNORE INTO class VALUES (%d, %d, %d), (%d, %d, NULL)", id(20), id(6), b.serial, id(20), id(6)),
			fmt.Sprintf("DELETE FROM pupil WHERE id = %d; INSERT IGNORE INTO pupil VALUES (%d, %d, %d), (%d, %d, NULL)", id(40), id(40), id(20), b.serial, id(40), id(20)),
			pick(b.random,
				fmt.Sprintf("DELETE FROM school WHERE id = %d", id(6)),
				fmt.Sprintf("UPDATE IGNORE school SET id = %d WHERE id = %d", id(6), id(6)),
				fmt.Sprintf("UPDATE IGNORE class SET id = %d WHERE id = %d", id(20), id(20))),
		))
	}
}

func (b *business) truncate() {
	b.execIn(b.random.IntN(2), "TRUNCATE "+pick(b.random, "account", "coupon", "pupil"))
}

func (b *business) alter() {
	b.execIn(b.random.IntN(2), pick(b.random,
		"ALTER TABLE account RENAME COLUMN a TO b, RENAME COLUMN b TO a",
		fmt.Sprintf("ALTER TABLE account DROP a, ADD a VARCHAR(20) DEFAULT 'd%d' FIRST", b.serial)))
}

// editARule adds a column to the shards and then to a rule, from which it takes others.
func (b *business) editARule() {
	column := fmt.Sprint("c", b.serial)
	for shard := range b.shards {
		b.execIn(shard, fmt.Sprintf("ALTER TABLE account ADD %s INT DEFAULT %d", column, b.serial))
	}
	b.editRules(fmt.Sprintf(`UPDATE table_process SET sink_columns = 'id,a,%s' WHERE source_table = 'account';
		REPLACE INTO table_process VALUES ('school', 'dim_school_%s', 'id,a', NULL, NULL)`, pick(b.random, column, "b,"+column), column))
}

func (b *business) killOne(i int) (end func()) {
	b.kill(b.instances[i])
	return func() { b.instances[i] = b.start(b.job()) }
}

// freezeOne stops an instance until another has taken its work and gone past it.
func (b *business) freezeOne(i int) (end func()) {
	frozen := b.instances[i]
	b.signal(frozen, syscall.SIGSTOP)
	if b.topic == nil {
		b.instances[i] = b.start(b.job())
	}
	return func() {
		b.converges("the others take over")
		if b.topic == nil {
			b.wakeDeposed(frozen)
		} else {
			b.signal(frozen, syscall.SIGCONT)
		}
	}
}
