package bootstrap_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/maxwell/bootstrap"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	start    = "UPDATE bootstrap SET started_at = NOW(), inserted_rows = 1 WHERE NOT is_complete"
	complete = "UPDATE bootstrap SET started_at = NOW(), inserted_rows = total_rows, is_complete = 1 WHERE NOT is_complete"
	patience = time.Minute
)

// rig has the tables to send in Maxwell's own database. The tests of dimctl run a real Maxwell.
type rig struct {
	testenv.Database
	t      *testing.T
	client *bootstrap.Client
}

func newRig(t *testing.T, script string, config bootstrap.Config) *rig {
	t.Parallel()
	r := &rig{t: t, Database: testenv.NewMaxwellDatabase(t, testenv.MySQL(t), script)}
	testenv.Exec(t, r.DB, "CREATE TABLE a (id int); INSERT INTO a VALUES (1), (2), (3); CREATE TABLE `Odd``s '` (id int)")
	r.connect(r.DB, config)
	return r
}

func (r *rig) connect(db *sql.DB, config bootstrap.Config) {
	config.SchemaDatabase = r.Name
	var err error
	r.client, err = bootstrap.New(db, config)
	require.NoError(r.t, err)
}

func (r *rig) run(tables ...string) (results []bootstrap.Result) {
	r.t.Helper()
	require.NoError(r.t, r.client.Run(r.t.Context(), r.Name, tables, func(result bootstrap.Result) { results = append(results, result) }))
	require.Len(r.t, results, len(tables))
	return results
}

func (r *rig) requests() (list string) {
	assert.NoError(r.t, r.QueryRow("SELECT COALESCE(GROUP_CONCAT(table_name, '/', client_id ORDER BY id), '') FROM bootstrap").Scan(&list))
	return list
}

// once calls then as soon as the client has seen so many rows sent.
func (r *rig) once(sent int64, then func()) {
	want := bootstrap.Stats{Table: "a", Sent: sent, Total: 3}
	go func() {
		assert.Eventually(r.t, func() bool { return r.client.Stats() == want }, patience, 5*time.Millisecond)
		then()
	}()
}

func TestGoesOnAfterAFailure(t *testing.T) {
	r := newRig(t, complete, bootstrap.Config{ClientID: "second", Delay: 200 * time.Millisecond, PickupTimeout: patience})
	began := time.Now()
	results := r.run("A", "á", "odd`S '")
	assert.GreaterOrEqual(t, time.Since(began), 200*time.Millisecond)
	assert.Equal(t, bootstrap.Result{Table: "A", Rows: 3}, results[0])
	assert.ErrorContains(t, results[1].Err, "MySQL has no table")
	assert.Equal(t, bootstrap.Result{Table: "odd`S '"}, results[2])
	assert.Equal(t, "a/second,Odd`s '/second", r.requests())
	assert.Zero(t, r.client.Stats())
}

func TestNoMaxwell(t *testing.T) {
	r := newRig(t, "", bootstrap.Config{PickupTimeout: time.Millisecond})
	results := r.run("a", "a", "a")
	for _, result := range results {
		assert.ErrorContains(t, result.Err, "no Maxwell picked the request up")
	}
	assert.ErrorContains(t, results[1].Err, `client_id "maxwell"`)
	assert.ErrorContains(t, results[2].Err, "not asked for")
	assert.Empty(t, r.requests(), "the requests are withdrawn")

	testenv.Exec(t, r.DB, "DROP TABLE bootstrap")
	assert.ErrorContains(t, r.client.Run(t.Context(), r.Name, []string{"a"}, nil), "which Maxwell makes at its first start")
}

func TestABusyMaxwellIsWaitedFor(t *testing.T) {
	const pickup = 10 * time.Second // A commit of Maxwell's that stalls for so long looks like no Maxwell.
	r := newRig(t, "UPDATE bootstrap SET inserted_rows = inserted_rows + 1 WHERE table_name = 'earlier'", bootstrap.Config{PickupTimeout: pickup})
	testenv.Exec(t, r.DB, "INSERT INTO bootstrap (database_name, table_name) VALUES ('x', 'earlier')")
	r.once(0, func() {
		time.Sleep(pickup + 500*time.Millisecond)
		_, _ = r.Exec(complete + " AND table_name = 'a'")
	})
	assert.NoError(t, r.run("a")[0].Err)
}

func TestAStalledRequestStays(t *testing.T) {
	r := newRig(t, start, bootstrap.Config{PickupTimeout: patience, StallTimeout: 100 * time.Millisecond})
	result := r.run("a")[0]
	assert.ErrorContains(t, result.Err, "no progress")
	assert.EqualValues(t, 1, result.Rows)
	assert.Equal(t, "a/maxwell", r.requests())
}

func TestADeletedRequestFails(t *testing.T) {
	r := newRig(t, "DELETE FROM bootstrap", bootstrap.Config{PickupTimeout: patience})
	assert.ErrorContains(t, r.run("a")[0].Err, "was deleted")
}

func TestAnInterruptWithdrawsOnlyAWaitingRequest(t *testing.T) {
	for sent, c := range []struct{ script, left string }{{"", ""}, {start, "a/maxwell"}} {
		t.Run("", func(t *testing.T) {
			r := newRig(t, c.script, bootstrap.Config{PickupTimeout: patience})
			ctx, interrupt := context.WithCancel(t.Context())
			r.once(int64(sent), interrupt)
			assert.ErrorIs(t, r.client.Run(ctx, r.Name, []string{"a", "a"}, nil), context.Canceled)
			assert.Equal(t, c.left, r.requests())
		})
	}
}

func TestAnOutageIsRiddenOut(t *testing.T) {
	r := newRig(t, start, bootstrap.Config{})
	proxy := testenv.NewProxy(t, r.URL)
	r.connect(testenv.OpenMySQL(t, proxy.URL), bootstrap.Config{PickupTimeout: patience})
	r.once(1, func() {
		proxy.SetDown(true)
		_, _ = r.Exec(complete)
		time.Sleep(300 * time.Millisecond)
		proxy.SetDown(false)
	})
	assert.Equal(t, bootstrap.Result{Table: "a", Rows: 3}, r.run("a")[0])
}

func TestNewNamesTheBadField(t *testing.T) {
	for field, config := range map[string]bootstrap.Config{
		"Delay": {Delay: -1}, "PickupTimeout": {PickupTimeout: -1}, "StallTimeout": {StallTimeout: -1},
	} {
		_, err := bootstrap.New(&sql.DB{}, config)
		assert.ErrorContains(t, err, "Config."+field)
	}
}
