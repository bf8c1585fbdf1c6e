package dimcache

import (
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc/sqlsink"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/phoenix"
)

// storeSuite depends on what the store does, and redisSuite only on Redis.
var (
	storeSuite = []func(*testing.T, backend){
		foundAndAbsent, awkwardValues, collidingKeys, batches, herd, byOtherColumns, typedRows,
		newColumn, truncation, javaKeysOnOtherColumns, neverStale,
	}
	redisSuite = []func(*testing.T, backend){
		javaFormat, twoStores, otherLayouts, overtakenLoad, boundedWait, garbledEntries, storeErrors, cancellation,
		sharedMissQueries, explicitInvalidation, inProcess, inProcessUnderRaces, inspection, overtakenIndexLoad, publications,
		failedWrite, secondDelete, clearingAfterCrash, lateDimension, plantedFaultsAreCaught,
	}
)

func runSuite(t *testing.T, b backend, suites ...[]func(*testing.T, backend)) {
	for _, suite := range suites {
		for _, test := range suite {
			name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
			t.Run(name[strings.LastIndexByte(name, '.')+1:], func(t *testing.T) { test(t, b) })
		}
	}
}

func TestSingleRedis(t *testing.T) { runSuite(t, singleBackend(t), storeSuite, redisSuite) }

func TestPhoenix(t *testing.T) {
	store, err := phoenix.Open(testenv.Phoenix(t).JoinPath(testenv.Name("test")).String(), phoenix.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	runSuite(t, backend{testenv.Redis(t), store}, storeSuite)
}

func TestMySQL(t *testing.T) {
	store, err := sqlsink.NewMySQLStore(testenv.NewDatabase(t, testenv.MySQL(t)).DB, sqlsink.StoreConfig{})
	require.NoError(t, err)
	runSuite(t, backend{testenv.Redis(t), store}, storeSuite)
}
