package binlog

import (
	"slices"
	"strings"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/wire"
)

// Filter is a server's binlog-do-db and binlog-ignore-db. It judges rows by their
// table's database, but DDL by the session's default one. So under any filter,
// DDL on a table whose rows are logged may be left out.
type Filter struct{ only, ignored string }

// ReadFilter returns a server's filter, which lasts until it restarts.
func ReadFilter(c *wire.Conn) (Filter, error) {
	status, err := Status(c)
	if err != nil {
		return Filter{}, err
	}
	return Filter{only: status[2], ignored: status[3]}, nil
}

// InForce reports whether anything is left out.
func (f Filter) InForce() bool { return f != Filter{} }

// LeftOutBy returns the option that leaves a database's rows out, or "".
func (f Filter) LeftOutBy(database string, ignoreCase bool) string {
	listed := func(list string) bool {
		return slices.ContainsFunc(strings.Split(list, ","), func(entry string) bool {
			return entry == database || ignoreCase && strings.EqualFold(entry, database)
		})
	}
	switch {
	case f.only != "" && !listed(f.only):
		return "binlog-do-db"
	case f.only == "" && listed(f.ignored):
		return "binlog-ignore-db"
	default:
		return ""
	}
}
