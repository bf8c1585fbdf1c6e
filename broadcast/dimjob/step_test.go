package dimjob_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

func keeping(keep func(c *cdc.Change) bool) tableprocess.Step {
	return func(_ context.Context, c *cdc.Change) (bool, error) { return keep(c), nil }
}

func status(row cdc.Row) string { return row.Get("status").String() }

// openOnly are the ways in which users spell "only the open rows".
var openOnly = map[string]tableprocess.Step{
	"drops the closed":    keeping(func(c *cdc.Change) bool { return status(c.After) != "closed" }),
	"keeps the open":      keeping(func(c *cdc.Change) bool { return status(c.After) == "open" }),
	"keeps an open Row()": keeping(func(c *cdc.Change) bool { return status(c.Row()) == "open" }),
	"makes a delete": keeping(func(c *cdc.Change) bool {
		if status(c.After) == "closed" {
			c.Op, c.Before, c.After = cdc.OpDelete, c.After, cdc.Row{}
		}
		return true
	}),
	"makes a delete with no rows": keeping(func(c *cdc.Change) bool {
		if status(c.After) == "closed" {
			c.Op, c.After = cdc.OpDelete, cdc.Row{}
		}
		return true
	}),
	"also skips updates": keeping(func(c *cdc.Change) bool { return status(c.After) != "closed" && c.Op != cdc.OpUpdate }),
	"also skips reads":   keeping(func(c *cdc.Change) bool { return status(c.After) != "closed" && c.Op != cdc.OpRead }),
}

// counted is a user's wrapper, which hides the source's Select.
type counted struct{ cdc.Source }

// runOnce runs the job from MySQL, behind a wrapper, to the binlog's end.
func runOnce(r *rig, db testenv.Database, state string, rules ...tableprocess.Rule) {
	r.t.Helper()
	require.NoError(r.t, tryOnce(r, db, state, rules...), r.log.String())
}

func tryOnce(r *rig, db testenv.Database, state string, rules ...tableprocess.Rule) error {
	checkpoints, err := mysqlcdc.OpenFileStore(state)
	require.NoError(r.t, err)
	defer checkpoints.Close()
	source, err := mysqlcdc.NewSource(r.t.Context(), mysqlcdc.Config{Address: db.URL.String(), Checkpoints: checkpoints, Once: true})
	require.NoError(r.t, err)
	defer source.Close()
	r.Source = counted{source}
	return r.run(rules...)
}

func TestTheStreamABackfillAndVerifyAgreeOnWhichRowsAStepKeeps(t *testing.T) {
	for name, step := range openOnly {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := testenv.NewDatabase(t, testenv.MySQL(t))
			testenv.Exec(t, db.DB, "CREATE TABLE t (id INT PRIMARY KEY, status TEXT); CREATE VIEW kept AS SELECT * FROM t WHERE status = 'open'")
			streamed, backfilled, state, theRule := newRig(t), newRig(t), t.TempDir(), rule("t", "dim_t", "id,status")
			streamed.Step, backfilled.Step, streamed.Upstream = step, step, readerOf(t, db)
			runOnce(streamed, db, state, theRule)

			random := rand.New(rand.NewPCG(1, 2))
			var script strings.Builder
			for range 120 {
				id, to := random.IntN(20), []string{"open", "closed"}[random.IntN(2)]
				fmt.Fprintf(&script, "SET binlog_row_image = %s;", []string{"FULL", "FULL", "MINIMAL"}[random.IntN(3)])
				script.WriteString([]string{
					fmt.Sprintf("INSERT IGNORE INTO t VALUES (%d, '%s');", id, to),
					fmt.Sprintf("INSERT IGNORE INTO t VALUES (%d, 'open');", id),
					fmt.Sprintf("UPDATE t SET status = '%s' WHERE id = %d;", to, id),
					fmt.Sprintf("UPDATE IGNORE t SET id = %d WHERE id = %d;", random.IntN(20), id),
					fmt.Sprintf("DELETE FROM t WHERE id = %d;", id),
				}[random.IntN(5)])
			}
			testenv.Exec(t, db.DB, script.String())
			runOnce(streamed, db, state, theRule)
			runOnce(backfilled, db, t.TempDir(), theRule)

			want := dimtest.Expected(t, db.DB, rule("kept", "", "id,status"))
			require.NotEmpty(t, want)
			assert.Equal(t, want, dimtest.Lines(streamed.Store, "dim_t"))
			assert.Equal(t, want, dimtest.Lines(backfilled.Store, "dim_t"))

			testenv.Exec(t, db.DB, "UPDATE t SET status = 'closed' WHERE status = 'open' LIMIT 1")
			auditor, err := audit.New(audit.Config{
				Rules: []tableprocess.Rule{theRule}, Store: streamed.Store, Upstream: streamed.Upstream, Step: step, Grace: time.Millisecond,
			})
			require.NoError(t, err)
			var found []audit.Problem
			require.NoError(t, auditor.Verify(t.Context(), nil, func(f audit.Finding) error { found = append(found, f.Problem); return nil }))
			assert.Equal(t, []audit.Problem{audit.Extra}, found, "only the row that was closed since")
		})
	}
}

func TestAWrappedSourceStillBackfills(t *testing.T) {
	db, r, state := testenv.NewDatabase(t, testenv.MySQL(t)), newRig(t), t.TempDir()
	testenv.Exec(t, db.DB, "CREATE TABLE t (id INT PRIMARY KEY, x INT); INSERT INTO t VALUES (1, 2)")
	runOnce(r, db, state, rule("t", "dim_t", "id"))
	runOnce(r, db, state, rule("t", "dim_t", "id,x"))
	assert.Equal(t, "ID=1 X=2", r.rows("dim_t"))
}

func TestAStepThatSkipsAnUpdateOrADeleteLosesNoRow(t *testing.T) {
	for name, step := range map[string]tableprocess.Step{
		"by operation":               keeping(func(c *cdc.Change) bool { return c.Op == cdc.OpInsert || c.Op == cdc.OpRead }),
		"by a column that is absent": keeping(func(c *cdc.Change) bool { return status(c.After) == "open" && c.Op != cdc.OpDelete }),
	} {
		r := newRig(t)
		r.Step = step
		r.add("edu.t", "insert", `{"id":1,"status":"open","x":1}`)
		r.add("edu.t", "update", `{"id":1,"x":2}`)
		r.add("edu.t", "delete", `{"id":1,"status":"open","x":2}`)
		require.NoError(t, r.run(rule("t", "dim_t", "id,status,x")))
		assert.Equal(t, "ID=1 STATUS=open X=1", r.rows("dim_t"), name)
	}
}

func TestAColumnThatAStepAddsMustBeTheDimensions(t *testing.T) {
	for columns, want := range map[string]string{"id,extra": "ID=1 EXTRA=e", "id": ""} {
		r := newRig(t)
		r.Step = keeping(func(c *cdc.Change) bool { c.After = c.After.Add("extra", cdc.Text("e")); return true })
		r.add("edu.t", "insert", `{"id":1}`)
		if err := r.run(rule("t", "dim_t", columns)); want == "" {
			assert.ErrorContains(t, err, "name it in the rule's sink_columns")
		}
		assert.Equal(t, want, r.rows("dim_t"))
	}
}
