package dimjob_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/cdctest"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
	"github.com/dimflow/dimflow/maxwell"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience, tick = 2 * time.Minute, 5 * time.Millisecond

var rule = dimtest.Rule

// feed gives the updates that a test sends it.
type feed chan tableprocess.Update

func (f feed) Next(ctx context.Context) (tableprocess.Update, error) {
	select {
	case update := <-f:
		return update, nil
	case <-ctx.Done():
		return tableprocess.Update{}, ctx.Err()
	}
}

// journal collects log lines and dead letters.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) Put(_ context.Context, rejects []*cdc.Reject) error {
	for _, r := range rejects {
		fmt.Fprintf(j, "%v: %s\n", r, r.Record)
	}
	return nil
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

// rig is a job on SQLite, whose rules and changes come from the test.
type rig struct {
	dimjob.Config
	t      *testing.T
	source *cdctest.Source
	rules  feed
	log    journal
	added  int

	job  *dimjob.Job
	stop func() error
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, source: &cdctest.Source{}, rules: make(feed)}
	r.Config = dimjob.Config{
		Source: r.source, Rules: r.rules, Store: dimtest.SQLite(t, ":memory:"), MaxRuleAge: time.Hour,
		Retry: cdc.RetryPolicy{MinDelay: time.Millisecond, MaxDelay: 20 * time.Millisecond}, Logger: slog.New(slog.NewTextHandler(&r.log, nil)),
	}
	return r
}

func (r *rig) start() *rig {
	var err error
	r.job, err = dimjob.New(r.Config)
	require.NoError(r.t, err)
	ctx, cancel := context.WithCancel(r.t.Context())
	result := make(chan error)
	go func(job *dimjob.Job) { result <- job.Run(ctx) }(r.job)
	stop := sync.OnceValue(func() error { cancel(); return <-result })
	r.stop = stop
	r.t.Cleanup(func() {
		if !assert.NoError(r.t, stop()) || r.t.Failed() {
			r.t.Log(r.log.String())
		}
	})
	return r
}

// run runs the job on fixed rules to the end of the changes.
func (r *rig) run(rules ...tableprocess.Rule) (err error) {
	r.Rules = tableprocess.Fixed(rules)
	r.source.End()
	r.job, err = dimjob.New(r.Config)
	require.NoError(r.t, err)
	return r.job.Run(r.t.Context())
}

// setRules returns once the job has dealt with them.
func (r *rig) setRules(rules ...tableprocess.Rule) {
	for _, changed := range []bool{true, false} {
		select {
		case r.rules <- tableprocess.Update{Rules: rules, Changed: changed, CurrentAt: time.Now()}:
		case <-time.After(patience):
			require.FailNow(r.t, "the job takes no rules")
		}
	}
}

// add adds a change to "database.table".
func (r *rig) add(table, kind, data string) {
	database, name, _ := strings.Cut(table, ".")
	message := fmt.Appendf(nil, `{"database":%q,"table":%q,"type":%q,"data":%s}`, database, name, kind, data)
	changes, err := maxwell.NewDecoder(maxwell.DecoderConfig{}).Decode(nil, message, nil)
	require.NoError(r.t, err)
	r.addChanges(changes...)
}

func (r *rig) addChanges(changes ...cdc.Change) {
	r.added += len(changes)
	r.source.Add(changes...)
}

func (r *rig) waitForCommit() {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return r.source.Committed() == r.added }, patience, tick)
}

func (r *rig) rows(table string) string { return strings.Join(dimtest.Lines(r.Store, table), ";") }
