package dimjoin

import (
	"context"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	stateVersion = 1

	// The rows in memory may take so many bytes, each with its overhead.
	memoryBytes = 24 << 20
	rowOverhead = 100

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

	rows    map[string]*row
	changed []*row
	bytes   int
	limit   int
}

// row has an empty record if the dimension has no such row.
type row struct {
	key, record string
	changed     bool
}

func openState(ctx context.Context, db *sql.DB) (_ *state, _ *books, err error) {
	s := &state{rows: map[string]*row{}, limit: memoryBytes}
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

// get returns a key's record, or "" if there is none.
func (s *state) get(ctx context.Context, key []byte) (string, error) {
	if r := s.rows[string(key)]; r != nil {
		return r.record, nil
	}
	r := &row{key: string(key)}
	if err := s.load(ctx, r); err != nil {
		return "", err
	}
	s.keep(r)
	return r.record, s.trim(ctx)
}

// load reads a row's record. While memory is half empty it keeps the rows
// that follow too, as a query costs as much as several rows.
func (s *state) load(ctx context.Context, wanted *row) error {
	if s.bytes > s.limit/2 {
		err := s.read.QueryRowContext(ctx, []byte(wanted.key)).Scan(&wanted.record)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		return err
	}
	rows, err := s.readOn.QueryContext(ctx, []byte(wanted.key))
	if err != nil {
		return err
	}
	defer rows.Close()
	for s.bytes <= s.limit/2 && rows.Next() {
		r := new(row)
		if err := rows.Scan(&r.key, &r.record); err != nil {
			return err
		}
		switch {
		case r.key == wanted.key:
			wanted.record = r.record
		case s.rows[r.key] != nil: // What is in memory may be newer, and what follows it has been read.
			return nil
		default:
			s.keep(r)
		}
	}
	return rows.Err()
}

// put sets a key's record, or with none deletes it.
func (s *state) put(ctx context.Context, key, record []byte) error {
	r := s.rows[string(key)]
	if r == nil {
		r = &row{key: string(key)}
		s.keep(r)
	}
	if r.record, s.bytes = string(record), s.bytes+len(record)-len(r.record); !r.changed {
		r.changed, s.changed = true, append(s.changed, r)
	}
	return s.trim(ctx)
}

func (s *state) keep(r *row) {
	s.rows[r.key], s.bytes = r, s.bytes+len(r.key)+len(r.record)+rowOverhead
}

func (s *state) forget(r *row) {
	s.bytes -= len(r.key) + len(r.record) + rowOverhead
	delete(s.rows, r.key)
}

// trim forgets a random quarter of the rows when memory is full.
func (s *state) trim(ctx context.Context) error {
	if s.bytes <= s.limit {
		return nil
	}
	err := s.writeChanged(ctx)
	for _, r := range s.rows {
		if s.forget(r); s.bytes <= s.limit/4*3 {
			break
		}
	}
	return err
}

// unload writes the changed rows, once there are many, and forgets them. Those of a snapshot may never be asked for.
func (s *state) unload(ctx context.Context) error {
	if len(s.changed) < rowsPerUnload {
		return nil
	}
	for _, r := range s.changed {
		s.forget(r)
	}
	return s.writeChanged(ctx)
}

func (s *state) writeChanged(ctx context.Context) (err error) {
	// In key order, each page of the database is touched once.
	slices.SortFunc(s.changed, func(a, b *row) int { return strings.Compare(a.key, b.key) })
	args := make([]any, 0, 2*rowsPerInsert)
	for _, r := range s.changed {
		if r.changed = false; r.record == "" {
			_, err = s.remove.ExecContext(ctx, []byte(r.key))
		} else if args = append(args, []byte(r.key), []byte(r.record)); len(args) == cap(args) {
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
	isOwn := func(r *row) bool { return r.key[:len(from)] == string(from) }
	s.changed = slices.DeleteFunc(s.changed, isOwn)
	for _, r := range s.rows {
		if isOwn(r) {
			s.forget(r)
		}
	}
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
