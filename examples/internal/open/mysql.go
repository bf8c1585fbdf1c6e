package open

import (
	"database/sql"

	"github.com/go-sql-driver/mysql"

	"github.com/dimflow/dimflow/examples/internal/cli"
	"github.com/dimflow/dimflow/internal/conn/mysqlurl"
	"github.com/dimflow/dimflow/internal/conn/mysqlurl/sqldriver"
)

// MySQL opens the mysql:// address that the named flag gave, and returns the
// database that it names, if any.
func (o *Opener) MySQL(flag, address string) (db *sql.DB, database string, err error) {
	a, err := mysqlurl.Parse(address)
	if err != nil {
		return nil, "", cli.Usagef("%s: %w", flag, err)
	}
	connector, err := mysql.NewConnector(sqldriver.Config(a))
	if err != nil {
		return nil, "", cli.Usagef("%s: %w", flag, err)
	}
	db = sql.OpenDB(connector)
	o.app.Defer(db.Close)
	return db, a.Database, nil
}

// DatabasePatterns returns the table patterns for the databases that -database
// names, or else for the -source address's, or else for all.
func DatabasePatterns(address string, databases []string) (patterns []string, err error) {
	a, err := mysqlurl.Parse(address)
	switch {
	case err != nil:
		return nil, cli.Usagef("-source: %w", err)
	case len(databases) == 0 && a.Database == "":
		return []string{"*.*"}, nil
	}
	for _, database := range databases {
		patterns = append(patterns, database+".*")
	}
	return patterns, nil
}
