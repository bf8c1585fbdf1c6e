// Package reference holds what the real Flink CDC and Maxwell printed for some
// scenarios, and the tests that compare our output with it.
//
// In each folder of testdata, setup.sql ran before the reader started, and
// changes.sql while it streamed. The .jsonl files are unedited. They come from
// MySQL 8.0.33 in UTC without GTIDs, Flink CDC 3.5.0 and Maxwell 1.45.0, on
// Java 17. The test's table of recordings gives the settings of each.
package reference

import (
	"embed"
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed testdata/*/*.sql testdata/*/*.jsonl
var files embed.FS

// Read returns the files that match a pattern such as "*/maxwell.jsonl", end to end.
func Read(t testing.TB, pattern string) string {
	t.Helper()
	names, err := fs.Glob(files, "testdata/"+pattern)
	require.NoError(t, err)
	require.NotEmpty(t, names, pattern)
	var all strings.Builder
	for _, name := range names {
		content, err := files.ReadFile(name)
		require.NoError(t, err)
		all.Write(content)
	}
	return all.String()
}

// Lines returns the lines of the files that match a pattern.
func Lines(t testing.TB, pattern string) []string {
	t.Helper()
	return strings.Split(strings.TrimSuffix(Read(t, pattern), "\n"), "\n")
}
