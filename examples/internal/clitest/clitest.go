// Package clitest runs an example program as a process, for its tests. The
// process is the test binary itself, so there is nothing to build, and the race
// detector covers it.
package clitest

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/internal/testenv"
)

const asProgram = "CLITEST_AS_PROGRAM"

// Patience is how long to wait for something that must happen, on a slow machine.
const Patience = 3 * time.Minute

// Main is a TestMain. In a process started by this package it runs main instead
// of the tests. Either way it fails if a goroutine is left.
func Main(m *testing.M, main func()) {
	if os.Getenv(asProgram) != "" {
		testenv.MainWithRedis(program(main))
	}
	testenv.MainWithRedis(m)
}

type program func()

func (p program) Run() int { p(); return 0 }

// Process is a run of the program. It is killed when the test ends.
type Process struct {
	// Cmd may be changed before Start, to set Dir, Env or Stdin.
	Cmd *exec.Cmd

	t              testing.TB
	stdout, stderr output
	exited         chan struct{}
	err            error
}

// Command prepares a run of the program under test, in a folder of its own.
func Command(t testing.TB, args ...string) *Process {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	p := &Process{Cmd: exec.Command(self, args...), t: t, exited: make(chan struct{})}
	p.Cmd.Env = append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	p.Cmd.Dir, p.Cmd.Stdout, p.Cmd.Stderr = t.TempDir(), &p.stdout, &p.stderr
	return p
}

// Start starts the process.
func (p *Process) Start() *Process {
	p.t.Helper()
	require.NoError(p.t, p.Cmd.Start())
	go func() {
		p.err = p.Cmd.Wait()
		close(p.exited)
	}()
	p.t.Cleanup(func() {
		p.Kill()
		if log := p.Stderr(); p.t.Failed() {
			p.t.Logf("the end of the standard error of process %d:\n%s", p.Cmd.Process.Pid, log[max(0, len(log)-6000):])
		}
	})
	return p
}

// Exits starts the process if need be, waits for its end, and requires the given status.
func (p *Process) Exits(status int) *Process {
	p.t.Helper()
	if p.Cmd.Process == nil {
		p.Start()
	}
	select {
	case <-p.exited:
	case <-time.After(Patience):
		_ = p.Cmd.Process.Signal(syscall.SIGQUIT)
		require.FailNow(p.t, "the process did not exit")
	}
	if _, exited := errors.AsType[*exec.ExitError](p.err); !exited {
		require.NoError(p.t, p.err)
	}
	require.Equal(p.t, status, p.Cmd.ProcessState.ExitCode(), "the exit status")
	return p
}

// Terminate sends SIGTERM, and requires the process to exit 0.
func (p *Process) Terminate() {
	p.t.Helper()
	require.NoError(p.t, p.Cmd.Process.Signal(syscall.SIGTERM))
	p.Exits(0)
}

// Kill sends SIGKILL, and waits for the end.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill()
	<-p.exited
}

// Wait starts the process, and returns its exit status, whatever that is.
func (p *Process) Wait() int {
	p.t.Helper()
	p.Start().Until("it ends", p.Ended)
	return p.Cmd.ProcessState.ExitCode()
}

// Ended reports whether the process has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Until waits for a condition, and fails the test if the process ends first.
func (p *Process) Until(what string, condition func() bool) {
	p.t.Helper()
	for deadline := time.After(Patience); !condition(); {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-p.exited:
			require.True(p.t, condition(), "the process ended before: %s", what)
		case <-deadline:
			require.FailNow(p.t, "timed out waiting until: "+what)
		}
	}
}

// Logs waits until standard error holds text.
func (p *Process) Logs(text string) {
	p.t.Helper()
	p.Until("it logs "+text, func() bool { return strings.Contains(p.Stderr(), text) })
}

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
