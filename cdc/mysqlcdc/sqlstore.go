package mysqlcdc

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/internal/conn/mysqlerr"
	"github.com/dimflow/dimflow/internal/util/pause"
)

// SQLStoreConfig describes an [SQLStore].
type SQLStoreConfig struct {
	_ [0]func() // Not comparable, so that a field of any type can be added.

	// DB is a MySQL or MariaDB database. The store holds one of its connections.
	DB *sql.DB

	// Table is made if it is missing. The default is dimflow_checkpoints. A
	// source never captures its own store's table.
	Table string

	// Name tells this checkpoint from others in the table. The default is "default".
	Name string
}

const (
	// leaseTime is how long a lease outlasts the last renewal, and a lock the last sign of life.
	leaseTime     = 5 * time.Second
	renewInterval = leaseTime / 10

	// lockWait is long enough for the server to see that a holder has gone, and for a live one to renew.
	lockWait = 2 * time.Second
)

var errTakenOver = fmt.Errorf("%w: it took over while this one was frozen or cut off", ErrLocked)

// SQLStore is a [CheckpointStore] in a row of an SQL table, so that it outlives
// the host. A source's batches then carry a [cdc.Batch.Lease], which ends once
// the store has not been reached for 5 s. The source goes back to its last commit,
// and reads on when the store answers, or ends with [ErrLocked] if another process
// has taken over. That one's source delivers nothing until the lease has ended.
type SQLStore struct {
	db        *sql.DB
	table     name
	row       string
	owner     string // in the row, so that a store that lost its lock cannot write
	ownership ownership
	stop      context.CancelFunc
	keepDone  sync.WaitGroup

	mu   sync.Mutex
	conn *sql.Conn // holds the lock; nil once that is lost
}

// OpenSQLStore locks the checkpoint until Close, the end of the process, or 5 s
// after that falls silent. If another has the lock, it returns [ErrLocked]; if that
// one has fallen silent, it waits and takes over.
func OpenSQLStore(ctx context.Context, config SQLStoreConfig) (*SQLStore, error) {
	if config.DB == nil {
		return nil, errors.New("mysqlcdc: SQLStoreConfig.DB is nil")
	}
	if len(config.Name) > 255 {
		return nil, errors.New("mysqlcdc: SQLStoreConfig.Name is longer than 255 bytes")
	}
	s := &SQLStore{db: config.DB, row: cmp.Or(config.Name, "default"), owner: rand.Text()}
	s.table.table = cmp.Or(config.Table, "dimflow_checkpoints")
	if err := s.claim(ctx); err != nil {
		s.unlock()
		return nil, fmt.Errorf("mysqlcdc: open the checkpoint %q in %s: %w", s.row, s.table.table, err)
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.keepDone.Go(func() { s.keepLock(ctx) })
	return s, nil
}

func (s *SQLStore) claim(ctx context.Context) error {
	table := mysqlrows.QuoteName(s.table.table)
	if _, err := s.db.ExecContext(ctx, "DO (SELECT 1 FROM "+table+" LIMIT 1)"); err != nil { // Only then is CREATE needed.
		_, err = s.db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+table+" (name VARBINARY(255) NOT NULL PRIMARY KEY, "+
			"owner VARBINARY(32) NOT NULL, saves BIGINT NOT NULL DEFAULT 0, checkpoint_gzip LONGBLOB) ENGINE=InnoDB")
		if err != nil {
			return err
		}
	}
	if err := s.db.QueryRowContext(ctx, "SELECT DATABASE()").Scan(&s.table.database); err != nil {
		return err
	}
	err := s.lock(ctx)
	if errors.Is(err, ErrLocked) && s.isHolderSilent(ctx) {
		err = s.getLock(ctx, leaseTime)
	}
	if err != nil {
		return err
	}
	previous, err := s.readOwner(ctx)
	if err != nil {
		return err
	}
	sent := time.Now()
	_, err = s.conn.ExecContext(ctx, "INSERT INTO "+table+" (name, owner) VALUES (?, ?) ON DUPLICATE KEY UPDATE owner = ?", s.row, s.owner, s.owner)
	if previous != "" {
		// A cut connection frees the lock at once, and its holder may not know. The margin is for clocks' rates.
		s.ownership.from = time.Now().Add(leaseTime + leaseTime/50)
	}
	s.ownership.renew(sent.Add(leaseTime), err)
	return err
}

func (s *SQLStore) lock(ctx context.Context) (err error) {
	if s.conn != nil {
		return nil
	}
	if s.conn, err = s.db.Conn(ctx); err != nil {
		return err
	}
	// Wherever this process freezes, the server ends the connection, and so the lock.
	_, err = s.conn.ExecContext(ctx, fmt.Sprintf("SET SESSION wait_timeout = %d, net_read_timeout = %[1]d, net_write_timeout = %[1]d, "+
		"autocommit = 1, sql_big_selects = 1", leaseTime/time.Second))
	if err != nil {
		return err
	}
	return s.getLock(ctx, lockWait)
}

func (s *SQLStore) lockName() string {
	return fmt.Sprintf("dimflow %.20x", sha256.Sum256([]byte(s.table.quoted()+s.row)))
}

func (s *SQLStore) getLock(ctx context.Context, wait time.Duration) error {
	var locked sql.NullBool
	err := s.conn.QueryRowContext(ctx, "SELECT GET_LOCK(?, ?)", s.lockName(), int(wait.Seconds())).Scan(&locked)
	if err == nil && !locked.Bool {
		err = fmt.Errorf("%w: stop it, or give this one a name of its own", ErrLocked)
	}
	return err
}

// isHolderSilent reports false only if the server shows that the lock's holder is renewing its lease.
func (s *SQLStore) isHolderSilent(ctx context.Context) bool {
	var idle float64
	err := s.conn.QueryRowContext(ctx, "SELECT TIME FROM information_schema.PROCESSLIST WHERE ID = IS_USED_LOCK(?)", s.lockName()).Scan(&idle)
	return err != nil || idle >= lockWait.Seconds()
}

// unlock ends the connection, which must not go back to the pool with its lock.
func (s *SQLStore) unlock() {
	if s.conn != nil {
		_ = s.conn.Raw(func(any) error { return driver.ErrBadConn })
		_ = s.conn.Close()
		s.conn = nil
	}
}

// locked runs f under the lock, which it takes again if the connection was lost.
func (s *SQLStore) locked(ctx context.Context, f func() error) error {
	if listen, ok := ctx.Value(storeListenerKey{}).(func(*SQLStore)); ok {
		listen(s)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owner == "" {
		return sql.ErrConnDone
	}
	err := s.lock(ctx)
	if err == nil {
		err = f()
	}
	if err == nil {
		return nil
	}
	// Most errors on a connection that still answers are no outage.
	number, _ := mysqlerr.Parse(err)
	outage := s.conn == nil || mysqlerr.Passing(number) || mysqlerr.ReadOnly(number) || s.conn.PingContext(ctx) != nil
	if errors.Is(err, ErrLocked) {
		// The holder may be our own broken connection.
		if outage = !errors.Is(s.checkOwner(ctx), errTakenOver); !outage {
			err = errTakenOver
		}
	}
	s.unlock()
	if outage {
		return cdc.Retryable(err)
	}
	return err
}

// readOwner returns "" if there is none: the last one has closed its store.
func (s *SQLStore) readOwner(ctx context.Context) (owner string, err error) {
	err = s.conn.QueryRowContext(ctx, "SELECT owner FROM "+s.table.quoted()+" WHERE name = ?", s.row).Scan(&owner)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return owner, err
}

func (s *SQLStore) checkOwner(ctx context.Context) error {
	owner, err := s.readOwner(ctx)
	if err == nil && owner != s.owner {
		err = errTakenOver
	}
	return err
}

// keepLock renews the ownership from the time that it asked. A successor
// changes the owner later than that, and then waits for as long.
func (s *SQLStore) keepLock(ctx context.Context) {
	for err := error(nil); (err == nil || cdc.IsRetryable(err)) && pause.For(ctx, renewInterval) == nil; {
		sent := time.Now()
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseTime) // Close needs the connection.
		err = s.locked(attempt, func() error { return s.checkOwner(attempt) })
		cancel()
		s.ownership.renew(sent.Add(leaseTime), err)
	}
}

type storeListenerKey struct{}

// withStoreListener returns a context with which an SQLStore's Load and Save make
// the store known. A type assertion would miss one that a user has wrapped.
func withStoreListener(ctx context.Context, listen func(*SQLStore)) context.Context {
	return context.WithValue(ctx, storeListenerKey{}, listen)
}

// Load implements [CheckpointStore].
func (s *SQLStore) Load(ctx context.Context) ([]byte, error) {
	var packed []byte
	err := s.locked(ctx, func() error {
		return s.conn.QueryRowContext(ctx, "SELECT checkpoint_gzip FROM "+s.table.quoted()+" WHERE name = ?", s.row).Scan(&packed)
	})
	if err != nil || packed == nil {
		return nil, err
	}
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, fmt.Errorf("the checkpoint %q in %s is damaged: %w", s.row, s.table, err)
	}
	return io.ReadAll(unpacker)
}

// Save implements [CheckpointStore].
func (s *SQLStore) Save(ctx context.Context, checkpoint []byte) error {
	var packed bytes.Buffer // Each save goes through a binlog, so it pays to be small.
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = packer.Write(checkpoint)
	_ = packer.Close()
	return s.locked(ctx, func() error {
		result, err := s.conn.ExecContext(ctx, "UPDATE "+s.table.quoted()+" SET checkpoint_gzip = ?, saves = saves + 1 WHERE name = ? AND owner = ?",
			packed.Bytes(), s.row, s.owner)
		if err != nil {
			return err
		}
		if changed, err := result.RowsAffected(); err != nil || changed > 0 {
			return err
		}
		return errTakenOver
	})
}

// Close gives up the lock. Close the source first. It leaves the DB open.
func (s *SQLStore) Close() error {
	s.stop()
	s.keepDone.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ownership.renew(time.Time{}, errors.New("the checkpoint store is closed"))
	if s.conn != nil && time.Now().After(s.ownership.from) { // No lease is left, so the next owner need not wait.
		ctx, cancel := context.WithTimeout(context.Background(), lockWait)
		defer cancel()
		_, _ = s.conn.ExecContext(ctx, "UPDATE "+s.table.quoted()+" SET owner = '' WHERE name = ? AND owner = ?", s.row, s.owner)
	}
	s.unlock()
	s.owner = ""
	return nil
}
