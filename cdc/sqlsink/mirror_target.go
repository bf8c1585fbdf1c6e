package sqlsink

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

// mirrorSession is not strict, so that it takes whatever the source holds, such
// as zero dates. Nothing is cut, as each column is first made wide enough.
const mirrorSession = "SET NAMES utf8mb4, time_zone = '+00:00', foreign_key_checks = 0, autocommit = 1, " +
	"sql_mode = 'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION', sql_safe_updates = 0"

// The server ends a connection that is silent for mirrorIdleLimit, so that a frozen
// mirror holds its locks no longer. One that is merely idle pings well before that.
const (
	mirrorIdleLimit = 30 * time.Second
	pingTimeout     = 5 * time.Second
)

// mirrorTarget is the connection to the copies, and what their server can do.
type mirrorTarget struct {
	db       *sql.DB
	conn     *sql.Conn
	pingedAt time.Time

	database   string
	isSource   bool // the source's server, as far as we can tell
	foldsNames bool
	mariaDB    bool
	hasVectors bool
	packet     int
	collations map[string]int // the most bytes in a character of each
}

func (t *mirrorTarget) connect(ctx context.Context) (isNew bool, err error) {
	if t.keepAlive(ctx); t.conn != nil {
		return false, nil
	}
	if t.conn, err = t.db.Conn(ctx); err != nil {
		return true, err
	}
	t.pingedAt = time.Now()
	// Older servers refuse these. Left as they are, they would add to our definitions.
	_ = t.exec(ctx, "SET explicit_defaults_for_timestamp = ON")
	_ = t.exec(ctx, "SET sql_generate_invisible_primary_key = OFF")
	return true, t.exec(ctx, fmt.Sprintf("%s, wait_timeout = %d", mirrorSession, mirrorIdleLimit/time.Second))
}

// keepAlive pings now and then, and drops a connection that is gone.
func (t *mirrorTarget) keepAlive(ctx context.Context) {
	if t.conn == nil || time.Since(t.pingedAt) < mirrorIdleLimit/3 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if t.pingedAt = time.Now(); t.conn.PingContext(ctx) != nil {
		t.disconnect()
	}
}

// disconnect keeps the connection, with our settings, from going back to the pool.
func (t *mirrorTarget) disconnect() {
	if t.conn != nil {
		discard(t.conn)
		t.conn = nil
	}
}

// exec runs statements in turn, up to the first that fails.
func (t *mirrorTarget) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := t.conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// number runs a query for one value. NULL is 0.
func (t *mirrorTarget) number(ctx context.Context, query string) (uint64, error) {
	var n sql.Null[uint64]
	err := t.conn.QueryRowContext(ctx, query).Scan(&n)
	return n.V, err
}

// texts runs a small query. NULL is empty text.
func (t *mirrorTarget) texts(ctx context.Context, query string) (texts [][]string, err error) {
	err = sqlstore.Query(ctx, t.conn, query, nil, func(rows *sql.Rows) error {
		return sqlstore.ReadRows(rows, nil, func(row cdc.Row) error {
			line := make([]string, row.Len())
			for i := range line {
				line[i] = strings.Clone(row.Value(i).String())
			}
			texts = append(texts, line)
			return nil
		})
	})
	return texts, err
}

func (t *mirrorTarget) learn(ctx context.Context, source *sql.DB) error {
	// A lock is seen only on the server that holds it, whatever the two addresses are.
	lock := "'dimflow_" + rand.Text() + "'"
	rows, err := t.texts(ctx, "SELECT DATABASE(), @@lower_case_table_names, @@max_allowed_packet, VERSION(), GET_LOCK("+lock+", 0)")
	if err != nil {
		return err
	}
	row := rows[0]
	if t.database, t.foldsNames, t.mariaDB = row[0], row[1] != "0", strings.Contains(row[3], "MariaDB"); t.database == "" {
		return refusef("no database is selected; name one in the address")
	}
	t.packet, _ = strconv.Atoi(row[2])
	major, _ := strconv.Atoi(strings.Split(row[3], ".")[0])
	t.hasVectors = major >= 9 && !t.mariaDB
	if t.isSource = true; source != nil {
		if err := source.QueryRowContext(ctx, "SELECT IS_USED_LOCK("+lock+") IS NOT NULL").Scan(&t.isSource); err != nil {
			return err
		}
	}
	rows, err = t.texts(ctx, "SELECT COLLATION_NAME, MAXLEN FROM information_schema.COLLATIONS JOIN information_schema.CHARACTER_SETS USING (CHARACTER_SET_NAME)")
	t.collations = map[string]int{}
	for _, row := range rows {
		t.collations[canonicalCollation(row[0])], _ = strconv.Atoi(row[1])
	}
	return err
}

func (t *mirrorTarget) fold(name string) string {
	if t.foldsNames {
		return strings.ToLower(name)
	}
	return name
}

func (t *mirrorTarget) isEmpty(ctx context.Context, table string) (bool, error) {
	rows, err := t.texts(ctx, "SELECT 1 FROM "+mysqlStoreName(table)+" LIMIT 1")
	return len(rows) == 0, err
}

// refusef returns an error that needs no explaining, and that no retry helps.
func refusef(format string, args ...any) error {
	return sqlstore.Faultf(sqlstore.Fatal, format, args...)
}

func classifyMirror(err error) *sqlstore.Fault {
	if fault, ok := errors.AsType[*sqlstore.Fault](err); ok {
		return fault
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return sqlstore.Faultf(sqlstore.Passing, "the server did not answer in time")
	}
	fault := new(mysqlDialect).Classify(err)
	if fault.Class == sqlstore.NoTable || fault.Class == sqlstore.NoColumn {
		return sqlstore.WithRemedy(sqlstore.Fatal, fault.Err, "something else changed the copy; take a new snapshot")
	}
	return fault
}
