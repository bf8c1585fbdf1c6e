package clitest

import (
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
)

// Listen is the argument that has a process serve its routes on a free port.
const Listen = "-listen=127.0.0.1:0"

var servingAt = regexp.MustCompile(`/readyz" address=(127\.0\.0\.1:\d+)`)

// Address returns the host and port of a process that was started with [Listen].
func (p *Process) Address() string {
	p.t.Helper()
	p.Until("it listens", func() bool { return servingAt.MatchString(p.Stderr()) })
	return servingAt.FindStringSubmatch(p.Stderr())[1]
}

// Get asks such a process for a route.
func (p *Process) Get(route string) (status int, body string) {
	p.t.Helper()
	client := http.Client{Timeout: Patience}
	reply, err := client.Get("http://" + p.Address() + route)
	require.NoError(p.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(p.t, err)
	return reply.StatusCode, string(text)
}

// IsReady reports whether /readyz passes.
func (p *Process) IsReady() bool {
	p.t.Helper()
	status, _ := p.Get("/readyz")
	return status == http.StatusOK
}

// Metric returns the value of a series, written as /metrics has it, or -1 if it is absent.
func (p *Process) Metric(series string) float64 {
	p.t.Helper()
	_, body := p.Get("/metrics")
	for line := range strings.Lines(body) {
		if text, found := strings.CutPrefix(line, series+" "); found {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			require.NoError(p.t, err)
			return value
		}
	}
	return -1
}

// Reaches waits until a series has the given value.
func (p *Process) Reaches(series string, value float64) {
	p.t.Helper()
	p.Until(series+" is "+strconv.FormatFloat(value, 'g', -1, 64), func() bool { return p.Metric(series) == value })
}
