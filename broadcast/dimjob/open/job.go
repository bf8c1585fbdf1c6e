package open

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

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

	// Facts is the Kafka to send facts to. With it, Store may be empty, and with FactRules, Rules too.
	Facts, FactRules string

	// Upstream is the MySQL that the job heals the store from. The default is a
	// mysql:// Source, or else the server of mysql:// Rules, with all its
	// databases or those of the job's Routing.
	Upstream string
}

// NoUpstream is the [Addresses.Upstream] that keeps the job from reading MySQL's tables to heal.
const NoUpstream = "none"

// check finds the slips before any server is waited for.
func (at Addresses) check() error {
	err := cmp.Or(sourceForms.check(at.Source), ruleForms.check(at.Rules), letterForms.check(at.DeadLetters), factRuleForms.check(at.FactRules))
	if at.Facts != "" {
		_, bad := parseFacts(at.Facts)
		err = cmp.Or(err, bad)
	}
	if at.Store != "" {
		err = cmp.Or(err, storeForms.check(at.Store))
	}
	if at.Upstream != "" && at.Upstream != NoUpstream {
		err = cmp.Or(err, upstreamForms.check(at.Upstream))
	}
	return err
}

// MySQL returns the address that a job with these addresses heals from, or "" if there is none.
func (at Addresses) MySQL() (string, error) {
	if err := sourceForms.check(at.Source); err != nil {
		return "", err
	}
	switch {
	case at.Upstream == NoUpstream:
		return "", nil
	case at.Upstream != "":
		return at.Upstream, upstreamForms.check(at.Upstream)
	case Scheme(at.Source) == "mysql":
		return at.Source, nil
	case Scheme(at.Rules) == "mysql":
		return serverOf(at.Rules)
	}
	return "", nil
}

// Job is a job that is ready to run, with those of its parts that have metrics.
type Job struct {
	*dimjob.Job

	Source      cdc.Source
	Store       dim.Store             // writes to it do not clear the cache; nil if there are only facts
	Invalidator *dimcache.Invalidator // nil with no cache
}

// Job opens the addresses, and makes a job of them and of the rest of config.
// The job has the opener's Retry, and its Logger too if config has none.
func (o *Opener) Job(ctx context.Context, at Addresses, config dimjob.Config) (_ *Job, err error) {
	if err = cmp.Or(at.check(), stateForms.check(o.State)); err != nil {
		return nil, err
	}
	if err = o.jobFactRules(ctx, at, &config); err != nil {
		return nil, err
	}
	if err = o.jobSource(ctx, at, &config); err != nil {
		return nil, err
	}
	if err = o.jobFacts(at, &config); err != nil {
		return nil, err
	}
	if at.Rules != "" {
		if config.Rules, err = o.Rules(ctx, at.Rules); err != nil {
			return nil, err
		}
	}
	if at.Store != "" || config.Store == nil && config.Facts == nil {
		if config.Store, err = o.Store(at.Store); err != nil {
			return nil, err
		}
	}
	job := &Job{Source: config.Source, Store: config.Store}
	if at.Cache != "" && job.Store != nil {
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

// typedValues is kept in the store's ledger, so it must never change. A dimension
// that was written without it may hold raw values, and is healed.
const typedValues = "+debezium-types"

// jobSource opens the source and the upstream.
func (o *Opener) jobSource(ctx context.Context, at Addresses, config *dimjob.Config) error {
	if Scheme(at.Source) == "mysql" {
		tables, err := tablesOf("source", at.Source, config.Routing.Databases)
		if err != nil {
			return err
		}
		if config.Source, err = o.MySQLSource(ctx, at.Source, tables...); err != nil {
			return err
		}
		return o.jobUpstream(ctx, at, config)
	}
	if err := o.jobUpstream(ctx, at, config); err != nil || at.Source == "" {
		return err
	}
	if strings.EqualFold(o.Format, "debezium") && !o.ValuesAsWritten && config.Upstream != nil {
		config.Version += typedValues
	}
	decoder, err := o.Decoder(config.Upstream)
	if err == nil {
		config.Source, err = o.Messages(at.Source, decoder)
	}
	return err
}

func (o *Opener) jobUpstream(ctx context.Context, at Addresses, config *dimjob.Config) (err error) {
	if at.Upstream == NoUpstream {
		config.Upstream = nil
	} else if at.Upstream == "" && config.Upstream != nil {
		return nil
	}
	address, err := at.MySQL()
	if address == "" || err != nil {
		return err
	}
	setting := cmp.Or(map[string]string{at.Source: "source", at.Upstream: "upstream"}[address], "rules")
	config.Upstream, err = o.Upstream(ctx, address, config.Routing.Databases...)
	return failed(setting, err)
}

// Rules opens a CSV file, or a table in MySQL. The feed's first Update is the whole set.
func (o *Opener) Rules(ctx context.Context, address string) (tableprocess.Feed, error) {
	return o.rules(ctx, ruleForms, "table_process", address)
}

func (o *Opener) rules(ctx context.Context, form forms, defaultTable, address string) (tableprocess.Feed, error) {
	if Scheme(address) == "mysql" {
		return o.ruleTable(ctx, form.setting, defaultTable, address)
	}
	if err := form.check(address); err != nil {
		return nil, err
	}
	file, err := os.Open(address)
	if err != nil {
		return nil, failed(form.setting, err)
	}
	defer file.Close()
	feed, err := tableprocess.FromCSV(file)
	if err != nil {
		return nil, &Error{Setting: form.setting, rest: fmt.Errorf(" %s: %w", address, err)}
	}
	return feed, nil
}

func (o *Opener) ruleTable(ctx context.Context, setting, defaultTable, address string) (tableprocess.Feed, error) {
	address, table, err := cutParameter(setting, address, "table")
	if err != nil {
		return nil, err
	}
	config := mysqlcdc.Config{
		Address: address, Tables: []string{cmp.Or(table, defaultTable)}, Once: o.Once, SnapshotWorkers: 1, Retry: o.Retry,
		Logger: o.logger().With("reading", setting),
	}
	source, err := connect(ctx, o, mysqlcdc.NewSource, config)
	if err != nil {
		return nil, failed(setting, err)
	}
	return tableprocess.Follow(source), nil
}
