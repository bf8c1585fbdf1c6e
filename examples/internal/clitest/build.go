package clitest

import (
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

var builds sync.Map // of func() ([]byte, error), by the program's name

// Build compiles another of the example programs, once, and returns its path.
// That is beside the test binary, in a folder that go test removes.
func Build(t testing.TB, name string) string {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	path := self + "." + name
	build, _ := builds.LoadOrStore(name, sync.OnceValues(func() ([]byte, error) {
		args := []string{"build", "-o", path}
		if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			args = append(args, "-race") // The packages are already compiled so.
		}
		return exec.Command("go", append(args, "../"+name)...).CombinedOutput()
	}))
	output, err := build.(func() ([]byte, error))()
	require.NoError(t, err, "%s", output)
	return path
}
