package sqlsink

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

const (
	mysqlKeyBytes   = 3072 // InnoDB's limit, for all of a key's columns
	mysqlKeyColumns = 16
	mysqlNameLength = 64
	mysqlPacketRoom = 16 << 10 // of a packet, for what is not a row's text

	mysqlSilence = "5" // seconds that a client may be silent in a transaction
)

type mysqlDialect struct {
	commonDialect
	*fences
	db     *sql.DB
	server atomic.Pointer[mysqlServer]
}

// mysqlServer is what the store must know of the server.
type mysqlServer struct {
	foldsNames bool // lower_case_table_names
	packet     int  // max_allowed_packet

	restoreTimeouts string // the statement that gives a connection its own timeouts back

	// exact is the collation that compares as bytes. utf8mb4_bin is not one, as
	// it ignores trailing spaces; MySQL before 8.0.17 has none.
	exact string
}

func mysqlStoreName(name string) string { return sqlstore.Quote(name, "`") }

func (d *mysqlDialect) serverFacts(ctx context.Context) (*mysqlServer, error) {
	if server := d.server.Load(); server != nil {
		return server, nil
	}
	rows, err := sqlstore.Texts(ctx, d, `SELECT DATABASE(), @@lower_case_table_names, @@max_allowed_packet,
		(SELECT MIN(COLLATION_NAME) FROM information_schema.COLLATIONS WHERE COLLATION_NAME IN ('utf8mb4_0900_bin', 'utf8mb4_nopad_bin')),
		@@wait_timeout, @@net_read_timeout, @@character_set_client, @@character_set_connection, @@character_set_results`)
	if err != nil {
		return nil, err
	}
	row := rows[0]
	if row[0] == "" {
		return nil, sqlstore.Faultf(sqlstore.Fatal, "no database is selected; name one in the address")
	}
	for _, charset := range row[6:] {
		if charset != "utf8mb4" && charset != "" {
			return nil, sqlstore.Faultf(sqlstore.Fatal, "the connection uses %s, which would change some text; connect with utf8mb4", charset)
		}
	}
	server := &mysqlServer{foldsNames: row[1] != "0", exact: row[3], restoreTimeouts: setTimeouts(row[4], row[5])}
	server.packet, _ = strconv.Atoi(row[2])
	d.server.Store(server)
	return server, nil
}

// reaches reports whether a table can be named in upper case.
func (s *mysqlServer) reaches(table string) bool {
	return s.foldsNames || table == strings.ToUpper(table)
}

func (d *mysqlDialect) Tables(ctx context.Context) ([]string, error) {
	server, err := d.serverFacts(ctx)
	if err != nil {
		return nil, err
	}
	names, err := sqlstore.FirstColumn(ctx, d,
		"SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_TYPE = 'BASE TABLE'")
	return slices.DeleteFunc(names, func(name string) bool { return !server.reaches(name) }), err
}

func (d *mysqlDialect) Describe(ctx context.Context, table string) (*sqlstore.Shape, error) {
	server, err := d.serverFacts(ctx)
	if err != nil || checkMySQLName(table) != nil {
		return nil, err
	}
	rows, err := sqlstore.Texts(ctx, d, `SELECT TABLE_NAME, COLUMN_NAME, DATA_TYPE, COLLATION_NAME, CHARACTER_MAXIMUM_LENGTH, CHARACTER_OCTET_LENGTH, EXTRA
		FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = ? ORDER BY ORDINAL_POSITION`, table)
	// Some versions compare names in the catalog without regard to case.
	rows = slices.DeleteFunc(rows, func(row []string) bool { return !server.reaches(row[0]) })
	if len(rows) == 0 || err != nil {
		return nil, err
	}
	shape := &sqlstore.Shape{Quoted: mysqlStoreName(table), MaxRowBytes: max(server.packet-mysqlPacketRoom, server.packet/2)}
	indexes, err := sqlstore.Texts(ctx, d, "SHOW INDEX FROM "+shape.Quoted+" WHERE Non_unique = 0")
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		shape.Columns = append(shape.Columns, server.column(row[1:], indexes))
	}
	return shape, nil
}

// column reads a line of information_schema.COLUMNS, given those of SHOW INDEX.
func (s *mysqlServer) column(row []string, uniqueIndexes [][]string) sqlstore.Column {
	name, collation, extra := row[0], row[2], row[5]
	c := sqlstore.Column{Name: name, Quoted: mysqlStoreName(name), Type: strings.ToUpper(row[1])}
	c.MaxChars, _ = strconv.Atoi(row[3])
	c.MaxBytes, _ = strconv.Atoi(row[4])
	for _, index := range uniqueIndexes {
		indexName, sequence, column, prefix := index[2], index[3], index[4], index[7]
		if column != name {
			continue
		}
		if indexName == "PRIMARY" {
			c.KeySeq, _ = strconv.Atoi(sequence)
		}
		// An upsert overwrites whichever row it collides with, on any unique index.
		if indexName != "PRIMARY" || prefix != "" {
			c.Unfit = "is in the unique index " + indexName + ", by which one row could overwrite another; drop that index"
		}
	}
	isText := (c.Type == "VARCHAR" || strings.HasSuffix(c.Type, "TEXT")) && strings.HasPrefix(collation, "utf8mb4_")
	switch {
	case strings.Contains(extra, " GENERATED") || strings.Contains(extra, "INVISIBLE"):
		c.Unfit = "is generated or invisible; make it an ordinary column"
	case c.Type == "VARBINARY":
	case c.KeySeq > 0 && (!isText || collation != s.exact):
		c.Unfit = "is in the key but does not compare as bytes; make it " + s.keyType(1)
	case !isText:
		c.Unfit = "is not text in utf8mb4; make it " + s.textType()
	}
	return c
}

// keyType is the type of each column in a key of n.
func (s *mysqlServer) keyType(n int) string {
	if s.exact == "" {
		return fmt.Sprintf("VARBINARY(%d) NOT NULL", mysqlKeyBytes/n)
	}
	return fmt.Sprintf("VARCHAR(%d) COLLATE %s NOT NULL", mysqlKeyBytes/utf8.UTFMax/n, s.exact)
}

func (s *mysqlServer) textType() string { return "LONGTEXT COLLATE " + cmp.Or(s.exact, "utf8mb4_bin") }

func (d *mysqlDialect) Validate(table dim.Table) error {
	if len(table.Key) > mysqlKeyColumns {
		return fmt.Errorf("the key has %d columns, and MySQL allows %d", len(table.Key), mysqlKeyColumns)
	}
	for _, name := range append([]string{table.Name}, table.Columns...) {
		if err := checkMySQLName(name); err != nil {
			return err
		}
	}
	return nil
}

func checkMySQLName(name string) error {
	if utf8.RuneCountInString(name) > mysqlNameLength || strings.HasSuffix(name, " ") ||
		strings.ContainsFunc(name, func(r rune) bool { return r > 0xFFFF }) {
		return fmt.Errorf("MySQL does not allow the name %q: use at most %d characters, no emoji and no space at the end", name, mysqlNameLength)
	}
	return nil
}

func (d *mysqlDialect) Create(ctx context.Context, table dim.Table) ([]string, error) {
	server, err := d.serverFacts(ctx)
	if err != nil {
		return nil, err
	}
	columns := sqlstore.List(table.Columns, func(name string) string {
		if slices.Contains(table.Key, name) {
			return mysqlStoreName(name) + " " + server.keyType(len(table.Key))
		}
		return mysqlStoreName(name) + " " + server.textType()
	})
	return []string{fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s, PRIMARY KEY (%s)) ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4",
		mysqlStoreName(table.Name), columns, sqlstore.List(table.Key, mysqlStoreName))}, nil
}

func (d *mysqlDialect) Alter(ctx context.Context, table *sqlstore.Shape, columns []string) ([]string, error) {
	server, err := d.serverFacts(ctx)
	if err != nil {
		return nil, err
	}
	return []string{"ALTER TABLE " + table.Quoted + " " + sqlstore.List(columns, func(name string) string {
		return "ADD COLUMN " + mysqlStoreName(name) + " " + server.textType()
	})}, nil
}

func (d *mysqlDialect) RunDDL(ctx context.Context, _, statement string) error {
	err := d.onConn(ctx, func(conn *sql.Conn) error {
		_, err := conn.ExecContext(ctx, statement)
		return err
	})
	if err != nil && (d.Classify(err).Class == sqlstore.BadRow || strings.Contains(err.Error(), "Too many columns")) { // as for a row size too large
		return sqlstore.WithRemedy(sqlstore.BadDefinition, d.Classify(err).Err, "keep fewer columns")
	}
	return err
}

func (d *mysqlDialect) send(ctx context.Context, conn *sql.Conn, writes []sqlstore.Write) (int, error) {
	bytes := min(1<<20, d.server.Load().packet/2)
	return multiRow{rows: maxTuples, bytes: bytes, insert: "INSERT", onConflict: mysqlOnConflict}.write(ctx, conn, writes)
}

// lockedFences names the index, as a scan would lock the rows of other shares too.
func (d *mysqlDialect) lockedFences(condition string) string {
	return "FROM " + fenceTable.Name + " FORCE INDEX (PRIMARY) WHERE " + condition + " LOCK IN SHARE MODE"
}

func mysqlOnConflict(op *sqlstore.Op) string {
	// The clause needs a column, so a row of only its key sets that to itself.
	changed := op.Columns[min(op.KeyLen, len(op.Columns)-1):]
	return "ON DUPLICATE KEY UPDATE " + sqlstore.List(changed, func(c sqlstore.Column) string {
		return c.Quoted + " = VALUES(" + c.Quoted + ")"
	})
}

// write has the server end the transaction if this process goes silent in it, as
// its locks would hold up a successor for hours. That needs no privilege.
func (d *mysqlDialect) write(ctx context.Context, _ int, do func(*sql.Conn) error) error {
	server, err := d.serverFacts(ctx)
	if err != nil {
		return err
	}
	return d.onConn(ctx, func(conn *sql.Conn) error {
		_, err := conn.ExecContext(ctx, setTimeouts(mysqlSilence, mysqlSilence))
		if err == nil {
			err = inTransaction(ctx, conn, "BEGIN", func() error { return do(conn) })
		}
		if _, unrestored := conn.ExecContext(ctx, server.restoreTimeouts); unrestored != nil {
			discard(conn)
		}
		return err
	})
}

func setTimeouts(idle, read string) string {
	return "SET SESSION wait_timeout = " + idle + ", net_read_timeout = " + read
}

func (d *mysqlDialect) onConn(ctx context.Context, do func(*sql.Conn) error) error {
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err = do(conn); err != nil && d.Classify(err).Class == sqlstore.Passing {
		discard(conn) // After a switchover, only a new connection reaches the new primary.
	}
	return err
}

// After spells the comparison out, as MySQL scans the index for (A, B) > (?, ?).
func (d *mysqlDialect) After(key []sqlstore.Column, tuple []string) (condition string, args []any, _ error) {
	terms := make([]string, len(key))
	for i, c := range key {
		if terms[i] = c.Quoted + " > ?"; i > 0 {
			terms[i] = sqlstore.Equal(key[:i]) + " AND " + terms[i]
		}
		args = append(args, tupleArgs(tuple[:i+1])...)
	}
	return strings.Join(terms, " OR "), args, nil
}

func (d *mysqlDialect) Query(ctx context.Context, query string, args []any, read func(*sql.Rows) error) error {
	return sqlstore.Query(ctx, d.db, query, args, read)
}

func (d *mysqlDialect) place(ctx context.Context) (place string, err error) {
	err = d.db.QueryRowContext(ctx, "SELECT CONCAT('mysql://', @@hostname, ':', @@port, '/', IFNULL(DATABASE(), ''))").Scan(&place)
	return place, err
}
