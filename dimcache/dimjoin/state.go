package dimjoin

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

const (
	stateVersion = 1

	memoryBytes = 24 << 20 // that the rows in memory may take

	rowsPerInsert = 64
	rowsPerUnload = 4096
)

// The exclusive lock keeps a second process out. A transaction is always open, and ends with a checkpoint.
const openSQL = `
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA cache_size = -8192;
PRAGMA journal_size_limit = 67108864;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS books (id INTEGER PRIMARY KEY, entry BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS dimension_rows (id BLOB PRIMARY KEY, record BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS held_facts (id INTEGER PRIMARY KEY, page BLOB NOT NULL)`

// books is all of the state but the rows and the held facts. Every later release must read it.
type books struct {
	Version    int    `json:"version"`
	Checkpoint []byte `json:"checkpoint"` // the source's

	Started bool `json:"started"` // the first snapshot is complete
	Late    bool `json:"late"`    // the held facts have had to wait for a snapshot

	InTransaction bool   `json:"in_transaction"` // the last row was not its transaction's last
	XID           uint64 `json:"xid"`            // of that transaction

	PagesHeld  int64 `json:"pages_held"`
	PagesTaken int64 `json:"pages_taken"`

	LastID   uint32                   `json:"last_id"`
	Replicas map[string]*replicaEntry `json:"replicas"`
}

// state is an AsOf's database, with the rows in use kept in memory. A row that changes is
// written when memory is full or at a checkpoint, however often it changed meanwhile.
type state struct {
	conn                            *sql.Conn
	read, readOn, remove, insertAll *sql.Stmt

	rows    memory
	changed [][]byte // the keys of the rows that are yet to be written
	limit   int
}

func openState(ctx context.Context, db *sql.DB) (_ *state, _ *books, err error) {
	s := &state{rows: newMemory(), limit: memoryBytes}
	if s.conn, err = db.Conn(ctx); err != nil {
		return nil, nil, err
	}
	b, err := s.open(ctx)
	if err != nil {
		_ = s.close()
		return nil, nil, explain(err)
	}
	return s, b, nil
}

type sqliteError interface {
	error
	Code() int
}

// explain adds the remedy to SQLite's errors.
func explain(err error) error {
	const busy, corrupt, notADatabase = 5, 11, 26
	if coded, ok := errors.AsType[sqliteError](err); ok {
		switch coded.Code() & 0xFF {
		case busy:
			return errors.New("another process is using it: stop that one, or give this one a state of its own")
		case corrupt, notADatabase:
			return fmt.Errorf("it is damaged (%w): restore a copy, or delete it to start anew, without the facts since its last save", err)
		}
	}
	return err
}

func (s *state) open(ctx context.Context) (b *books, err error) {
	if err = s.exec(ctx, openSQL); err != nil {
		return nil, err
	}
	for statement, text := range map[**sql.Stmt]string{
		&s.read:      "SELECT record FROM dimension_rows WHERE id = ?",
		&s.readOn:    "SELECT id, record FROM dimension_rows WHERE id >= ? ORDER BY id LIMIT 256",
		&s.remove:    "DELETE FROM dimension_rows WHERE id = ?",
		&s.insertAll: insertSQL(rowsPerInsert),
	} {
		if *statement, err = s.conn.PrepareContext(ctx, text); err != nil {
			return nil, err
		}
	}
	var entry []byte
	if err = s.conn.QueryRowContext(ctx, "SELECT entry FROM books").Scan(&entry); errors.Is(err, sql.ErrNoRows) {
		return &books{Version: stateVersion}, nil
	} else if err != nil {
		return nil, err
	}
	b = new(books)
	if err = json.Unmarshal(entry, b); b.Version > stateVersion {
		err = fmt.Errorf("it has version %d, and is from a later release: run that one", b.Version)
	}
	return b, err
}

func insertSQL(rows int) string {
	return "INSERT OR REPLACE INTO dimension_rows VALUES (?, ?)" + strings.Repeat(", (?, ?)", rows-1)
}

func (s *state) exec(ctx context.Context, statements string, args ...any) error {
	_, err := s.conn.ExecContext(ctx, statements, args...)
	return err
}

// get returns a key's record, or "" if there is none. It takes the key's hash from s.rows.
func (s *state) get(ctx context.Context, key []byte, hash uint32) (string, error) {
	if r := s.rows.slot(key, hash); r.data != "" {
		return r.data[len(key):], nil
	}
	record, err := s.load(ctx, key)
	if err != nil {
		return "", err
	}
	s.rows.set(key, record, false)
	return string(record), s.trim(ctx)
}

// load reads a row's record. While memory is half empty it keeps the rows
// that follow too, as a query costs as much as several rows.
func (s *state) load(ctx context.Context, wanted []byte) (found []byte, _ error) {
	if s.rows.bytes > s.limit/2 {
		err := s.read.QueryRowContext(ctx, wanted).Scan(&found)
		if errors.Is(err, sql.ErrNoRows) {
			return nil, nil
		}
		return found, err
	}
	rows, err := s.readOn.QueryContext(ctx, wanted)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for key, record := new(sql.RawBytes), new(sql.RawBytes); s.rows.bytes <= s.limit/2 && rows.Next(); {
		if err := rows.Scan(key, record); err != nil {
			return nil, err
		}
		switch {
		case bytes.Equal(*key, wanted):
			found = bytes.Clone(*record)
		case s.rows.slot(*key, s.rows.hash(*key)).data != "": // What is in memory may be newer, and what follows it has been read.
			return found, nil
		default:
			s.rows.set(*key, *record, false)
		}
	}
	return found, rows.Err()
}

// put sets a key's record, or with none deletes it.
func (s *state) put(ctx context.Context, key, record []byte) error {
	if !s.rows.set(key, record, true) {
		s.changed = append(s.changed, bytes.Clone(key))
	}
	return s.trim(ctx)
}

// trim forgets a random quarter of the rows when memory is full.
func (s *state) trim(ctx context.Context) error {
	if s.rows.bytes <= s.limit {
		return nil
	}
	err := s.writeChanged(ctx)
	for err == nil && s.rows.bytes > s.limit/8*7 {
		s.rows.keep(func(row) bool { return rand.IntN(4) > 0 })
	}
	return err
}

// unload writes the changed rows, once there are many, and forgets all. Those of a snapshot
// may never be asked for, and no fact is joined while one is read.
func (s *state) unload(ctx context.Context) error {
	if len(s.changed) < rowsPerUnload {
		return nil
	}
	err := s.writeChanged(ctx)
	if err == nil {
		s.rows.keep(func(row) bool { return false })
	}
	return err
}

func (s *state) writeChanged(ctx context.Context) (err error) {
	// In key order, each page of the database is touched once.
	slices.SortFunc(s.changed, bytes.Compare)
	args := make([]any, 0, 2*rowsPerInsert)
	for _, key := range s.changed {
		r := s.rows.slot(key, s.rows.hash(key))
		if r.changed = false; len(r.data) == len(key) {
			_, err = s.remove.ExecContext(ctx, key)
		} else if args = append(args, key, []byte(r.data[len(key):])); len(args) == cap(args) {
			_, err = s.insertAll.ExecContext(ctx, args...)
			args = args[:0]
		}
		if err != nil {
			return err
		}
	}
	clear(s.changed)
	if s.changed = s.changed[:0]; len(args) == 0 {
		return nil
	}
	return s.exec(ctx, insertSQL(len(args)/2), args...)
}

// clear deletes the rows of one replica.
func (s *state) clear(ctx context.Context, id uint32) error {
	from, to := binary.BigEndian.AppendUint32(nil, id), binary.BigEndian.AppendUint32(nil, id+1)
	s.changed = slices.DeleteFunc(s.changed, func(key []byte) bool { return bytes.HasPrefix(key, from) })
	s.rows.keep(func(r row) bool { return r.data[:len(from)] != string(from) })
	return s.exec(ctx, "DELETE FROM dimension_rows WHERE id >= ? AND id < ?", from, to)
}

func (s *state) putPage(ctx context.Context, number int64, page []byte) error {
	return s.exec(ctx, "INSERT INTO held_facts VALUES (?, ?)", number, page)
}

func (s *state) takePage(ctx context.Context, number int64) (page []byte, err error) {
	err = s.conn.QueryRowContext(ctx, "DELETE FROM held_facts WHERE id = ? RETURNING page", number).Scan(&page)
	return page, err
}

// commit makes the books durable, together with all that has changed.
func (s *state) commit(ctx context.Context, b *books) error {
	entry, err := json.Marshal(b)
	if err == nil {
		err = s.writeChanged(ctx)
	}
	if err == nil {
		err = s.exec(ctx, "INSERT OR REPLACE INTO books VALUES (1, ?)", entry)
	}
	if err == nil {
		err = s.exec(ctx, "COMMIT; BEGIN IMMEDIATE")
	}
	return err
}

func (s *state) close() error {
	for _, statement := range []*sql.Stmt{s.read, s.readOn, s.remove, s.insertAll} {
		if statement != nil {
			_ = statement.Close()
		}
	}
	_ = s.exec(context.Background(), "ROLLBACK") // It fails if SQLite has rolled back by itself.
	return s.conn.Close()
}
