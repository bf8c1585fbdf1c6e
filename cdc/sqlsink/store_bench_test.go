package sqlsink_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/sqlsink"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/storerows"
)

func BenchmarkSQLiteStore(b *testing.B) {
	store, _ := sqliteStore(b, sqlitePath(b), sqlsink.StoreConfig{})
	storerows.BenchmarkApply(b, store, func(writes []dim.Write) { storerows.Apply(b, store, writes...) })
}

// BenchmarkSQLiteBareInserts is the same work with one prepared INSERT, and no store.
func BenchmarkSQLiteBareInserts(b *testing.B) {
	store, db := sqliteStore(b, sqlitePath(b), sqlsink.StoreConfig{})
	args := make([]any, len(storerows.Users.Columns))
	storerows.BenchmarkApply(b, store, func(writes []dim.Write) {
		tx, err := db.Begin()
		require.NoError(b, err)
		insert, err := tx.Prepare("INSERT INTO USERS VALUES (?" + strings.Repeat(",?", len(args)-1) + ")")
		require.NoError(b, err)
		for _, w := range writes {
			for i := range args {
				if args[i] = nil; !w.Row.Value(i).IsNull() {
					args[i] = w.Row.Value(i).String()
				}
			}
			if _, err := insert.Exec(args...); err != nil {
				b.Fatal(err)
			}
		}
		require.NoError(b, tx.Commit())
	})
}

func BenchmarkMySQLStore(b *testing.B) {
	store := mysqlStore(b, testenv.NewDatabase(b, testenv.MySQL(b)).URL, sqlsink.StoreConfig{})
	storerows.BenchmarkApply(b, store, func(writes []dim.Write) { storerows.Apply(b, store, writes...) })
}

func TestSQLiteStoreAllocations(t *testing.T) {
	store, _ := sqliteStore(t, sqlitePath(t), sqlsink.StoreConfig{})
	storerows.Define(t, store, storerows.Users)
	writes := storerows.UserWrites(0, 1000)
	assert.Zero(t, testing.AllocsPerRun(10, func() { _ = store.Check(writes[0]) }))
	perRow := testing.AllocsPerRun(2, func() { storerows.Apply(t, store, writes...) }) / float64(len(writes))
	assert.Less(t, perRow, 13.0, "the driver needs one for each of the 11 texts")
}

// BenchmarkSQLiteDefine makes as many tables as a large job has, several at a time.
func BenchmarkSQLiteDefine(b *testing.B) {
	for _, tables := range []int{100, 1000} {
		b.Run(strconv.Itoa(tables), func(b *testing.B) {
			for b.Loop() {
				store, _ := sqliteStore(b, sqlitePath(b), sqlsink.StoreConfig{})
				var group errgroup.Group
				group.SetLimit(8)
				for i := range tables {
					table := storerows.Users
					table.Name += strconv.Itoa(i)
					group.Go(func() error {
						_, err := store.Define(b.Context(), table)
						return err
					})
				}
				require.NoError(b, group.Wait())
			}
		})
	}
}
