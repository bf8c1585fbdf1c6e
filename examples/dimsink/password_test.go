package main

import (
	"testing"

	"github.com/dimflow/dimflow/examples/internal/clitest"
)

func TestAMiswrittenAddressShowsNoPassword(t *testing.T) {
	t.Parallel()
	for flag, scheme := range map[string]string{
		"-rules": "mysql", "-store": "phoenix", "-cache": "redis", "-dead-letters": "kafka", "-upstream": "mysql",
		"-facts": "kafka", "-fact-rules": "mysql",
	} {
		clitest.HidesPasswords(t, 2, scheme, "", flag, "SLIP")
	}
	rules := writeFile(t, "rules.csv", oneRule)
	clitest.HidesPasswords(t, 2, "kafka", "", "-rules", rules, "-source", "SLIP")
	clitest.HidesPasswords(t, 2, "mysql", "DIMFLOW_STATE", "-rules", rules, "-source", "mysql://root@127.0.0.1:1/edu")
	clitest.HidesPasswords(t, 2, "mysql", "DIMFLOW_DATABASE")
	clitest.HidesPasswords(t, 2, "mysql", "", "-startup", "-source=SLIP")
	clitest.HidesPasswords(t, 2, "mysql", "", "-source SLIP")
}
