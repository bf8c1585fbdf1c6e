package open

import (
	"context"
	"database/sql"
	"io"
	"net/url"
	"strings"

	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/conn/mysqlurl"
	"github.com/dimflow/dimflow/internal/conn/mysqlurl/sqldriver"
)

// DB opens a mysql:// address, and returns the database that it names, if any.
func (o *Opener) DB(address string) (db *sql.DB, database string, err error) {
	return o.db("database", address)
}

func (o *Opener) db(setting, address string) (*sql.DB, string, error) {
	a, err := mysqlurl.Parse(address)
	if err != nil {
		return nil, "", invalid(setting, ": %w", err)
	}
	connector, err := sqldriver.Connector(a)
	if err != nil {
		return nil, "", invalid(setting, ": %w", err)
	}
	db, err := own(o, sql.OpenDB(connector), nil)
	return db, a.Database, err
}

// MySQLSource follows a mysql:// address, from where State or else Startup
// says. Any tables take the place of those in o.MySQL.
func (o *Opener) MySQLSource(ctx context.Context, address string, tables ...string) (*mysqlcdc.Source, error) {
	config, err := o.mysqlConfig(address, tables)
	if err != nil {
		return nil, err
	}
	if o.State != "" {
		if config.Checkpoints, err = o.checkpoints(ctx); err != nil {
			return nil, failed("state", err)
		}
	}
	return connect(ctx, o, mysqlcdc.NewSource, config)
}

func (o *Opener) mysqlConfig(address string, tables []string) (mysqlcdc.Config, error) {
	config := o.MySQL
	if _, err := mysqlurl.Parse(address); err != nil {
		return config, invalid("source", ": %w", err)
	}
	if err := config.Startup.UnmarshalText([]byte(o.Startup)); err != nil {
		return config, invalid("startup", ": %w", err)
	}
	if len(tables) > 0 {
		config.Tables = tables
	}
	config.Address, config.Once, config.Retry, config.Logger = address, o.Once, o.Retry, o.Logger
	return config, nil
}

func (o *Opener) checkpoints(ctx context.Context) (mysqlcdc.CheckpointStore, error) {
	if Scheme(o.State) != "mysql" {
		if err := stateForms.check(o.State); err != nil {
			return nil, err
		}
		store, err := mysqlcdc.OpenFileStore(o.State)
		return own(o, store, err)
	}
	address, name, err := cutParameter("state", o.State, "name")
	if err != nil {
		return nil, err
	}
	db, _, err := o.db("state", address)
	if err != nil {
		return nil, err
	}
	return connect(ctx, o, mysqlcdc.OpenSQLStore, mysqlcdc.SQLStoreConfig{DB: db, Name: name})
}

// Upstream opens a mysql:// address to read tables as they are now: those of the
// given databases, in which * is a wildcard, or else of the address's, or else of all.
func (o *Opener) Upstream(ctx context.Context, address string, databases ...string) (*mysqlcdc.Reader, error) {
	tables, err := tablesOf("upstream", address, databases)
	if err != nil {
		return nil, err
	}
	return connect(ctx, o, mysqlcdc.NewReader, mysqlcdc.Config{Address: address, Tables: tables, Retry: o.Retry, Logger: o.Logger})
}

func tablesOf(setting, address string, databases []string) (patterns []string, err error) {
	a, err := mysqlurl.Parse(address)
	switch {
	case err != nil:
		return nil, invalid(setting, ": %w", err)
	case len(databases) == 0 && a.Database == "":
		return []string{"*.*"}, nil
	}
	for _, database := range databases {
		patterns = append(patterns, database+".*")
	}
	return patterns, nil
}

// cutParameter takes a parameter of the setting's own out of a mysql:// address, which must name a database.
func cutParameter(setting, address, name string) (rest, value string, err error) {
	a, err := mysqlurl.Parse(address, name)
	if err != nil {
		return "", "", invalid(setting, ": %w", err)
	}
	if a.Database == "" {
		return "", "", noDatabase(setting)
	}
	value = a.Query.Get(name)
	a.Query.Del(name)
	rest, _, _ = strings.Cut(address, "?")
	return strings.TrimSuffix(rest+"?"+a.Query.Encode(), "?"), value, nil
}

// serverOf returns a mysql:// address of the rules without its database and table.
func serverOf(rules string) (string, error) {
	address, _, err := cutParameter("rules", rules, "table")
	if err != nil {
		return "", err
	}
	u, _ := url.Parse(address) // It has just been parsed.
	u.Path, u.RawPath = "", ""
	return u.String(), nil
}

func noDatabase(setting string) error {
	return invalid(setting, " names no database: write it as mysql://user@host:3306/database")
}

func connect[C any, T io.Closer](ctx context.Context, o *Opener, dial func(context.Context, C) (T, error), config C) (opened T, err error) {
	err = o.reach(ctx, "MySQL", func() (err error) {
		opened, err = dial(ctx, config)
		return err
	})
	return own(o, opened, err)
}
