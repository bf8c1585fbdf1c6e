package open_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/dimjob/open"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
	"github.com/dimflow/dimflow/internal/sample"
)

func TestAnErrorNamesItsSetting(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("rules.csv", []byte(sample.Rules), 0o600))
	require.NoError(t, os.WriteFile("changes.jsonl", nil, 0o600))
	for _, c := range []struct {
		setting string
		invalid bool
		spoil   func(*open.Opener, *open.Addresses)
	}{
		{"source", true, func(_ *open.Opener, at *open.Addresses) { at.Source = "redis://127.0.0.1:1" }},
		{"source", false, func(_ *open.Opener, at *open.Addresses) { at.Source = "missing.jsonl" }},
		{"rules", true, func(_ *open.Opener, at *open.Addresses) { at.Rules = "mysql://root@127.0.0.1:1" }},
		{"rules", false, func(_ *open.Opener, at *open.Addresses) { at.Rules = "missing.csv" }},
		{"store", true, func(_ *open.Opener, at *open.Addresses) { at.Store = "" }},
		{"store", false, func(o *open.Opener, _ *open.Addresses) { o.ReadOnly = true }},
		{"cache", true, func(_ *open.Opener, at *open.Addresses) { at.Cache = "127.0.0.1:1" }},
		{"dead-letters", true, func(_ *open.Opener, at *open.Addresses) { at.DeadLetters = "-" }},
		{"format", true, func(o *open.Opener, _ *open.Addresses) { o.Format = "avro" }},
		{"startup", true, func(o *open.Opener, _ *open.Addresses) { o.Startup = "soon" }},
		{"state", true, func(o *open.Opener, at *open.Addresses) {
			o.State, at.Source = "redis://127.0.0.1:1", "mysql://root@127.0.0.1:1/edu"
		}},
	} {
		var opener open.Opener
		at := open.Addresses{Source: "changes.jsonl", Rules: "rules.csv", Store: "sqlite:dim.db"}
		c.spoil(&opener, &at)
		_, err := opener.Job(t.Context(), at, dimjob.Config{})
		var bad *open.Error
		require.ErrorAs(t, err, &bad, c.setting)
		assert.Equal(t, c.setting, bad.Setting)
		assert.Equal(t, c.invalid, bad.Invalid, err)
		assert.NoError(t, opener.Close())
	}
}

func TestAMiswrittenAddressIsRefusedAndNotShown(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("rules.csv", []byte(sample.Rules), 0o600))
	require.NoError(t, os.WriteFile("changes.jsonl", nil, 0o600))
	for _, slip := range []string{
		"root:hunter2@HOST/edu", "root:hunter2@tcp(HOST)/edu", "SCHEME:/root:hunter2@HOST/edu", "SCHEME:root:hunter2@HOST/edu",
		"SCHEME//root:hunter2@HOST/edu", " SCHEME://root:hunter2@HOST/edu", `"SCHEME://root:hunter2@HOST/edu"`, "'SCHEME://root:hunter2@HOST/edu'",
		"sqlite:root:hunter2@HOST/edu", "sqlite://root:hunter2@HOST/edu", "jdbc:SCHEME://HOST/edu?password=hunter2", "HOST/edu?password=hunter2",
		"root:hunter2://x@HOST/edu", "SCHEME://root:hunter2@tcp(HOST)/edu", "SCHEME:///root:hunter2@HOST/edu",
		"SCHEME://root:x@HOST?hunter2@HOST/edu", "SCHEME://root:x@HOST#hunter2@HOST/edu", "SCHEME://root:x@HOST/hunter2@HOST/edu",
	} {
		for _, c := range []struct{ setting, scheme string }{
			{"source", "mysql"}, {"source", "kafka"}, {"upstream", "mysql"}, {"rules", "mysql"}, {"state", "mysql"},
			{"store", "mysql"}, {"store", "phoenix"}, {"cache", "redis"}, {"dead-letters", "kafka"}, {"output", "kafka"},
		} {
			var opener open.Opener
			var output string
			at := open.Addresses{Source: "changes.jsonl", Rules: "rules.csv", Store: "sqlite::memory:"}
			if c.setting == "state" {
				at.Source = "mysql://root@127.0.0.1:1/edu"
			}
			address := strings.NewReplacer("SCHEME", c.scheme, "HOST", "127.0.0.1:1").Replace(slip)
			*map[string]*string{
				"source": &at.Source, "upstream": &at.Upstream, "rules": &at.Rules, "state": &opener.State,
				"store": &at.Store, "cache": &at.Cache, "dead-letters": &at.DeadLetters, "output": &output,
			}[c.setting] = address
			_, err := opener.Job(t.Context(), at, dimjob.Config{})
			if output != "" {
				_, err = opener.Output(output, kafkacdc.SinkConfig{})
			}
			assert.NoError(t, opener.Close())

			var bad *open.Error
			if assert.ErrorAs(t, err, &bad, "%s %q", c.setting, address) {
				assert.True(t, bad.Invalid && bad.Setting == c.setting, "%s %q: %v", c.setting, address, err)
				assert.NotContains(t, err.Error(), "hunter2", "%s %q", c.setting, address)
			}
		}
	}
	made, err := filepath.Glob("*")
	require.NoError(t, err)
	assert.Equal(t, []string{"changes.jsonl", "rules.csv"}, made)
}
