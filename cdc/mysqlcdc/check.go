package mysqlcdc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/binlog"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlrows"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlschema"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

// inspection gathers all that is wrong with a server, so that one run names it all.
type inspection struct {
	*settings
	conn     *wire.Conn
	catalog  *mysqlschema.Catalog
	user     string // as GRANT takes it
	problems []string
}

// check returns an error that names each wrong setting and missing grant, with its fix.
func (s *settings) check(ctx context.Context, c *wire.Conn, today *mysqlschema.Catalog) error {
	account, err := c.Value("SELECT CURRENT_USER()")
	if err != nil {
		return err
	}
	at := max(0, strings.LastIndex(account, "@"))
	in := inspection{settings: s, conn: c, catalog: today}
	in.user = mysqlrows.QuoteName(account[:at]) + "@" + mysqlrows.QuoteName(strings.TrimPrefix(account[at:], "@"))
	parts := []func() error{in.variables, func() error { return in.binlog(ctx) }}
	if !s.watching { // A watcher reads no table, and its patterns may be wider than what is wanted.
		parts = append(parts, in.tables, in.patterns)
	}
	for _, part := range parts {
		if err := part(); err != nil {
			return err
		}
	}
	if len(in.problems) > 0 {
		return fmt.Errorf("%s cannot be read as it is:\n  - %s", s.dialer.Address, strings.Join(in.problems, "\n  - "))
	}
	return nil
}

func (in *inspection) report(format string, args ...any) {
	if problem := fmt.Sprintf(format, args...); !slices.Contains(in.problems, problem) {
		in.problems = append(in.problems, problem)
	}
}

func (in *inspection) reportGrant(privilege, on string) {
	in.report("the user lacks %s: GRANT %[1]s ON %s TO %s;", privilege, on, in.user)
}

func isDenied(err error) bool {
	switch wire.Code(err) {
	case mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, mysql.ER_ACCESS_DENIED_ERROR, mysql.ER_DBACCESS_DENIED_ERROR,
		mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR:
		return true
	default:
		return false
	}
}

func (in *inspection) variables() error {
	rows, err := in.conn.Strings("SHOW GLOBAL VARIABLES WHERE Variable_name IN " +
		"('log_bin', 'binlog_format', 'server_id', 'log_slave_updates', 'log_replica_updates', 'binlog_row_image', 'binlog_row_value_options')")
	values := map[string]string{}
	for _, row := range rows {
		values[row[0]] = row[1]
	}
	if err != nil {
		return err
	}
	if values["log_bin"] != "ON" {
		in.report("%v", binlog.ErrOff)
	}
	if format := values["binlog_format"]; format != "ROW" && !in.watching {
		in.report("binlog_format is %s: SET GLOBAL binlog_format = 'ROW'; put it in the option file too, and have the writers reconnect", format)
	}
	if values["server_id"] == fmt.Sprint(in.ServerID) {
		in.report("the server id %d is the server's own: choose another, or none", in.ServerID)
	}
	if values["binlog_row_value_options"] != "" && values["binlog_row_image"] != "FULL" {
		in.Logger.Warn("a partial JSON update will stop the stream, as binlog_row_image leaves out the document that it changes",
			"fix", "SET GLOBAL binlog_row_value_options = ''")
	}
	if (values["log_slave_updates"] == "OFF" || values["log_replica_updates"] == "OFF") && in.isReplica() {
		in.report("the server is a replica that does not log what it applies: put log_slave_updates=ON in its option file, and restart it")
	}
	return nil
}

// isReplica asks in several ways, as each server knows only some, and may refuse others.
func (in *inspection) isReplica() bool {
	for _, query := range []string{
		"SHOW REPLICA STATUS", "SHOW SLAVE STATUS", "SHOW ALL SLAVES STATUS",
		// MariaDB refuses those without SLAVE MONITOR. This needs no grant, and counts named connections too.
		"SHOW GLOBAL STATUS WHERE Variable_name = 'Slaves_running' AND Value > 0",
	} {
		if rows, _ := in.conn.Strings(query); len(rows) > 0 {
			return true
		}
	}
	return false
}

func (in *inspection) binlog(ctx context.Context) error {
	filter, err := binlog.ReadFilter(in.conn)
	switch {
	case isDenied(err):
		in.reportGrant("REPLICATION CLIENT", "*.*")
	case err == nil && !in.watching:
		in.loggedDatabases(filter)
	case err != nil && !errors.Is(err, binlog.ErrOff):
		return err
	}
	oldest := binlog.Cursor{Position: binlog.Position{Server: in.conn.Server, Offset: binlog.FirstOffset}}
	err = binlog.Scan(ctx, in.dialer, oldest, binlog.Options{}, func(*binlog.Transaction) bool { return false })
	if isDenied(err) {
		in.reportGrant("REPLICATION SLAVE", "*.*")
	} else if len(in.problems) == 0 {
		return err
	}
	return nil
}

func (in *inspection) loggedDatabases(filter binlog.Filter) {
	var databases []string
	for _, t := range in.catalog.Tables() {
		if in.filter.captures(t.Database, t.Name) {
			databases = append(databases, t.Database)
		}
	}
	for _, pattern := range in.filter.include {
		if !strings.Contains(pattern.database, "*") {
			databases = append(databases, pattern.database)
		}
	}
	for _, database := range slices.Compact(databases) {
		switch filter.LeftOutBy(database, in.filter.ignoreCase) {
		case "binlog-do-db":
			in.report("binlog-do-db leaves %s out of the binlog: add binlog-do-db=%[1]s to the server's option file, and restart it", database)
		case "binlog-ignore-db":
			in.report("binlog-ignore-db leaves %s out of the binlog: take it out of the server's option file, and restart it", database)
		}
	}
}

func (in *inspection) tables() error {
	for _, t := range in.catalog.Tables() {
		if !in.filter.captures(t.Database, t.Name) {
			continue
		}

		if err := in.trySelect(nameOf(t.Table)); isDenied(err) {
			in.reportGrant("SELECT", mysqlrows.QuoteName(t.Database)+".*")
		} else if err != nil && wire.Code(err) == 0 {
			return err
		}
	}
	return nil
}

// patterns tells a pattern that matches nothing yet from one whose tables are hidden from the user.
func (in *inspection) patterns() error {
	tables := in.catalog.Tables()
	for _, pattern := range in.filter.include {
		if slices.ContainsFunc(tables, func(t *mysqlschema.Table) bool { return in.filter.matches(pattern, nameOf(t.Table)) }) {
			continue
		}
		var err error
		if !strings.Contains(pattern.String(), "*") {
			err = in.trySelect(pattern)
		} else if !strings.Contains(pattern.database, "*") {
			_, err = in.conn.Strings("SHOW TABLES FROM " + mysqlrows.QuoteName(pattern.database))
		}
		switch {
		case isDenied(err):
			in.reportGrant("SELECT", mysqlrows.QuoteName(pattern.database)+".*")
		case err != nil && wire.Code(err) == 0:
			return err
		case wire.Code(err) == mysql.ER_BAD_DB_ERROR && pattern.database == in.dialer.Address.Database && in.Startup.takesSnapshot():
			in.report("there is no database %s: check the address", pattern.database)
		default:
			in.Logger.Warn("no table matches yet", "pattern", pattern.String())
		}
	}
	return nil
}

func (in *inspection) trySelect(table name) error {
	_, err := in.conn.Strings("SELECT * FROM " + table.quoted() + " LIMIT 0")
	return err
}
