package mysqlcdc

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"golang.org/x/time/rate"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
	"github.com/dimflow/dimflow/internal/conn/mysqlurl"
)

// Config describes a [Source] or a [Reader]. Only Address must be set.
type Config struct {
	// Address is mysql://user:password@host:3306/database. It takes the
	// parameters tls (true, false, skip-verify or preferred; the default is
	// false), tls-ca, tls-cert, tls-key and tls-server-name.
	Address string

	// Tables are the tables to capture, as database.table, with * for any run
	// of characters. A name with no dot is in the address's database. The
	// default is all of that database. A * matches no system database.
	Tables []string

	// Exclude leaves out tables that Tables matches, in the same form.
	Exclude []string

	// Startup says where to begin if there is no checkpoint. The default is a
	// snapshot, and then the binlog.
	Startup Startup

	// Once ends the stream with io.EOF after the snapshots, and the binlog's
	// end at that time.
	Once bool

	// Checkpoints keeps the position between runs. Nil keeps none.
	Checkpoints CheckpointStore

	// CheckpointInterval is the least time between two saves, and so about
	// what a crash replays. The default is 1 s.
	CheckpointInterval time.Duration

	// ServerID must differ from that of the server and of its other readers.
	// The default is a random one above a billion.
	ServerID uint32

	// SnapshotWorkers is how many connections read snapshots. The default is 2.
	SnapshotWorkers int

	// ChunkRows is the most rows that one query of a snapshot reads. Wide rows
	// make for fewer. The default is 8192.
	ChunkRows int

	// SnapshotRate is the most rows that snapshots read in a second. Zero means no limit.
	SnapshotRate int

	// Timeout is how long the server may be silent before a connection counts
	// as broken; a query for rows has ten times as long. The default is 30 s.
	Timeout time.Duration

	// TempDir holds transactions above 1 MiB until their commit has been read.
	// The default is os.TempDir().
	TempDir string

	// Retry says how to ride out an outage, once NewSource has returned.
	Retry cdc.RetryPolicy

	// Logger is told of snapshots, reconnects and risks. Nil is silent.
	Logger *slog.Logger
}

// settings is a Config that is checked and complete.
type settings struct {
	Config
	dialer  *wire.Dialer
	filter  filter
	limiter *rate.Limiter

	// watching says that the source serves Reader.Watch: it delivers only OpUnlogged.
	watching bool
}

func newSettings(c Config) (*settings, error) {
	address, err := mysqlurl.Parse(c.Address)
	if err != nil {
		return nil, fmt.Errorf("Config.Address: %w", err)
	}
	for field, value := range map[string]int64{
		"CheckpointInterval": int64(c.CheckpointInterval), "Timeout": int64(c.Timeout),
		"SnapshotWorkers": int64(c.SnapshotWorkers), "ChunkRows": int64(c.ChunkRows), "SnapshotRate": int64(c.SnapshotRate),
	} {
		if value < 0 {
			return nil, fmt.Errorf("%s must not be negative", "Config."+field)
		}
	}
	c.CheckpointInterval = cmp.Or(c.CheckpointInterval, time.Second)
	c.ServerID = cmp.Or(c.ServerID, randomServerID())
	c.SnapshotWorkers = cmp.Or(c.SnapshotWorkers, 2)
	c.ChunkRows = cmp.Or(c.ChunkRows, 8192)
	c.Timeout = cmp.Or(c.Timeout, 30*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))

	s := &settings{Config: c, limiter: rate.NewLimiter(rate.Inf, c.ChunkRows)}
	if c.SnapshotRate > 0 {
		s.ChunkRows = min(c.ChunkRows, max(1, c.SnapshotRate/10))
		s.limiter = rate.NewLimiter(rate.Limit(c.SnapshotRate), s.ChunkRows)
	}
	s.dialer = &wire.Dialer{Address: address, Timeout: c.Timeout, Session: []string{
		mysqlrows.SessionSQL,
		"SET SESSION lock_wait_timeout=10, sql_big_selects=1, sql_select_limit=18446744073709551615",
		"SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
	}}
	s.filter, err = newFilter(c.Tables, c.Exclude, address.Database)
	return s, err
}

func randomServerID() uint32 { return 1<<30 + rand.Uint32N(1<<30) }

// streams reports whether the binlog is read at all.
func (s *settings) streams() bool { return s.Startup.mode != startSnapshot }

// withConn runs f on a connection of its own, and rides out outages.
func (s *settings) withConn(ctx context.Context, what string, f func(*wire.Conn) error) error {
	pool := wire.NewPool(s.dialer, 1)
	defer pool.Close()
	return s.Retry.Do(ctx, s.Logger, what, func() error { return pool.Do(ctx, f) })
}

// wrap puts the package's name on an error that leaves it.
func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("mysqlcdc: %w", err)
}
