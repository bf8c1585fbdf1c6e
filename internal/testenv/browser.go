package testenv

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Browse loads a page in headless Chromium, and returns its DOM once its scripts
// have run. The flags are Chromium's, such as --screenshot=FILE.
func Browse(t testing.TB, address string, flags ...string) string {
	t.Helper()
	flags = append(flags, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--hide-scrollbars", "--user-data-dir="+t.TempDir(), "--dump-dom")
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // It does not start as root otherwise.
	}
	var log strings.Builder
	browser := exec.CommandContext(t.Context(), Program(t, "chromium"), append(flags, address)...)
	browser.Stderr = &log
	dom, err := browser.Output()
	require.NoError(t, err, log.String())
	return string(dom)
}
