package mysqlcdc_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/testenv"
)

// replicate makes one server a replica of another.
func replicate(replica database, primary *url.URL) (stop, start string) {
	statements := "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %s, MASTER_USER = 'root', MASTER_AUTO_POSITION = 1; START SLAVE"
	stop, start = "STOP SLAVE", "START SLAVE"
	if replica.isMariaDB() {
		statements = strings.Replace(statements, "MASTER_AUTO_POSITION = 1", "MASTER_USE_GTID = slave_pos", 1)
	} else if replica.isAtLeast(80023) {
		modern := strings.NewReplacer("MASTER TO", "REPLICATION SOURCE TO", "MASTER_", "SOURCE_", "SLAVE", "REPLICA")
		statements, stop, start = modern.Replace(statements), modern.Replace(stop), modern.Replace(start)
	}
	replica.run(fmt.Sprintf(statements, primary.Port()))
	return stop, start
}

func TestFailoverByGTID(t *testing.T) {
	t.Parallel()
	first, second := privateMySQL(t, true), privateMySQL(t, true, "--server-id=2", "--log-slave-updates")
	d := newDatabaseOn(t, first.URL("mysql"), simple+"INSERT INTO t SELECT i, i FROM "+numbers(200))
	standby := database{testenv.Database{DB: testenv.OpenMySQL(t, second.URL("mysql"))}, t}
	standby.run("FLUSH BINARY LOGS; FLUSH BINARY LOGS") // Its positions differ.
	stop, start := replicate(standby, first.URL("mysql"))
	inStep := func() bool { return standby.gtids() == d.gtids() }
	require.Eventually(t, inStep, patience, 10*time.Millisecond)
	standby.run(stop)

	address := testenv.NewSwitch(t, d.URL)
	d.run("UPDATE t SET v = 'before' WHERE id % 3 = 0")
	f := midway(d, mysqlcdc.Config{Address: address.URL.String(), ChunkRows: 5})
	address.Redirect(second.URL("mysql"))
	require.Eventually(t, func() bool { return strings.Contains(f.log.String(), "lacks transactions") }, patience, 10*time.Millisecond)

	standby.run(start)
	require.Eventually(t, inStep, patience, 10*time.Millisecond)
	standby.run(stop)
	first.Kill("mysql")
	standby.run("UPDATE " + d.Name + ".t SET v = 'after' WHERE id % 2 = 0")
	f.catchUp()
	require.Equal(t, standby.table(d.Name+".t"), f.replica.table("t"))
	require.Equal(t, 100, f.count(cdc.OpUpdate))
}

func TestAnotherServerWithoutGTIDs(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, simple)
	if d.gtids() != "" {
		t.Skip("this server has GTIDs")
	}
	f := d.follow(latest)
	f.stop()
	f.dropJobAndChecksum()
	f.store.data = []byte(strings.Replace(string(f.store.data), d.value("SELECT @@server_uuid"), "another", 1))
	f.open()
	require.ErrorContains(t, f.failure(), "gtid_mode=ON")
}
