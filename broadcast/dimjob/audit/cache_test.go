package audit_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/internal/testenv"
)

func TestStaleEntriesInRedis(t *testing.T) {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{testenv.Redis(t).Host}, DisableCache: true})
	require.NoError(t, err)
	defer client.Close()
	prefix := testenv.Name("test")
	layout := dimcache.KeyLayout(prefix + ":{table}:{COLUMN}:{value}")
	asJava := func(key, entry string) {
		require.NoError(t, client.Do(t.Context(), client.B().Set().Key(prefix+":dim_user:"+key).Value(entry).Ex(time.Hour).Build()).Error())
	}
	summaries := func(found findings) []string {
		return strings.Split(strings.ReplaceAll(strings.Join(found.list(), "\n"), " "+prefix+":dim_user:", " "), "\n")
	}

	r := newRig(t, userRule)
	r.mysql.create("edu.user", "id,name,level", "1,ann,1", "2,bob,NULL", "3,cat,2", "5,eve,NULL")
	r.putUsers("1,ann,1", "2,bob,NULL", "3,cat,2", "5,eve,null")
	invalidator, err := dimcache.NewInvalidator(r.store, client, dimcache.InvalidatorConfig{KeyLayout: layout, SecondDelete: -1})
	require.NoError(t, err)
	defer invalidator.Close()
	users, err := r.store.Describe(t.Context(), "dim_user")
	require.NoError(t, err)
	_, err = invalidator.Define(t.Context(), users) // A writer clears the cache at its start, which must come before the entries.
	require.NoError(t, err)
	cache, err := dimcache.New(r.store, client, dimcache.Config{KeyLayout: layout, RedisTimeout: time.Minute, Lifetime: time.Hour})
	require.NoError(t, err)
	defer cache.Close()
	r.Cache, r.Store = cache, invalidator

	_, err = cache.Find(t.Context(), "dim_user", map[string]string{"id": "1"})
	require.NoError(t, err)
	asJava("ID:2", `{"ID":"2","NAME":"bob"}`)
	asJava("id:3", `{"ID":"3","NAME":"cat","LEVEL":"1"}`)
	asJava("NAME:kit", `{"ID":"3","NAME":"kit","LEVEL":"2"}`)
	asJava("ID:4", `{"ID":"4","NAME":"gone"}`)
	asJava("NAME:torn", `{"ID":`)
	asJava("ID:5", `{"ID":"5","NAME":"eve","LEVEL":"null"}`)
	asJava("NAME:eve", `{"ID":"5","NAME":"eve","LEVEL":"null"}`)

	want := []string{
		"different DIM_USER 5 LEVEL", "stale DIM_USER ID:4", "stale DIM_USER NAME:kit NAME", "stale DIM_USER NAME:torn", "stale DIM_USER id:3 LEVEL",
	}
	found := r.verify()
	assert.Equal(t, want, summaries(found))
	assert.EqualValues(t, 8, r.stats.Entries)
	assert.Equal(t, map[string]string{"ID": "3"}, found[fmt.Sprintf("stale DIM_USER %s:dim_user:NAME:kit NAME", prefix)].Key)

	// Repairing row 5 clears its entry by id, and makes the one by name stale.
	assert.ElementsMatch(t, append(want, "stale DIM_USER NAME:eve LEVEL"), summaries(r.repair()))
	assert.Empty(t, r.verify())
	assert.EqualValues(t, 2, r.stats.Entries, "the good entries stay")
}
