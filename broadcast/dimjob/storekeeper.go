package dimjob

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// unmatchedAfter is how long a job with no upstream waits for a rule's first change before it reports the rule.
const unmatchedAfter = 10 * time.Minute

// storeKeeper is the keeper of a job that has a store.
type storeKeeper struct {
	*writer
	job    *Job
	poller *poller
}

func (j *Job) newStoreKeeper(shown *shownDatabases) (*storeKeeper, error) {
	tenure := &tenure{books: j.books, tracker: j.healing.Tracker, healing: j.healing, onGap: j.reportLostFacts}
	poller := &poller{books: j.books, tracker: tenure.tracker, rules: j.latestRules, onLoss: func() { tenure.storeLost.Store(true) }}
	w, err := j.newWriter(tenure, shown)
	return &storeKeeper{writer: w, job: j, poller: poller}, err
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
	w.widener, w.duplicates = &widener{books: j.books, stats: j.stats, shown: shown}, &duplicates{logger: config.Logger, seed: maphash.MakeSeed()}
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

func (k *storeKeeper) write(ctx context.Context, batch cdc.Batch) error {
	if k.job.config.Facts != nil {
		batch.Changes = k.withoutFacts(batch.State.(version).Value, batch.Changes)
	}
	return k.writer.write(ctx, batch)
}

// withoutFacts drops the changes that no dimension takes, so that they cost no write to the ledger.
func (k *storeKeeper) withoutFacts(set *ruleSet, changes []cdc.Change) []cdc.Change {
	var last *cdc.Table
	var unwanted bool
	return slices.DeleteFunc(changes, func(c cdc.Change) bool {
		if c.Table != last && c.Op.IsRow() {
			last, unwanted = c.Table, !set.Wants(c.Table.Database, c.Table.Name)
			k.feeds.shown.note(last.Database)
		}
		return unwanted && c.Op.IsRow()
	})
}

func (k *storeKeeper) lastRules(ctx context.Context) (rules []tableprocess.Rule, _ error) {
	if err := k.books.keep(ctx, k.books.ledger.Create); err != nil {
		return nil, err
	}
	for _, entry := range k.books.ledger.View().Rules("") {
		if !entry.Retired {
			rules = append(rules, entry.Rule)
		}
	}
	return rules, nil
}

func (k *storeKeeper) definer(known map[string]table) definer { return newSchemaChange(k.books, known) }

// ask lets the source go past a gap only for the sake of a dimension, as its facts are then lost.
func (k *storeKeeper) ask(selection *cdc.Selection, set *ruleSet) {
	selection.Unlogged, selection.Receipt = true, k.tenure.tracker.Receipt
	selection.Heals = k.books.Upstream != nil && len(set.rules) > 0
}

func (k *storeKeeper) keep(ctx context.Context, stream func(context.Context) error) error {
	stopReports := k.job.reporter.start(ctx)
	defer func() { stopReports(k.job.stats.ended.Load()) }()
	var polling sync.WaitGroup
	defer polling.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	polling.Go(func() { k.poller.run(ctx) })
	k.tenure.life = ctx
	defer k.tenure.stopHealing()

	if err := stream(ctx); err != nil {
		return err
	}
	return k.finish(ctx)
}

func (k *storeKeeper) finish(ctx context.Context) error {
	// A position that is not published only looks like a small gap, were Kafka to forget its own.
	last, cancel := context.WithTimeout(k.tenure.writing(context.WithoutCancel(ctx)), 5*time.Second)
	defer cancel()
	if k.job.stats.ended.Load() {
		k.tenure.tracker.End()
	}
	_ = k.publish(last, time.Now().Add(time.Hour))
	if !k.job.stats.ended.Load() {
		return nil
	}
	var errs []error
	if healer := k.tenure.healer; healer != nil {
		errs = append(errs, healer.Finish())
		for _, bad := range k.job.healing.Status().BadRules {
			errs = append(errs, bad)
		}
	} else if unseen := k.job.Stats().Unmatched; len(unseen) > 0 {
		k.job.config.Logger.Warn("no change has matched these rules: check source_table, and the databases to take", "source_tables", sourceNames(unseen))
	}
	return errors.Join(errs...)
}

func (k *storeKeeper) describe(stats *Stats, set *ruleSet) {
	counters, store := k.job.stats, k.sink.Stats()
	counters.addReplaced(&store)
	if store.Failures += k.books.failures.Load(); store.Err == nil {
		store.Err = *cmp.Or(k.books.failing.Load(), new(error))
	}
	if stats.Store = store; set != nil && k.books.Upstream == nil && (counters.ended.Load() || time.Since(counters.began) > unmatchedAfter) {
		stats.Unmatched = k.registry.unseen(set)
	}
}

func (k *storeKeeper) report(s Stats) map[string]ledger.TableReport {
	healing, tables := k.job.healing.Status(), map[string]ledger.TableReport{}
	for _, name := range s.Tables {
		tables[name] = ledger.TableReport{}
	}
	for name, c := range s.Store.Changes {
		tables[name] = ledger.TableReport{Written: c.Reads + c.Inserts + c.Updates + c.Deletes}
	}
	backfills := k.events.backfills.underWay()
	for name, t := range tables {
		t.Written += healing.HealedIn[name]
		t.Owes = slices.ContainsFunc(s.Owed, func(debt Debt) bool { return debt.Table == name })
		if readBefore, is := backfills[name]; is {
			t.Activity, t.Rows = "backfilling", max(0, s.Store.Changes[name].Reads-readBefore)
		} else if healing.Checking == name {
			t.Activity, t.Rows = "checking", healing.Compared
		}
		tables[name] = t
	}
	return tables
}

func (*storeKeeper) isStarting(_ Stats, reported bool) bool { return !reported }
