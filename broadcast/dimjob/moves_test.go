package dimjob_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/internal/testenv"
)

func TestKeyChangesWithMinimalImagesShareCommitsAndCanBeReplayed(t *testing.T) {
	t.Parallel()
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, db.DB, "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT)")
	r, state, before, theRule := newRig(t), t.TempDir(), t.TempDir(), rule("t", "dim_t", "id,a,b")
	r.Upstream = readerOf(t, db)
	runOnce(r, db, state, theRule)

	random, script := rand.New(rand.NewPCG(5, 6)), "SET binlog_row_image = MINIMAL;"
	for i := range 600 {
		id := random.IntN(20)
		script += []string{
			fmt.Sprintf("INSERT IGNORE INTO t VALUES (%d, %d, %d);", id, i, i),
			fmt.Sprintf("UPDATE IGNORE t SET id = %d WHERE id = %d;", random.IntN(20), id),
			fmt.Sprintf("UPDATE IGNORE t SET id = %d, a = %d WHERE id = %d;", random.IntN(20), i, id),
			fmt.Sprintf("DELETE FROM t WHERE id = %d;", id),
		}[random.IntN(4)]
	}
	testenv.Exec(t, db.DB, script)
	require.NoError(t, os.CopyFS(before, os.DirFS(state)))

	for _, from := range []string{state, before} { // The second is a crash before any commit.
		commits := 0
		r.OnCommit = func(cdc.Commit) { commits++ }
		runOnce(r, db, from, theRule)
		assert.Empty(t, r.problemsRepaired(theRule))
		assert.Less(t, commits, 40)
	}
}
