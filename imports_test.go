package dimflow_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/internal/util/wildcard"
)

const module = "github.com/dimflow/dimflow/"

// mayLink gives what each public package may link besides the standard library,
// golang.org/x, segmentio/asm, cdc, cdc/dim, and the internal packages that keep to the same list.
var mayLink = map[string][]string{
	"cdc":                    {},
	"cdc/dim":                {},
	"cdc/dim/storetest":      {},
	"cdc/cdctest":            {},
	"cdc/jsonl":              {},
	"cdc/canaljson":          {},
	"cdc/sqlsink":            {},
	"cdc/hbasestore":         {"google.golang.org/protobuf*", "github.com/go-zookeeper/zk"},
	"cdc/kafkacdc":           {"github.com/twmb/franz-go*", "github.com/klauspost/compress*", "github.com/pierrec/lz4*"},
	"maxwell":                {},
	"maxwell/bootstrap":      {},
	"debezium":               {},
	"broadcast":              {},
	"broadcast/tableprocess": {},
	"broadcast/dimjob":       {"broadcast", "broadcast/tableprocess"},
	"broadcast/dimjob/audit": {"broadcast/tableprocess"},
	"dimcache/dimjoin":       {"dimcache", "github.com/redis/rueidis*"},
	"phoenix":                {"google.golang.org/protobuf*", "github.com/go-zookeeper/zk"},
	"dimcache":               {"github.com/redis/rueidis*"},
}

// mayNotLink is for the packages whose libraries bring in too many others to list.
var mayNotLink = map[string][]string{
	"cdc/mysqlcdc":          {"*prometheus*", "*franz-go*", "*rueidis*", "*sqlite*", "*go-sql-driver*", "broadcast*", "phoenix", "cdc/cdctest"},
	"cdc/metrics":           {"*sqlite*", "cdc/cdctest", "broadcast*"},
	"cdc/metrics/*":         {"*sqlite*", "cdc/cdctest"},
	"broadcast/dimjob/open": {"*prometheus*", "cdc/cdctest"},
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return wildcard.Match(pattern, name) })
}

// mayImport reports whether a public package may link another, and whether there is a rule for it.
func mayImport(name, dependency string) (allowed, ruled bool) {
	if matchesAny([]string{"*testify*", "examples/*", "broadcast/dimjob/open"}, dependency) || name == "broadcast" {
		return false, true
	}
	if allowed, ruled := mayLink[name]; ruled {
		return matchesAny(append([]string{"cdc", "cdc/dim", "*internal/*", "golang.org/x/*", "github.com/segmentio/asm*"}, allowed...), dependency), true
	}
	for pattern, forbidden := range mayNotLink {
		if wildcard.Match(pattern, name) {
			return !matchesAny(forbidden, dependency), true
		}
	}
	return false, false
}

func TestImportsRunOneWay(t *testing.T) {
	output, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...").Output()
	require.NoError(t, err)
	checked := 0
	for line := range strings.Lines(string(output)) {
		paths := strings.Fields(line)
		name, isBelowRoot := strings.CutPrefix(paths[0], module)
		if !isBelowRoot || matchesAny([]string{"examples/*", "*internal/*"}, name) {
			continue
		}
		checked++
		for _, path := range paths[1:] {
			if host, _, _ := strings.Cut(path, "/"); strings.Contains(host, ".") {
				allowed, ruled := mayImport(name, strings.TrimPrefix(path, module))
				require.True(t, ruled, "%s is a new public package: give it a rule", name)
				assert.True(t, allowed, "%s links %s", name, path)
			}
		}
	}
	assert.Greater(t, checked, len(mayLink))
}

func TestTheImportRulesCatchAWrongImport(t *testing.T) {
	for name, dependency := range map[string]string{
		"broadcast": "cdc", "cdc/metrics": "broadcast/dimjob/open", "dimcache": "github.com/twmb/franz-go/pkg/kgo", "cdc/mysqlcdc": "github.com/prometheus/client_golang/prometheus",
	} {
		allowed, _ := mayImport(name, dependency)
		assert.False(t, allowed, name)
	}
}
