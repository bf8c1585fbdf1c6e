// Package testenv gives tests the real servers: the shared set that "make test"
// starts, private ones to restart or configure, and a proxy that cuts links.
package testenv

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// MySQL returns the shared MySQL's address, with no database.
func MySQL(t testing.TB) *url.URL { t.Helper(); return shared(t, "MYSQL") }

// Redis returns the shared Redis's address.
func Redis(t testing.TB) *url.URL { t.Helper(); return shared(t, "REDIS") }

// Kafka returns the shared Kafka's address, with no topic.
func Kafka(t testing.TB) *url.URL { t.Helper(); return shared(t, "KAFKA") }

// Phoenix returns the shared Query Server's address, with no schema.
func Phoenix(t testing.TB) *url.URL { t.Helper(); return shared(t, "PHOENIX") }

// HBase returns the address of the shared HBase's ZooKeeper, with no namespace.
func HBase(t testing.TB) *url.URL { t.Helper(); return shared(t, "HBASE") }

// Name returns a name that no other test has, for a database, topic or table.
func Name(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:8]) }

// Long skips a test that is too slow for CI, unless DIMFLOW_TEST_LONG is set.
func Long(t testing.TB) {
	t.Helper()
	if os.Getenv("DIMFLOW_TEST_LONG") == "" {
		t.Skip("a long test: set DIMFLOW_TEST_LONG=1 to run it")
	}
}

// Program returns the path of a program that few tests need, such as chromium. It
// skips the test if that is not installed, and under CI fails it.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("needs %s, which .ci/run installs", name)
	}
	require.NoError(t, err)
	return path
}

var announceSkip sync.Once

// shared skips the test if the server is not there, and under CI fails it.
func shared(t testing.TB, server string) *url.URL {
	t.Helper()
	variable := "DIMFLOW_TEST_" + server
	if os.Getenv(variable) == "" {
		if os.Getenv("CI") != "" {
			t.Fatalf("%s is not set, and CI may not skip a server test", variable)
		}
		announceSkip.Do(tellTerminal)
		t.Skipf("needs a real server: %s is not set; \"make test\" starts them all", variable)
	}
	address, err := url.Parse(os.Getenv(variable))
	require.NoError(t, err, variable)
	return address
}

// tellTerminal goes round "go test ./...", which hides a passing package's output.
func tellTerminal() {
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		_, _ = fmt.Fprintf(terminal, "skip\t%s: the tests that need real servers (-v lists them; \"make test\" runs them)\n",
			strings.TrimSuffix(filepath.Base(os.Args[0]), ".test"))
		_ = terminal.Close()
	}
}
