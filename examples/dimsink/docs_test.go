package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/sample"
	"github.com/dimflow/dimflow/internal/testenv"
)

// docLines returns the lines of a page's code blocks in a language.
func docLines(t *testing.T, page, language string) (lines []string) {
	for _, block := range codeBlock.FindAllStringSubmatch(readPage(t, page), -1) {
		if block[2] == language {
			lines = append(lines, strings.Split(strings.TrimSpace(strings.ReplaceAll(block[3], "\\\n", "")), "\n")...)
		}
	}
	return lines
}

// docServers are the test's own topic, rules and schema, in place of the docs' addresses.
type docServers struct {
	store     store
	addresses map[string]string
}

func newDocServers(t *testing.T) docServers {
	topic := newTopic(t, testenv.Kafka(t))
	topic.send(sample.Changes)
	store := newPhoenix(t, testenv.Phoenix(t), strings.ToUpper(testenv.Name("docs")))
	return docServers{store, map[string]string{
		"kafka": topic.address(""), "mysql": newRuleTable(t, testenv.MySQL(t), "base_source").URL.String(),
		"phoenix": store.address, "redis": testenv.Redis(t).String(),
	}}
}

var docAddress = regexp.MustCompile(`([a-z]+)://\S+`)

func (s docServers) swapIn(text string) string {
	return docAddress.ReplaceAllStringFunc(text, func(address string) string {
		return s.addresses[docAddress.FindStringSubmatch(address)[1]]
	})
}

func TestTheReadmesCommandsRun(t *testing.T) {
	t.Parallel()
	lines := docLines(t, "../README.md", "sh")
	require.Contains(t, lines, "go run ./examples/dimsink")
	for _, line := range lines {
		if line == "make test" || strings.HasPrefix(line, "go install ") { // The one runs this test, and the guides' test runs the other.
			continue
		}
		command, ok := strings.CutPrefix(strings.ReplaceAll(line, "'", ""), "go run ./examples/dimsink")
		require.True(t, ok, "no test runs %s", line)
		t.Run("dimsink", func(t *testing.T) {
			if docAddress.MatchString(command) {
				servers := newDocServers(t)
				command = servers.swapIn(command) + " -once"
				defer func() { assert.Contains(t, servers.store.rows("DIM_BASE_SOURCE"), "SOURCE_SITE=播客") }()
			}
			clitest.Command(t, strings.Fields(command)...).Exits(0)
		})
	}
}

func TestTheDocsEnvironmentFileRuns(t *testing.T) {
	t.Parallel()
	servers := newDocServers(t)
	local := strings.NewReplacer("/var/lib/dimsink/", "", ":9464", ":0")
	p := clitest.Command(t, "-once")
	for _, line := range docLines(t, "operating.md", "ini") {
		if strings.HasPrefix(line, "DIMFLOW_") {
			p.Cmd.Env = append(p.Cmd.Env, servers.swapIn(local.Replace(line)))
		}
	}
	p.Exits(0)
	assert.Contains(t, servers.store.rows("DIM_BASE_SOURCE"), "SOURCE_SITE=播客")
}
