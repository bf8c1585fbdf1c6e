package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const portsPerSet = 6

// ports gives each server's scheme, and its port's place in a set.
var ports = map[string]struct {
	scheme string
	offset int
}{
	"mysql": {"mysql", 0}, "redis": {"redis", 1}, "kafka": {"kafka", 2}, "hbase": {"hbase", 4}, "queryserver": {"phoenix", 5},
}

// Servers is a set of servers that belongs to one test, and ends with it.
type Servers struct {
	t    testing.TB
	base int
	env  []string
}

// Private returns a set with no server started yet. The settings are those of
// the script servers/servers, such as "MYSQL_FLAGS=--gtid-mode=ON". Like the
// shared servers, it skips the test where those are not there.
func Private(t testing.TB, settings ...string) *Servers {
	t.Helper()
	MySQL(t)
	// Not t.TempDir: a socket's path must be short.
	data, err := os.MkdirTemp("", "dimflow") //nolint:usetesting // See above.
	require.NoError(t, err)
	s := &Servers{t: t, base: freePorts(t)}
	s.env = append(append(os.Environ(), "SERVERS_DATA="+data, "SERVERS_PORT="+strconv.Itoa(s.base)), settings...)
	t.Cleanup(func() {
		s.Kill()
		require.NoError(t, os.RemoveAll(data))
	})
	return s
}

// SharedHBase is the setting that puts a private Query Server on the shared HBase.
func SharedHBase(t testing.TB) string {
	t.Helper()
	return "ZOOKEEPER_PORT=" + HBase(t).Port()
}

// ZooKeeperOf returns the host and port of the ZooKeeper in a Query Server's set.
func ZooKeeperOf(queryServer *url.URL) string {
	port, _ := strconv.Atoi(queryServer.Port())
	return loopback(port - 1)
}

// Start starts servers (mysql, redis, kafka, hbase, queryserver) and waits
// until they are ready. They keep their data and ports from one start to the next.
func (s *Servers) Start(names ...string) *Servers { s.t.Helper(); s.run("up", names); return s }

// Stop stops servers in good order.
func (s *Servers) Stop(names ...string) { s.t.Helper(); s.run("down", names) }

// Kill ends servers by SIGKILL.
func (s *Servers) Kill(names ...string) { s.t.Helper(); s.run("kill", names) }

// URL returns the address of mysql, redis, kafka, hbase or queryserver.
func (s *Servers) URL(name string) *url.URL {
	address := &url.URL{Scheme: ports[name].scheme, Host: loopback(s.base + ports[name].offset)}
	if name == "mysql" {
		address.User = url.User("root")
	}
	return address
}

func (s *Servers) run(verb string, names []string) {
	s.t.Helper()
	command := script(verb, names)
	command.Env = s.env
	output, err := command.CombinedOutput()
	require.NoError(s.t, err, "servers %s %v:\n%s", verb, names, output)
}

func script(verb string, args []string) *exec.Cmd {
	_, thisFile, _, _ := runtime.Caller(0)
	return exec.Command("bash", append([]string{filepath.Join(filepath.Dir(thisFile), "servers", "servers"), verb}, args...)...)
}

// JavaClient runs a Java source file with HBase's and Phoenix's own clients, and returns its output.
func JavaClient(t testing.TB, file string, args ...string) string {
	t.Helper()
	var log strings.Builder
	command := script("client", append([]string{file}, args...))
	command.Stderr = &log
	output, err := command.Output()
	require.NoError(t, err, "%s:\n%s", file, &log)
	return string(output)
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

// freePorts claims a run of ports below the ephemeral range. It holds the port
// after the run until the test ends, so that no other test takes the run while
// its servers are down.
func freePorts(t testing.TB) int {
	t.Helper()
	for range 100 {
		base := 24000 + 10*rand.IntN(600)
		claim, err := net.Listen("tcp", loopback(base+portsPerSet))
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		if allFree(base) {
			return base
		}
	}
	require.FailNow(t, "no free ports between 24000 and 30000")
	return 0
}

func allFree(base int) bool {
	for port := base; port < base+portsPerSet; port++ {
		probe, err := net.Listen("tcp", loopback(port))
		if err != nil {
			return false
		}
		_ = probe.Close()
	}
	return true
}
