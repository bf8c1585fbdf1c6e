package dimjob

import (
	"context"
	"errors"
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
	keeper   keeper
	sink     batchSink // the keeper, behind a splitter if there are facts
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
	if j.keeper = (factsOnly{}); config.Store != nil {
		if j.keeper, err = j.newStoreKeeper(shown); err != nil {
			return nil, err
		}
	}
	j.follower = &ruleFollower{Config: &j.config, books: books, keeper: j.keeper, publisher: publisher, stats: j.stats, facts: factRules{Config: &j.config}}
	j.source = &ruledSource{
		Source: config.Source, rules: rules, maxAge: config.MaxRuleAge, stats: j.stats, onBatch: j.reporter.doctor.saw, onRules: j.logRules,
		selector: &selector{source: config.Source, books: books, keeper: j.keeper, stats: j.stats, shown: shown},
	}
	if j.sink = j.keeper; config.Facts != nil {
		j.sink = &splitter{facts: config.Facts, rest: j.keeper, stats: j.stats, unflushed: map[string]int64{}}
	}
	return j, nil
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
	j.books.lister.list = j.books.List
	j.books.lister.start = func(work func(context.Context)) { background.Go(func() { work(ctx) }) }
	feed := j.config.feed(ctx, background.Go)
	background.Go(func() { j.follower.run(ctx, feed) })
	j.stats.running.Store(true)
	defer j.stats.running.Store(false)
	background.Go(func() { j.reporter.sampleLag(ctx) })
	return j.keeper.keep(ctx, j.stream)
}

// wholeBatches is a batchSink as a [cdc.Sink].
type wholeBatches struct{ batchSink }

// Write is never called, as Run gives whole batches to write.
func (wholeBatches) Write(context.Context, []cdc.Change) error {
	return errors.New("dimjob: changes came without their batch")
}

func (j *Job) stream(ctx context.Context) error {
	return cdc.Run(ctx, j.source, wholeBatches{j.sink}, cdc.RunConfig{
		Write:         j.sink.write,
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
	if err := j.Stats().Store.Err; err != nil && !errors.Is(err, context.Canceled) {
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
