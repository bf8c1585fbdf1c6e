package open_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/dimjob/open"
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
