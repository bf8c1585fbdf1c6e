package open

import (
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	_ "modernc.org/sqlite" // the driver

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/hbasestore"
	"github.com/dimflow/dimflow/cdc/sqlsink"
	"github.com/dimflow/dimflow/phoenix"
)

// Store opens the dimension tables at a sqlite:, phoenix://, hbase:// or mysql:// address.
func (o *Opener) Store(address string) (dim.Store, error) {
	if err := storeForms.check(address); err != nil {
		return nil, err
	}
	config := sqlsink.StoreConfig{Timeout: o.Phoenix.Timeout, Logger: o.Logger}
	switch Scheme(address) {
	case "sqlite":
		db, err := o.sqlite(sqlitePath(address))
		if err != nil {
			return nil, failed("store", err)
		}
		return sqlsink.NewSQLiteStore(db, config)
	case "mysql":
		db, database, err := o.db("store", address)
		if err != nil {
			return nil, err
		}
		if database == "" {
			return nil, noDatabase("store")
		}
		db.SetMaxOpenConns(o.Phoenix.PoolSize)
		return sqlsink.NewMySQLStore(db, config)
	case "hbase":
		store, err := hbasestore.Open(address, hbasestore.Config{Timeout: o.Phoenix.Timeout, Writers: o.Phoenix.Writers, Logger: o.Logger})
		if err != nil {
			return nil, invalid("store", ": %w", err)
		}
		return own(o, store, nil)
	default:
		o.Phoenix.Logger = o.Logger
		store, err := phoenix.Open(address, o.Phoenix)
		if err != nil {
			return nil, invalid("store", ": %w", err)
		}
		return own(o, store, nil)
	}
}

func sqlitePath(address string) string { return strings.TrimPrefix(address[len("sqlite:"):], "//") }

func (o *Opener) sqlite(path string) (*sql.DB, error) {
	if path == "" {
		return nil, invalid("store", " names no file: write it as sqlite:dim.db")
	}
	if o.ReadOnly {
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("%w; run dimsink to make it, or name another store", err)
		}
	} else if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	return o.sqliteFile(path)
}

func (o *Opener) sqliteFile(path string) (*sql.DB, error) {
	// As a URI, the path may hold ? and #.
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path))
	return own(o, db, err)
}
