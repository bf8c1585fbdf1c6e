package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/examples/internal/cli"
	"github.com/dimflow/dimflow/maxwell/bootstrap"
)

func bootstrapTables(p *program) func(context.Context) error {
	p.app.TakesArgs = true
	p.sourceFlags()
	config := bootstrap.Config{Logger: p.app.Logger}
	f := p.app.Flags
	f.StringVar(&config.SchemaDatabase, "maxwell-database", "maxwell", "the `name` of Maxwell's own database")
	f.StringVar(&config.ClientID, "maxwell-client", "maxwell", "Maxwell's client_id")
	f.DurationVar(&config.Delay, "max-rule-age", dimjob.DefaultMaxRuleAge, "as the job has it: the wait for every instance to have the newest rules")
	f.DurationVar(&config.PickupTimeout, "pickup-timeout", 20*time.Second, "how long an idle Maxwell may take to start on a table")
	f.DurationVar(&config.StallTimeout, "stall-timeout", 5*time.Minute, "how long Maxwell may show no progress on a table")
	return func(ctx context.Context) error {
		if err := p.requireSource(); err != nil {
			return err
		}
		db, database, err := p.app.Open.DB(p.app.At.Source)
		if err != nil {
			return cli.OfFlag("source", err)
		}
		if database == "" {
			return cli.Usagef("-source or -upstream must name the database, as in mysql://user@host:3306/edu")
		}
		client, err := bootstrap.New(db, config)
		if err != nil {
			return cli.Usagef("%w", err)
		}
		rules, err := p.readRules(ctx)
		if err != nil {
			return err
		}
		return p.bootstrap(ctx, client, db, database, rules)
	}
}

func (p *program) bootstrap(ctx context.Context, client *bootstrap.Client, db *sql.DB, database string, rules []tableprocess.Rule) error {
	var failed []string
	report := func(r bootstrap.Result) {
		if r.Err != nil {
			failed = append(failed, r.Table)
			fmt.Printf("%s: failed: %v\n", r.Table, r.Err)
		} else {
			fmt.Printf("%s: %d rows\n", r.Table, r.Rows)
		}
	}
	p.app.Watch(func() (progress cli.Progress) {
		if s := client.Stats(); s.Table != "" {
			progress = cli.Progress{What: "bootstrapping " + s.Table, Done: s.Sent, Total: s.Total}
		}
		return progress
	})
	tables, err := sourceTables(ctx, db, database, pick(rules, p.app.Args, report), report)
	if err != nil {
		return err
	}
	for _, database := range slices.Sorted(maps.Keys(tables)) {
		if err := client.Run(ctx, database, tables[database], report); err != nil {
			return err
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("these tables failed, for the reasons on standard output; run it again for them: %s", strings.Join(failed, " "))
	}
	return nil
}

// sourceTables returns the rules' tables by their databases. A rule that names none means the given one.
func sourceTables(ctx context.Context, db *sql.DB, database string, rules []tableprocess.Rule, report func(bootstrap.Result)) (map[string][]string, error) {
	tables := map[string][]string{}
	for _, rule := range rules {
		shards := [][2]string{{database, rule.SourceTable}}
		if rule.IsPattern() || rule.SourceDatabase != "" {
			var err error
			if shards, err = shardsOf(ctx, db, database, rule); err != nil {
				return nil, fmt.Errorf("list the tables of %s: %w", rule.Source(), err)
			} else if len(shards) == 0 {
				report(bootstrap.Result{Table: rule.Source(), Err: errors.New("no table matches it")})
			}
		}
		for _, shard := range shards {
			if !slices.Contains(tables[shard[0]], shard[1]) {
				tables[shard[0]] = append(tables[shard[0]], shard[1])
			}
		}
	}
	return tables, nil
}

func shardsOf(ctx context.Context, db *sql.DB, database string, rule tableprocess.Rule) (shards [][2]string, err error) {
	rows, err := db.QueryContext(ctx, "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_TYPE = 'BASE TABLE' "+
		"AND TABLE_SCHEMA NOT IN ('mysql', 'sys', 'performance_schema') AND (? OR TABLE_SCHEMA = ?) ORDER BY 1, 2", rule.SourceDatabase != "", database)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var shard [2]string
		if err := rows.Scan(&shard[0], &shard[1]); err != nil {
			return nil, err
		} else if rule.Takes(shard[0], shard[1]) {
			shards = append(shards, shard)
		}
	}
	return shards, rows.Err()
}

// pick returns the rules that the names stand for, or all. It
// fails those whose rows the job would not store: other readers would only get them twice.
func pick(rules []tableprocess.Rule, names []string, report func(bootstrap.Result)) (picked []tableprocess.Rule) {
	good, bad := tableprocess.Validate(rules)
	unknown := slices.Clone(names)
	picks := func(rule tableprocess.Rule) bool {
		isAbout := func(name string) bool {
			return strings.EqualFold(name, rule.SourceTable) || strings.EqualFold(name, rule.SinkTable)
		}
		unknown = slices.DeleteFunc(unknown, isAbout)
		return len(names) == 0 || slices.ContainsFunc(names, isAbout)
	}
	for _, rule := range good {
		if picks(rule) {
			picked = append(picked, rule)
		}
	}
	for _, b := range bad {
		if picks(b.Rule) {
			report(bootstrap.Result{Table: b.Rule.SourceTable, Err: b})
		}
	}
	for _, name := range unknown {
		report(bootstrap.Result{Table: name, Err: errors.New("no rule has it as its source_table or its sink_table")})
	}
	return picked
}
