package mysqlcdc_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
)

// overwrite changes text in the server's current binlog file, as a bad disk would.
func (d database) overwrite(text, with string) {
	d.t.Helper()
	name, _, _ := strings.Cut(d.end(), ":")
	path := filepath.Join(d.value("SELECT @@datadir"), name)
	content, err := os.ReadFile(path)
	require.NoError(d.t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(d.t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte(with), int64(bytes.LastIndex(content, []byte(text))))
	require.NoError(d.t, err)
}

func TestADamagedBinlogStopsTheStream(t *testing.T) {
	t.Parallel()
	server := privateMySQL(t, false, "--binlog-cache-size=4096", "--binlog-stmt-cache-size=4096", "--max-binlog-stmt-cache-size=8192").URL("mysql")

	t.Run("a changed byte", func(t *testing.T) {
		d := newDatabaseOn(t, server, simple)
		f := d.follow(latest).catchUp()
		f.stop()
		d.run("INSERT INTO t VALUES (1, 'a'); INSERT INTO t VALUES (2, 'secret'); INSERT INTO t VALUES (3, 'c')")
		d.overwrite("secret", "Secret")
		f.open()
		err := f.failure()
		require.Error(t, err)
		require.Regexp(t, `mysql-bin\.\d+:\d+.*checksum.*delete the checkpoint`, err.Error())
		require.NotContains(t, err.Error(), "ecret")
		require.False(t, cdc.IsRetryable(err))
		require.Equal(t, []string{"insert t id=1,v=a"}, f.take())

		f.restart()
		require.Contains(t, f.untilGap().Gap, "checksum")

		// The checkpoint has not passed the damage, so a sound copy of the file is all that it takes.
		f.stop()
		d.overwrite("Secret", "secret")
		f.open()
		f.expect("insert t id=2,v=secret", "insert t id=3,v=c")
	})

	t.Run("an incident", func(t *testing.T) {
		d := newDatabaseOn(t, server, "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(100)) ENGINE=MyISAM")
		f := d.follow(latest).catchUp()
		// MyISAM keeps the rows, though they are too many for the server to log.
		_, err := d.Exec("INSERT INTO t SELECT i, REPEAT('x', 100) FROM " + numbers(1000))
		require.ErrorContains(t, err, "max_binlog_stmt_cache_size")
		require.NotEmpty(t, d.table("t"))
		for range 2 {
			err = f.failure()
			require.ErrorIs(t, err, mysqlcdc.ErrBinlogLost)
			require.Regexp(t, "incident.*delete the checkpoint", err.Error())
			f.restart()
		}
		require.Contains(t, f.untilGap().Gap, "incident")
		f.requireCopyOf(d, "t")
	})
}
