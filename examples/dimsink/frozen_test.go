//go:build unix

package main

import (
	"net/url"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
)

func (s *site) signal(p *clitest.Process, signal syscall.Signal) {
	require.NoError(s.t, p.Cmd.Process.Signal(signal))
}

// shareState keeps the checkpoint in MySQL, so that one instance can take over from another.
func (s *site) shareState() {
	s.source = append(s.source, "-state", testenv.NewDatabase(s.t, s.server).URL.String())
}

// wakeDeposed wakes an instance whose checkpoint has been taken over. It must stop, and say why.
func (s *site) wakeDeposed(p *clitest.Process) {
	s.signal(s.release(p), syscall.SIGCONT)
	assert.Regexp(s.t, "another|taken over", lastLine(p.Exits(1).Stderr()))
}

func TestAnInstanceThatIsFrozenInAFlushChangesNothingWhenItWakes(t *testing.T) {
	t.Parallel()
	const stuck = "UPDATE goods SET name = 'stale'"
	begin := func(t *testing.T, store store) *site {
		s := newSite(t, testenv.MySQL(t), store, 1, hundredGoods).feed("binlog")
		s.shareState()
		return s
	}
	takeOver := func(s *site, frozen *clitest.Process) {
		s.exec("UPDATE goods SET name = 'fresh'; DELETE FROM goods WHERE id % 10 = 0")
		s.start(s.job())
		s.converges("the second instance takes over")
		s.wakeDeposed(frozen)
		assert.Empty(s.t, s.differences())
	}

	t.Run("inside a transaction of MySQL", func(t *testing.T) {
		t.Parallel()
		s := begin(t, newMySQL(t))
		first := s.start(s.job())
		s.converges("the first copy")
		address, err := url.Parse(s.store.address)
		require.NoError(t, err)
		db := testenv.Database{DB: testenv.OpenMySQL(t, address)}
		blocker, err := db.Begin()
		require.NoError(t, err)
		defer func() { _ = blocker.Rollback() }()
		_, err = blocker.Exec("SELECT * FROM DIM_GOODS WHERE ID = '99' FOR UPDATE")
		require.NoError(t, err)
		s.exec(stuck)
		s.waitFor("the flush waits for the lock", func() bool {
			return len(s.query(db, "SELECT 1 FROM performance_schema.data_locks WHERE object_schema = DATABASE() AND lock_status = 'WAITING'")) > 0
		})
		s.signal(first, syscall.SIGSTOP)
		require.NoError(t, blocker.Rollback())
		takeOver(s, first)
	})

	t.Run("between two tries at Phoenix", func(t *testing.T) {
		t.Parallel()
		schema := testenv.Name("frozen")
		s := begin(t, newPhoenix(t, testenv.Phoenix(t), schema))
		link := testenv.NewProxy(t, testenv.Phoenix(t))
		first := s.start(s.job("-store", link.URL.JoinPath(schema).String()))
		s.converges("the first copy")
		link.SetDownAt("stale") // Any sooner, and the job might stop at its ledger, before it has read the rows.
		s.exec(stuck)
		first.Logs("cannot write to the store")
		s.signal(first, syscall.SIGSTOP)
		link.SetDown(false)
		takeOver(s, first)
	})
}
