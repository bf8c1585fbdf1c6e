package dimcache

import (
	"context"
	"flag"
	"io"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc/dim"
)

func TestKeyLayouts(t *testing.T) {
	for layout, want := range map[KeyLayout]string{
		"":                          "dim:dim_x:A:1_B:2",
		"dim:{table}:{value}":       "dim:dim_x:1_2",
		"DIM:{TABLE}:{value}":       "DIM:DIM_X:1_2",
		"{table}:{column}={value}":  "dim_x:a=1_b=2",
		"{table}_{COLUMN}{value}":   "dim_x_A1_B2",
		"dim:{table}":               "",
		"dim:{value}:{table}":       "",
		"{table}{value}":            "",
		"{tag}:{table}:{value}":     "",
		"dim:{table}:{value}:extra": "",
	} {
		template, err := layout.parse()
		if want == "" {
			assert.ErrorContains(t, err, string(DefaultKeyLayout), layout)
			continue
		}
		require.NoError(t, err)
		form := template.javaForms("Dim_X", []string{"A", "b"})[0]
		assert.Equal(t, want, form.key([]string{"1", "2"}))
		assert.Equal(t, []string{want, want}, form.keys([][]string{{"1", "2"}, {"1", "2"}}))
	}
}

func TestFlags(t *testing.T) {
	var config InvalidatorConfig
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.TextVar(&config.KeyLayout, "keys", DefaultKeyLayout, "")
	flags.TextVar(&config.Indexes, "indexes", Indexes(nil), "")
	require.NoError(t, flags.Parse([]string{"-keys", "{table}:{value}", "-indexes", "dim_a:x, dim_b:y + z,"}))
	assert.Equal(t, InvalidatorConfig{KeyLayout: "{table}:{value}", Indexes: Indexes{{"dim_a", []string{"x"}}, {"dim_b", []string{"y", "z"}}}}, config)
	assert.Equal(t, "dim_a:x,dim_b:y+z", flags.Lookup("indexes").Value.String())

	assert.Error(t, flags.Set("keys", "dim:*"))
	for _, bad := range []string{"dim_a", "dim_a:", ":x", "dim_a:x,y", "dim_a:x+X", "dim_a:x:y"} {
		assert.ErrorContains(t, flags.Set("indexes", bad), "the index of", bad)
	}
}

func TestBadConfigsAreNamed(t *testing.T) {
	store := newSQLite(t)
	for want, config := range map[string]Config{
		"key layout": {KeyLayout: "x"}, "Lifetime": {Lifetime: 86400}, "Lease": {Lease: -time.Second}, "MaxLoads": {MaxLoads: -1},
		"use Dial": {LocalBytes: 1 << 20},
	} {
		_, err := New(store, nil, config)
		assert.ErrorContains(t, err, want)
	}
	_, err := New(nil, nil, Config{})
	assert.ErrorContains(t, err, "needs a store")
	_, err = Dial(store, rueidis.ClientOption{ReplicaOnly: true}, Config{})
	assert.ErrorContains(t, err, "ReplicaOnly")

	for want, config := range map[string]InvalidatorConfig{
		"key layout": {KeyLayout: "x"}, "Indexes": {Indexes: Indexes{{Table: "t"}}}, "WaitReplicas": {WaitReplicas: -1},
		"NoJavaReaders": {NoJavaReaders: true, SecondDelete: time.Second},
	} {
		_, err := NewInvalidator(store, struct{ rueidis.Client }{}, config)
		assert.ErrorContains(t, err, want)
	}
	_, err = NewInvalidator(store, nil, InvalidatorConfig{})
	assert.ErrorContains(t, err, "a Redis client")

	id := []string{"id"}
	for want, config := range map[string]EnricherConfig{
		"Joins":          {},
		"Table and On":   {Joins: []Join{{Table: "t", On: id, Then: []Join{{Table: "u"}}}}},
		"column AS name": {Joins: []Join{{Table: "t", On: id, Select: []string{"a, b"}}}},
		"selected twice": {Joins: []Join{{Table: "t", On: id, Select: []string{"a", "b AS A"}}}},
		"Wait":           {Joins: userThenPair, Wait: -1},
	} {
		_, err := NewEnricher(openCache(t, store, nil, Config{}), config)
		assert.ErrorContains(t, err, want)
	}
}

func TestBadLoaders(t *testing.T) {
	keyless := func(context.Context, []string, [][]string) ([]map[string]string, error) {
		return []map[string]string{{"name": "x"}}, nil
	}
	for want, loader := range map[string]Loader{
		"has only":        {Table: pairs, Load: keyless},
		"Load is nil":     {Table: users},
		"needs a key":     {Table: dim.Table{Name: users.Name, Columns: []string{"name"}, Key: []string{"id"}}, Load: keyless},
		"without its key": {Table: users, Load: keyless},
	} {
		_, _, err := openCache(t, loader, nil, Config{}).Get(t.Context(), users.Name, "1")
		assert.ErrorContains(t, err, want)
	}
}

func TestTableMadeAnewWithAnotherKey(t *testing.T) {
	loader := &Loader{Table: users, Load: func(context.Context, []string, [][]string) ([]map[string]string, error) {
		return []map[string]string{{"id": "1", "name": "Ann"}}, nil
	}}
	cache := openCache(t, loader, nil, Config{})
	_, _, err := cache.Get(t.Context(), users.Name, "1")
	require.NoError(t, err)

	loader.Table.Key = []string{"NAME"}
	_, _, err = cache.Get(t.Context(), users.Name, "1")
	assert.ErrorIs(t, err, errKeyChanged, "no writer would clear a row cached under the old key")
	_, found, err := cache.Get(t.Context(), users.Name, "Ann")
	require.NoError(t, err)
	assert.True(t, found)
}
