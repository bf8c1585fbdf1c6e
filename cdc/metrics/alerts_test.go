package metrics_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/internal/testenv"
)

func readMonitoring(t *testing.T, name string) string {
	text, err := os.ReadFile("../../docs/monitoring/" + name)
	require.NoError(t, err)
	return string(text)
}

func TestTheAlertsPassTheirTests(t *testing.T) {
	rules, tests := readMonitoring(t, "alerts.yml"), readMonitoring(t, "alerts_test.yml")
	test := func(rules string) (string, error) {
		promtool := exec.Command(testenv.Program(t, "promtool"), "test", "rules", "alerts_test.yml")
		promtool.Dir = t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(promtool.Dir, "alerts.yml"), []byte(rules), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(promtool.Dir, "alerts_test.yml"), []byte(tests), 0o600))
		output, err := promtool.CombinedOutput()
		return string(output), err
	}
	output, err := test(rules)
	require.NoError(t, err, output)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rules, -1) {
		assert.Contains(t, tests, `alertname="`+alert[1]+`"`, "it has no test")
	}

	for right, wrong := range map[string]string{"bad_rules > 0": "bad_rules > 1", " unless dimflow_kafka_source_partitions == 0": ""} {
		output, err := test(strings.Replace(rules, right, wrong, 1))
		require.Error(t, err, "a planted fault passes: %s", right)
		assert.Contains(t, output, "got:")
	}
}

func TestTheAlertsNameRealMetrics(t *testing.T) {
	metrics := scrape(t, everything(t))
	names := regexp.MustCompile(`\bdimflow_\w+`).FindAllString(readMonitoring(t, "alerts.yml"), -1)
	require.NotEmpty(t, names)
	for _, name := range names {
		assert.Contains(t, metrics, "# TYPE "+name+" ")
	}
}
