// Package open turns addresses into the DIM job, or into any of its parts.
// [Opener.Job] is all that a program with a step of its own needs, and [Opener.Join] all that a DWD job does.
//
//	source        a file or "-" of JSON lines, kafka://host:9092/topic?group=name, or mysql://user:password@host:3306/edu
//	rules         a CSV file, or mysql://…/edu_config, with ?table= if it is not table_process
//	fact rules    the same, with ?table= if it is not table_process_dwd
//	facts         kafka://host:9092
//	store         sqlite:FILE, phoenix://host:8765/SCHEMA, hbase://zk1:2181,zk2:2181/namespace or mysql://…/database
//	cache         redis://host:6379/0, or rediss:// for TLS
//	upstream      mysql://user:password@host:3306, or "none"
//	state         a folder, or mysql://…/database?name=
//	dead letters  a file or kafka://
//
// An address with a slip in it is refused, and never taken as a path or printed.
//
// This package links every source and store, so no other package of the library imports
// it. A program that wants fewer calls their constructors itself.
package open

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/phoenix"
)

// Opener opens addresses, and owns what it has opened until Close. Its zero
// value is ready for use, by one goroutine at a time.
type Opener struct {
	// Format is that of a file's or a topic's messages: maxwell, the default, debezium or canal.
	Format string

	// ValuesAsWritten passes on the values of Debezium's messages with no schema as they
	// are: a DECIMAL in base64, a DATE as a number. By default their types are the
	// upstream's, and with no upstream such a value is a [cdc.ErrDecoderConfig].
	ValuesAsWritten bool

	// Startup says where a source with no position begins, as the text of a
	// [kafkacdc.Startup] or a [mysqlcdc.Startup].
	Startup string

	// State is the address of a MySQL source's checkpoint. With none, each start takes a snapshot.
	State string

	// Once ends a source after what it holds now, and reads the rules only once.
	Once bool

	// ReadOnly makes a missing SQLite file an error, not a new database.
	ReadOnly bool

	// Patient waits, under Retry, for a MySQL or Redis that is down. Otherwise that is an error.
	Patient bool

	// These tune the parts. The opener fills in what the addresses and its other
	// fields say. Phoenix's Timeout and PoolSize count for the SQL stores too,
	// its Timeout and Writers for HBase,
	// and the KeyLayout of Lookups is the default of Invalidation's.
	MySQL        mysqlcdc.Config
	Phoenix      phoenix.Config
	Lookups      dimcache.Config
	Invalidation dimcache.InvalidatorConfig

	// Retry and Logger go to every part. A nil Logger is silent.
	Retry  cdc.RetryPolicy
	Logger *slog.Logger

	closers []func() error
}

// Close closes all that was opened, the last first.
func (o *Opener) Close() (err error) {
	for _, closer := range slices.Backward(o.closers) {
		err = cmp.Or(err, closer())
	}
	o.closers = nil
	return err
}

// own has what was opened closed by Close.
func own[T io.Closer](o *Opener, opened T, err error) (T, error) {
	if err == nil {
		o.closers = append(o.closers, opened.Close)
	}
	return opened, err
}

func (o *Opener) logger() *slog.Logger { return cmp.Or(o.Logger, slog.New(slog.DiscardHandler)) }

// reach makes one attempt, or as many as it takes if the opener is patient.
func (o *Opener) reach(ctx context.Context, server string, attempt func() error) error {
	if !o.Patient {
		return attempt()
	}
	return o.Retry.Do(ctx, o.Logger, "connect to "+server, attempt)
}

// Error says which address or setting could not be used. It never holds a password.
type Error struct {
	// Setting begins the message: source, upstream, rules, store, cache,
	// state, dead-letters, facts, fact-rules, output, database, format or startup. A program may put its own name for it here.
	Setting string

	// Invalid means that it is written wrongly, so that no server was asked.
	Invalid bool

	rest error
}

func (e *Error) Error() string { return e.Setting + e.rest.Error() }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.rest }

func invalid(setting, rest string, args ...any) error {
	return &Error{Setting: setting, Invalid: true, rest: fmt.Errorf(rest, args...)}
}

func failed(setting string, err error) error {
	if _, named := errors.AsType[*Error](err); named || err == nil {
		return err
	}
	return &Error{Setting: setting, rest: fmt.Errorf(": %w", err)}
}
