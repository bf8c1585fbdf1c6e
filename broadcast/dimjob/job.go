package dimjob

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/dimflow/dimflow/broadcast"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Job is one instance of the DIM job.
type Job struct {
	config   Config
	rules    *broadcast.State[*ruleSet]
	follower *ruleFollower
	source   *ruledSource
	sink     *dim.Sink
	writer   *writer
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
	j := &Job{config: config, rules: rules, stats: &counters{}}
	sides := &reconcile.Sides{Store: config.Store, Upstream: config.Upstream, KeepDeleted: config.KeepDeleted, Retry: config.Retry, Logger: config.Logger}
	j.follower = &ruleFollower{Config: &j.config, sides: sides, publisher: publisher, stats: j.stats, inForce: &ruleSet{}}
	j.source = &ruledSource{Source: config.Source, rules: rules, maxAge: config.MaxRuleAge, stats: j.stats, logger: config.Logger}
	j.sink, err = dim.NewSink(config.Store, dim.SinkConfig{
		KeepDeleted: config.KeepDeleted, FlushKeys: config.FlushKeys, Retry: config.Retry, Logger: config.Logger,
	})
	if err != nil {
		return nil, err
	}
	j.writer = &writer{sink: j.sink, tables: &tableEvents{
		sides: sides, sink: j.sink, stats: j.stats, snapshotAgain: j.source.reselect, databases: map[string][]string{},
		pruner: &pruner{sides: sides, sink: j.sink, walks: map[string][]*walk{}},
	}}
	j.writer.rows, err = newRowRouter(rules, config.Workers, sides, j.stats)
	return j, err
}

// Run runs the job until the source or ctx ends, then flushes, commits and
// returns nil. It rides out outages, so an error is one that needs a person:
// [cdc.Rejects], a [tableprocess.RuleError] at the start, or a part's own.
// Nothing is lost by it. A job runs only once.
func (j *Job) Run(ctx context.Context) error {
	if j.started.Swap(true) {
		return errors.New("dimjob: a job runs only once: make a new one, with a new source")
	}
	var follower sync.WaitGroup
	defer follower.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	follower.Go(func() { j.follower.run(ctx) })

	j.stats.running.Store(true)
	defer j.stats.running.Store(false)
	return cdc.Run(ctx, j.source, j.sink, cdc.RunConfig{
		Write:         j.writer.write,
		DeadLetters:   j.config.DeadLetters,
		FlushInterval: j.config.FlushInterval,
		OnCommit:      j.committed,
		Logger:        j.config.Logger,
	})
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
	if err := j.sink.Stats().Err; err != nil && !errors.Is(err, context.Canceled) {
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
