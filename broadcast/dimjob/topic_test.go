package dimjob_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/cdctest"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
	"github.com/dimflow/dimflow/maxwell"
)

// topic is a job with a real MySQL as its upstream, behind a partition whose messages and lag the test decides.
type topic struct {
	*rig
	db testenv.Database
}

func newTopic(t *testing.T, setup string) *topic {
	t.Parallel()
	p := &topic{rig: newRig(t), db: testenv.NewDatabase(t, testenv.MySQL(t))}
	p.source.Job = "kafka:group/topic"
	p.exec(setup)
	p.Upstream = readerOf(t, p.db)
	return p
}

// instance returns another job on the same store and upstream.
func (p *topic) instance(job string, part int32, total int) *topic {
	other := &topic{rig: newRig(p.t), db: p.db}
	other.Store, other.Upstream = p.Store, p.Upstream
	other.source.Job, other.source.Part, other.source.Total = job, part, total
	return other
}

func (p *topic) exec(statements string) { testenv.Exec(p.t, p.db.DB, statements) }

// sendAt adds a message about a table of the test's database, as made at a time.
func (p *topic) sendAt(at time.Time, table, kind, data string) {
	message := fmt.Appendf(nil, `{"database":%q,"table":%q,"type":%q,"ts":%d,"data":%s}`, p.db.Name, table, kind, at.Unix(), data)
	changes, err := maxwell.NewDecoder(maxwell.DecoderConfig{}).Decode(nil, message, nil)
	require.NoError(p.t, err)
	p.addChanges(changes...)
}

func (p *topic) send(table, kind, data string) { p.sendAt(time.Now(), table, kind, data) }

// follow runs the job on fixed rules, from where it last stopped.
func (r *rig) follow(rules ...tableprocess.Rule) {
	if r.stop != nil {
		require.NoError(r.t, r.stop())
		r.source.Restart()
	}
	r.Rules = tableprocess.Fixed(rules)
	r.start()
}

// becomes waits until a dimension has these rows, and nothing is owed.
func (r *rig) becomes(table, want string) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(t *assert.CollectT) {
		assert.Equal(t, r.added, r.source.Committed()) // First, or the rows and debts could be from before the last change.
		assert.Equal(t, want, r.rows(table))
		assert.Empty(t, r.job.Stats().Owed)
	}, time.Minute, 20*time.Millisecond)
}

func (r *rig) until(what string, condition func() bool) {
	r.t.Helper()
	require.Eventually(r.t, condition, time.Minute, 20*time.Millisecond, what)
}

func (r *rig) logs(text string) {
	r.t.Helper()
	r.until(text, func() bool { return strings.Contains(r.log.String(), text) })
}

// anew gives the rig an empty source, as a next run on another file has.
func (r *rig) anew() *rig {
	r.source, r.added = &cdctest.Source{}, 0
	r.Source = r.source
	return r
}

func (r *rig) repair(config audit.Config, rules ...tableprocess.Rule) error {
	config.Rules, config.Store, config.Grace = rules, cmp.Or(config.Store, r.Store), time.Millisecond
	auditor, err := audit.New(config)
	require.NoError(r.t, err)
	return auditor.Repair(r.t.Context(), nil, func(audit.Finding) error { return nil })
}

func readerOf(t *testing.T, databases ...testenv.Database) *mysqlcdc.Reader {
	config := mysqlcdc.Config{Address: testenv.MySQL(t).String()}
	for _, db := range databases {
		config.Tables = append(config.Tables, db.Name+".*")
	}
	reader, err := mysqlcdc.NewReader(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = reader.Close() })
	return reader
}

func truncation(database, table string) cdc.Change {
	return cdc.Change{Op: cdc.OpTruncate, Table: &cdc.Table{Database: database, Name: table}, Time: time.Now()}
}

func expected(t *testing.T, db testenv.Database, rule tableprocess.Rule) string {
	return strings.Join(dimtest.Expected(t, db.DB, rule), ";")
}
