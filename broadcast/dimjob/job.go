package dimjob

import (
	"context"
	"errors"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/broadcast"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/heal"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/progress"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Job is one instance of the DIM job.
type Job struct {
	config   Config
	rules    *broadcast.State[*ruleSet]
	follower *ruleFollower
	source   *ruledSource
	writer   *writer   // nil if there is no store
	splitter *splitter // nil if there are no facts
	poller   *poller
	reporter *reporter
	books    *books
	healing  *heal.Config
	stats    *counters
	started  atomic.Bool
}

// New returns a job that is ready to run. It does no I/O.
func New(config Config) (*Job, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	rules, publisher := broadcast.NewState[*ruleSet](broadcast.StateConfig{MaxAge: config.MaxRuleAge})
	sides := &reconcile.Sides{Store: config.Store, Upstream: config.Upstream, KeepDeleted: config.KeepDeleted, Retry: config.Retry, Logger: config.Logger}
	books := &books{Sides: sides, ledger: ledger.New(config.Store), named: len(config.Routing.Databases) > 0}
	j := &Job{config: config, rules: rules, books: books, stats: &counters{began: time.Now()}}
	tracker, shown := &progress.Tracker{}, &shownDatabases{known: map[string]*string{}}
	j.healing = &heal.Config{
		Sides: sides, Ledger: books.ledger, Tracker: tracker, Watcher: config.Watcher,
		Named: books.named, Version: config.Version, Rate: config.HealRate,
		Router: func() *tableprocess.Router { set, _ := j.latestRules(); return set.Router },
	}
	j.reporter = &reporter{job: j, ledger: books.ledger, doctor: &doctor{job: j}}
	j.follower = &ruleFollower{Config: &j.config, books: books, publisher: publisher, stats: j.stats, facts: factRules{Config: &j.config}}
	j.source = &ruledSource{
		Source: config.Source, rules: rules, maxAge: config.MaxRuleAge, stats: j.stats, onBatch: j.reporter.doctor.saw,
		selector: &selector{source: config.Source, books: books, stats: j.stats, shown: shown, receipt: tracker.Receipt},
	}
	if config.Facts != nil {
		j.splitter = &splitter{facts: config.Facts, shown: shown, stats: j.stats, unflushed: map[string]int64{}}
	}
	if config.Store == nil {
		return j, nil
	}
	if j.writer, err = j.newWriter(&tenure{books: books, tracker: tracker, healing: j.healing, onGap: j.reportLostFacts}, shown); err != nil {
		return nil, err
	}
	j.poller = &poller{books: books, tracker: tracker, rules: j.latestRules, onLoss: func() { j.writer.tenure.storeLost.Store(true) }}
	return j, nil
}

func (j *Job) newWriter(tenure *tenure, shown *shownDatabases) (*writer, error) {
	config := &j.config
	sink, err := dim.NewSink(config.Store, dim.SinkConfig{
		KeepDeleted: config.KeepDeleted, FlushKeys: config.FlushKeys, Retry: config.Retry, Logger: config.Logger,
	})
	if err != nil {
		return nil, err
	}
	w := &writer{
		books: j.books, tenure: tenure, sink: sink, debts: &newDebts{},
		registry: &registry{books: j.books, hasStep: config.Step != nil, version: config.Version},
		feeds:    &feeds{books: j.books, shown: shown, warned: map[string]bool{}},
		shards:   &shardGuard{books: j.books, owners: ledger.NewOwners(config.Store), sink: sink},
	}
	w.widener, w.duplicates = &widener{books: j.books, stats: j.stats}, &duplicates{logger: config.Logger, seed: maphash.MakeSeed()}
	w.debts.reset()
	watched := func() bool { return config.Watcher != nil && j.healing.Status().Unwatched == nil }
	w.herald = &herald{books: j.books, types: &columnTypes{ledger: j.books.ledger}, watched: watched}
	w.events = &tableEvents{
		books: j.books, debts: w.debts, shards: w.shards, sink: sink, duplicates: w.duplicates, sawStart: map[string]bool{},
		backfills: &backfills{logger: config.Logger, stats: sink.Stats, open: map[[2]string]backfill{}},
		watched:   watched,
	}
	w.rows, err = newRowRouter(j.rules, config.Workers, j.books, j.stats)
	return w, err
}

// latestRules returns nil before the first version.
func (j *Job) latestRules() (_ *ruleSet, currentAt time.Time) {
	latest, ready := j.rules.Load()
	if latest.Value = latest.Value.widest(); ready && j.stats.rulesFixed.Load() {
		return latest.Value, time.Now()
	}
	return latest.Value, latest.CurrentAt
}

// Run runs the job until the source or ctx ends, then flushes, commits and
// returns nil. If it is the source that ends, Run first does the work that is owed.
//
// It rides out outages, so an error is one that needs a person: [cdc.Rejects], a
// [tableprocess.RuleError], or a part's own. Nothing is lost by it. A job runs only once.
func (j *Job) Run(ctx context.Context) error {
	if j.started.Swap(true) {
		return errors.New("dimjob: a job runs only once: make a new one, with a new source")
	}
	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	feed := j.config.feed(ctx, background.Go)
	background.Go(func() { j.follower.run(ctx, feed) })
	j.stats.running.Store(true)
	defer j.stats.running.Store(false)
	stopReports := j.reporter.start(ctx)
	defer func() { stopReports(j.stats.ended.Load()) }()
	if j.writer == nil {
		return j.stream(ctx)
	}
	background.Go(func() { j.poller.run(ctx) })
	j.writer.tenure.life = ctx
	defer j.writer.tenure.stopHealing()

	if err := j.stream(ctx); err != nil {
		return err
	}
	return j.finish(ctx)
}

func (j *Job) stream(ctx context.Context) error {
	sink, write := cdc.Sink(j.writer), j.writer.write
	if j.splitter != nil {
		sink, write, j.splitter.rest = j.splitter, j.splitter.write, j.writer
	}
	return cdc.Run(ctx, j.source, sink, cdc.RunConfig{
		Write:         write,
		DeadLetters:   j.config.DeadLetters,
		FlushInterval: j.config.FlushInterval,
		OnCommit:      j.committed,
		Logger:        j.config.Logger,
	})
}

func (j *Job) committed(commit cdc.Commit) {
	j.healing.Tracker.Committed()
	commit.Changes += int(j.stats.uncommitted.Swap(0))
	j.stats.committed(commit)
	j.reporter.doctor.sawCommit()
	if j.config.OnCommit != nil {
		j.config.OnCommit(commit)
	}
}

func (j *Job) finish(ctx context.Context) error {
	// A position that is not published only looks like a small gap, were Kafka to forget its own.
	last, cancel := context.WithTimeout(j.writer.tenure.writing(context.WithoutCancel(ctx)), 5*time.Second)
	defer cancel()
	if j.stats.ended.Load() {
		j.writer.tenure.tracker.End()
	}
	_ = j.writer.publish(last, time.Now().Add(time.Hour))
	if !j.stats.ended.Load() {
		return nil
	}
	var errs []error
	if healer := j.writer.tenure.healer; healer != nil {
		errs = append(errs, healer.Finish())
		for _, bad := range j.healing.Status().BadRules {
			errs = append(errs, bad)
		}
	} else if unseen := j.Stats().Unmatched; len(unseen) > 0 {
		j.config.Logger.Warn("no change has matched these rules: check source_table, and the databases to take", "source_tables", sourceNames(unseen))
	}
	return errors.Join(errs...)
}

// Ready returns nil if the job is running on current rules and its store
// answers, and otherwise the reason. It suits a readiness probe.
func (j *Job) Ready(ctx context.Context) error {
	version, current := j.rules.Load()
	switch {
	case !j.stats.running.Load():
		return errors.New("the job is not running")
	case version.Number == 0:
		return errors.New("the job is waiting for its rules and their tables")
	case !current:
		return errors.New("the job is paused until its rules are known to be current")
	}
	if err := j.storeStats().Err; err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	// An idle job has no failing write to show that the store is down.
	for _, table := range version.Value.tables {
		if _, err := j.config.Store.Scan(ctx, table.stored.Name, nil, 1); !errors.Is(err, dim.ErrNoTable) {
			return err
		}
	}
	return nil
}
