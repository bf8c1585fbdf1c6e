package open

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/dimcache"
)

// Addresses are those of a job's parts. An empty one leaves that part as the job's config has it.
type Addresses struct {
	_ [0]func()

	Source, Rules, Store, Cache, DeadLetters string
}

// Job is a job that is ready to run, with those of its parts that have metrics.
type Job struct {
	*dimjob.Job

	Source      cdc.Source
	Store       dim.Store             // writes to it do not clear the cache
	Invalidator *dimcache.Invalidator // nil with no cache
}

// Job opens the addresses, and makes a job of them and of the rest of config.
// The job has the opener's Retry, and its Logger too if config has none.
func (o *Opener) Job(ctx context.Context, at Addresses, config dimjob.Config) (_ *Job, err error) {
	if at.Source != "" {
		if err = o.jobSource(ctx, at.Source, &config); err != nil {
			return nil, err
		}
	}
	if at.Rules != "" {
		if config.Rules, err = o.Rules(ctx, at.Rules); err != nil {
			return nil, err
		}
	}
	if at.Store != "" || config.Store == nil {
		if config.Store, err = o.Store(at.Store); err != nil {
			return nil, err
		}
	}
	job := &Job{Source: config.Source, Store: config.Store}
	if at.Cache != "" {
		if job.Invalidator, err = o.Invalidator(ctx, job.Store, at.Cache); err != nil {
			return nil, err
		}
		config.Store = job.Invalidator
	}
	if at.DeadLetters != "" {
		if config.DeadLetters, err = o.DeadLetters(at.DeadLetters); err != nil {
			return nil, err
		}
	}
	config.Retry, config.Logger = o.Retry, cmp.Or(config.Logger, o.Logger)
	if job.Job, err = dimjob.New(config); err != nil {
		return nil, invalid("", "%w", err)
	}
	return job, nil
}

func (o *Opener) jobSource(ctx context.Context, address string, config *dimjob.Config) (err error) {
	if Scheme(address) != "mysql" {
		decoder, err := o.Decoder()
		if err == nil {
			config.Source, err = o.Messages(address, decoder)
		}
		return err
	}
	tables, err := tablesOf(address, config.Routing.Databases)
	if err != nil {
		return err
	}
	if config.Source, err = o.MySQLSource(ctx, address, tables...); err != nil {
		return err
	}
	config.Upstream, err = o.Upstream(ctx, address, config.Routing.Databases...)
	return err
}

// Rules opens a CSV file, or a table in MySQL. The feed's first Update is the whole set.
func (o *Opener) Rules(ctx context.Context, address string) (tableprocess.Feed, error) {
	switch Scheme(address) {
	case "mysql":
		address, table, err := cutParameter("rules", address, "table")
		if err != nil {
			return nil, err
		}
		config := mysqlcdc.Config{
			Address: address, Tables: []string{cmp.Or(table, "table_process")}, Once: o.Once, SnapshotWorkers: 1, Retry: o.Retry,
		}
		if o.Logger != nil {
			config.Logger = o.Logger.With("reading", "rules")
		}
		source, err := connect(ctx, o, mysqlcdc.NewSource, config)
		if err != nil {
			return nil, failed("rules", err)
		}
		return tableprocess.Follow(source), nil
	case "":
		file, err := os.Open(address)
		if err != nil {
			return nil, failed("rules", err)
		}
		defer file.Close()
		rules, err := tableprocess.ReadCSV(file)
		if err != nil {
			return nil, &Error{Setting: "rules", rest: fmt.Errorf(" %s: %w", address, err)}
		}
		return tableprocess.Fixed(rules), nil
	default:
		return nil, invalid("rules", " must be a CSV file or mysql://user@host:3306/edu_config")
	}
}
