package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/broadcast/dimjob/open"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/examples/internal/cli"
	"github.com/dimflow/dimflow/internal/conn/mysqlurl"
)

// program holds the flags that several commands have.
type program struct {
	app   *cli.App
	out   *json.Encoder
	audit audit.Config

	takesFacts bool // the command has a use for fact rules

	// wholeServer says that the job's upstream names no database. It may hold copies of the job's.
	wholeServer bool
	writes      bool
}

func (p *program) run(ctx context.Context, run func(context.Context) error) error {
	p.app.Monitor() // No one sends a command traffic, so it is ready from the start.
	err := run(ctx)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return errors.New("interrupted before the end")
	}
	return err
}

func (p *program) newAuditor() (*audit.Auditor, error) {
	auditor, err := audit.New(p.audit)
	if err == nil {
		p.app.Monitor(auditor)
	}
	return auditor, err
}

func (p *program) sourceFlags() {
	p.app.Flags.StringVar(&p.app.At.Source, "source", "", "the mysql:// `address` of the business database")
	p.app.Flags.StringVar(&p.app.At.Upstream, "upstream", "", "the same `address`, if -source is the job's topic or file (default the server of -rules)")
	p.app.RulesFlag()
}

// auditFlags adds the flags of openAudit. Those that dimsink has too must be as it has them.
func (p *program) auditFlags() {
	p.sourceFlags()
	p.app.StoreFlags()
	p.app.RoutingFlags(&p.audit.Routing)
	p.app.Flags.IntVar(&p.audit.Rate, "rate", 20_000, "the most `rows` to look at in a second")
}

// repairFlags adds the flags of a command that may write rows.
func (p *program) repairFlags() {
	p.auditFlags()
	p.app.InvalidatorFlags()
	p.keepDeletedFlag()
}

func (p *program) keepDeletedFlag() {
	p.app.Flags.BoolVar(&p.audit.KeepDeleted, "keep-deleted", false, "the job leaves deleted rows in the store, so none is extra")
}

// findSource puts the job's upstream, or "", in the place of a -source that is the job's topic or file.
func (p *program) findSource() (err error) {
	if at := &p.app.At; open.Scheme(at.Source) != "mysql" && at.Source+at.Upstream != "" {
		at.Source, err = at.MySQL()
		upstream, _ := mysqlurl.Parse(at.Source) // Opening it reports a slip.
		p.wholeServer = upstream.Database == ""
	}
	return err
}

func (p *program) requireSource() error {
	err := p.findSource()
	if err == nil && p.app.At.Source == "" {
		return cli.Usagef("-source must be the business database, as mysql://user@host:3306/edu, unless -upstream is")
	}
	return err
}

// databases returns those to read. Of a whole server, they are the ones that the job's stream has shown.
func (p *program) databases(ctx context.Context) ([]string, error) {
	if !p.wholeServer || len(p.audit.Routing.Databases) > 0 {
		return p.audit.Routing.Databases, nil
	}
	status, err := p.status(ctx, p.audit.Store)
	if err == nil && len(status.Databases) == 0 && p.writes {
		err = cli.Usagef("the store does not say which of the server's databases the job reads: name them with -database")
	}
	return status.Databases, err
}

func (p *program) readRules(ctx context.Context) ([]tableprocess.Rule, error) {
	if p.app.At.Rules == "" && p.app.At.FactRules != "" {
		return nil, nil
	} else if p.app.At.Rules == "" {
		return nil, cli.Usagef("-rules is required: a CSV file, or mysql://user@host:3306/edu_config")
	}
	feed, err := p.app.Open.Rules(ctx, p.app.At.Rules)
	if err != nil {
		return nil, err
	}
	update, err := feed.Next(ctx)
	if p.audit.Facts = update.Facts; err == nil && len(update.Rules) == 0 && (len(update.Facts) == 0 || !p.takesFacts) {
		err = errors.New("-rules holds no rules, so there is nothing to do")
	}
	return update.Rules, err
}

// openAudit fills in the rules, the store and, if -source is given, the upstream.
func (p *program) openAudit(ctx context.Context) (err error) {
	if p.audit.Rate <= 0 {
		return cli.Usagef("-rate must be above 0")
	}
	p.audit.Retry, p.audit.Logger = p.app.Open.Retry, p.app.Logger
	if p.audit.Rules, err = p.readRules(ctx); err != nil {
		return err
	}
	if p.audit.Store, err = p.app.Open.Store(p.app.At.Store); err != nil {
		return err
	}
	if err := p.findSource(); err != nil || p.app.At.Source == "" {
		return err
	}
	databases, err := p.databases(ctx)
	if err != nil {
		return err
	}
	p.audit.Upstream, err = p.app.Open.Upstream(ctx, p.app.At.Source, databases...)
	p.app.Open.Patient = true // With MySQL there, it is worth waiting for Redis.
	return cli.OfFlag("source", err)
}

// openRepair is openAudit with a store whose writes clear the cache.
func (p *program) openRepair(ctx context.Context) (err error) {
	// A forgotten -store must not copy every row to a new dim.db.
	p.app.Open.ReadOnly, p.writes = !p.app.Given("store"), true
	if err = p.openAudit(ctx); err == nil && p.app.At.Cache != "" {
		p.audit.Store, err = p.app.Open.Invalidator(ctx, p.audit.Store, p.app.At.Cache)
	}
	return err
}

func (p *program) retry(ctx context.Context, what string, attempt func() error) error {
	return p.app.Open.Retry.Do(ctx, p.app.Logger, what, attempt)
}
