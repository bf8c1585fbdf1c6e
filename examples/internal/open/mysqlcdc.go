package open

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/examples/internal/cli"
	"github.com/dimflow/dimflow/internal/conn/mysqlurl"
)

// MySQLFlags adds the flags that tune MySQLSource.
func (o *Opener) MySQLFlags() {
	f := o.app.Flags
	f.StringVar(&o.state, "state", "", "where a MySQL source keeps its checkpoint: a `folder`, or mysql://…/database?name= (default nowhere)")
	f.DurationVar(&o.mysql.CheckpointInterval, "checkpoint-interval", time.Second, "the least time between two checkpoints")
	f.IntVar(&o.mysql.SnapshotWorkers, "snapshot-workers", 2, "how many `connections` read a snapshot")
	f.IntVar(&o.mysql.SnapshotRate, "snapshot-rate", 0, "the most `rows` that snapshots read in a second (default no limit)")
	f.Func("server-id", "the MySQL source's replica `id`, which no other reader may have (default random)", func(text string) error {
		id, err := strconv.ParseUint(text, 10, 32)
		o.mysql.ServerID = uint32(id)
		return err
	})
}

// TableFlags adds the flags of a program that follows MySQL's tables as they are, with no rules.
func (o *Opener) TableFlags(config *mysqlcdc.Config, startup *string) {
	o.MySQLFlags()
	f := o.app.Flags
	f.StringVar(&config.Address, "source", "", "the mysql:// `address` to read")
	f.Var((*cli.List)(&config.Tables), "tables", "the `tables` as db.table, comma-separated, with * as a wildcard (default all of the address's database)")
	f.Var((*cli.List)(&config.Exclude), "exclude", "the `tables` to leave out, in the same form")
	f.StringVar(startup, "startup", "initial", "`where` to start: initial, snapshot, latest, earliest, FILE:POSITION, gtid:SET or an RFC 3339 time")
	f.BoolVar(&config.Once, "once", false, "stop after the snapshot and the binlog's end")
}

// MySQLSource opens the -source address in config, from where -state or else -startup says.
func (o *Opener) MySQLSource(ctx context.Context, config mysqlcdc.Config, startup string) (_ *mysqlcdc.Source, err error) {
	if _, err := mysqlurl.Parse(config.Address); err != nil {
		return nil, cli.Usagef("-source: %w", err)
	}
	if err := config.Startup.UnmarshalText([]byte(startup)); err != nil {
		return nil, cli.Usagef("-startup: %w", err)
	}
	if config.Checkpoints, err = o.checkpoints(ctx); err != nil {
		return nil, fmt.Errorf("-state: %w", err)
	}
	config.CheckpointInterval, config.ServerID = o.mysql.CheckpointInterval, o.mysql.ServerID
	config.SnapshotWorkers, config.SnapshotRate = o.mysql.SnapshotWorkers, o.mysql.SnapshotRate
	config.Retry, config.Logger = o.Retry, o.app.Logger
	return connect(ctx, o, mysqlcdc.NewSource, config)
}

func (o *Opener) checkpoints(ctx context.Context) (mysqlcdc.CheckpointStore, error) {
	switch scheme := Scheme(o.state); {
	case o.state == "":
		return nil, nil
	case scheme == "":
		store, err := mysqlcdc.OpenFileStore(o.state)
		return closing(o, store, err)
	case scheme == "mysql":
		address, name, err := cutParameter("-state", o.state, "name")
		if err != nil {
			return nil, err
		}
		db, _, err := o.MySQL("-state", address)
		if err != nil {
			return nil, err
		}
		return connect(ctx, o, mysqlcdc.OpenSQLStore, mysqlcdc.SQLStoreConfig{DB: db, Name: name})
	default:
		return nil, cli.Usagef("it must be a folder or mysql://user@host:3306/database")
	}
}

// MySQLReader opens the -source address to read the tables that match patterns as they are now.
func (o *Opener) MySQLReader(ctx context.Context, address string, patterns []string) (*mysqlcdc.Reader, error) {
	return connect(ctx, o, mysqlcdc.NewReader, mysqlcdc.Config{Address: address, Tables: patterns, Logger: o.app.Logger})
}

func (o *Opener) ruleTable(ctx context.Context, address string, once bool) (*mysqlcdc.Source, error) {
	address, table, err := cutParameter("-rules", address, "table")
	if err != nil {
		return nil, err
	}
	source, err := connect(ctx, o, mysqlcdc.NewSource, mysqlcdc.Config{
		Address: address, Tables: []string{cmp.Or(table, "table_process")}, Once: once,
		SnapshotWorkers: 1, Retry: o.Retry, Logger: o.app.Logger.With("reading", "rules"),
	})
	if err != nil {
		return nil, fmt.Errorf("-rules: %w", err)
	}
	return source, nil
}

// cutParameter takes a parameter of the flag's own out of a mysql:// address, which must name a database.
func cutParameter(flag, address, name string) (rest, value string, err error) {
	a, err := mysqlurl.Parse(address, name)
	if err != nil {
		return "", "", cli.Usagef("%s: %w", flag, err)
	}
	if a.Database == "" {
		return "", "", cli.Usagef("%s names no database: write it as mysql://user@host:3306/database", flag)
	}
	value = a.Query.Get(name)
	a.Query.Del(name)
	rest, _, _ = strings.Cut(address, "?")
	return strings.TrimSuffix(rest+"?"+a.Query.Encode(), "?"), value, nil
}

func connect[C any, T io.Closer](ctx context.Context, o *Opener, dial func(context.Context, C) (T, error), config C) (opened T, err error) {
	attempt := func() (err error) {
		opened, err = dial(ctx, config)
		return err
	}
	if o.Patient {
		err = o.Retry.Do(ctx, o.app.Logger, "connect to MySQL", attempt)
	} else {
		err = attempt()
	}
	return closing(o, opened, err)
}

// SnapshotProgress returns the progress of a MySQL source's snapshots, or none for any other source.
func SnapshotProgress(source cdc.Source) (progress cli.Progress) {
	mysql, ok := source.(*mysqlcdc.Source)
	if !ok {
		return progress
	}
	for _, table := range mysql.Stats().Snapshots {
		progress.Done += table.Rows
		if table.Done {
			progress.Total += table.Rows
		} else {
			progress.What = "snapshot rows"
			progress.Total += max(table.Rows, table.EstimatedRows)
		}
	}
	return progress
}
