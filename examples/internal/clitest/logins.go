package clitest

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// slips are ways to miswrite an address. The library's tests try many more.
var slips = []string{"root:hunter2@tcp(127.0.0.1:1)/edu", " SCHEME://root:hunter2@127.0.0.1:1/edu"}

// HidesPasswords runs the program with each slip of an address in place of the
// word SLIP, or in the variable, if one is named. It must exit with status,
// print no password, and make no file that is named after one.
func HidesPasswords(t *testing.T, status int, scheme, variable string, args ...string) {
	t.Helper()
	for _, slip := range slips {
		slip = strings.ReplaceAll(slip, "SCHEME", scheme)
		p := Command(t, args...)
		for i, arg := range p.Cmd.Args {
			p.Cmd.Args[i] = strings.ReplaceAll(arg, "SLIP", slip)
		}
		if variable != "" {
			p.Cmd.Env = append(p.Cmd.Env, variable+"="+slip)
		}
		p.Exits(status)
		shown := p.Stdout() + p.Stderr()
		require.NoError(t, filepath.WalkDir(p.Cmd.Dir, func(path string, _ fs.DirEntry, err error) error {
			shown += "\n" + path
			return err
		}))
		assert.NotContains(t, strings.ToLower(shown), "hunter2", "%s %q", variable, p.Cmd.Args[1:])
		assert.Contains(t, p.Stderr(), "://", "the right form, for %s %q", variable, p.Cmd.Args[1:])
	}
}
