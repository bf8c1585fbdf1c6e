package open

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/dimcache/dimjoin"
)

// Join is a query that is ready to run, with its parts.
type Join struct {
	joiner

	Source      cdc.Source
	Output      cdc.Sink
	DeadLetters cdc.DeadLetters // nil with none
	Store       dim.Store       // nil as of the commit, as is Cache
	Cache       *dimcache.Cache
}

// joiner is a [dimjoin.Join] or a [dimjoin.AsOf].
type joiner interface {
	Run(ctx context.Context, source cdc.Source, sink cdc.Sink, config cdc.RunConfig) error
	Ready(ctx context.Context) error
	Stats() dimjoin.Stats
}

// Run joins the source's facts, and writes them to the output. It sets config.DeadLetters.
func (j *Join) Run(ctx context.Context, config cdc.RunConfig) error {
	config.DeadLetters = j.DeadLetters
	return j.joiner.Run(ctx, j.Source, j.Output, config)
}

// Join opens the addresses for a query, whose results go to a file, "-" or a kafka:// address. With a
// Store it is a [dimjoin.Join]. With a mysql:// Source and no Store it is a [dimjoin.AsOf], in the
// folder that State names. With no Source, set the result's. It has the opener's Retry and Logger.
func (o *Opener) Join(ctx context.Context, at Addresses, output string, query *dimjoin.Query, config dimjoin.Config) (_ *Join, err error) {
	if err = cmp.Or(at.check(), outputForms.check(output), stateForms.check(o.State)); err != nil {
		return nil, err
	}
	j := new(Join)
	config.Retry, config.Logger = o.Retry, o.Logger
	if Scheme(at.Source) == "mysql" && at.Store == "" {
		err = o.joinAsOf(ctx, j, at, query, config)
	} else if err = o.joinStore(ctx, j, at, query, config); err == nil && at.Source != "" {
		j.Source, err = o.facts(ctx, at, query.Tables()[0])
	}
	if err == nil {
		j.DeadLetters, err = o.DeadLetters(at.DeadLetters)
	}
	if err == nil {
		j.Output, err = o.Output(output, kafkacdc.SinkConfig{Encoder: new(dimjoin.Encoder)})
	}
	if err != nil {
		return nil, err
	}
	return j, nil
}

func (o *Opener) joinStore(ctx context.Context, j *Join, at Addresses, query *dimjoin.Query, config dimjoin.Config) (err error) {
	if j.Store, err = o.Store(at.Store); err != nil {
		return err
	}
	if j.Cache, err = o.Cache(ctx, j.Store, at.Cache); err != nil {
		return err
	}
	if j.joiner, err = dimjoin.New(query, j.Cache, config); err != nil {
		return invalid("", "%w", err)
	}
	return nil
}

// facts opens the source of a join with a store.
func (o *Opener) facts(ctx context.Context, at Addresses, table string) (_ cdc.Source, err error) {
	if Scheme(at.Source) == "mysql" {
		return o.MySQLSource(ctx, at.Source, table)
	}
	var types dim.Upstream
	if at.Upstream != "" && at.Upstream != NoUpstream {
		if types, err = o.Upstream(ctx, at.Upstream); err != nil {
			return nil, failed("upstream", err)
		}
	}
	decoder, err := o.Decoder(types)
	if err != nil {
		return nil, err
	}
	return o.Messages(at.Source, decoder)
}

func (o *Opener) joinAsOf(ctx context.Context, j *Join, at Addresses, query *dimjoin.Query, config dimjoin.Config) error {
	source, err := o.mysqlConfig(at.Source, query.Tables())
	switch {
	case err != nil:
		return err
	case o.State == "" || Scheme(o.State) != "":
		return invalid("state", " must be a folder, in which a join as of the commit keeps the dimensions; or name a store to look them up in")
	case at.Cache != "":
		return invalid("cache", " needs a store: a join as of the commit uses neither")
	case source.Startup != mysqlcdc.Startup{}:
		return invalid("startup", " must be initial: a join as of the commit starts with a snapshot")
	}
	tables, err := o.tables(ctx, source)
	if err != nil {
		return err
	}
	db, err := o.joinState()
	if err != nil {
		return failed("state", err)
	}
	asOf, err := dimjoin.NewAsOf(ctx, query, tables, db, config)
	if _, err = own(o, asOf, err); err != nil {
		return err
	}
	j.joiner, source.Checkpoints = asOf, asOf
	j.Source, err = connect(ctx, o, mysqlcdc.NewSource, source)
	return err
}

// joinState makes the file, if it is missing, so that only its owner can read the rows in it.
func (o *Opener) joinState() (*sql.DB, error) {
	path := filepath.Join(o.State, "join.db")
	if err := os.MkdirAll(o.State, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = file.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return o.sqliteFile(path)
}

// tables lists those that a source would capture.
func (o *Opener) tables(ctx context.Context, config mysqlcdc.Config) (tables []*cdc.Table, err error) {
	err = o.reach(ctx, "MySQL", func() error {
		reader, err := mysqlcdc.NewReader(ctx, config)
		if err != nil {
			return err
		}
		tables, err = reader.Tables(ctx)
		return cmp.Or(err, reader.Close())
	})
	return tables, err
}
