package main

import (
	"testing"

	"github.com/dimflow/dimflow/examples/internal/clitest"
)

func TestAMiswrittenAddressShowsNoPassword(t *testing.T) {
	t.Parallel()
	clitest.HidesPasswords(t, 2, "mysql", "", "verify", "SLIP")
	clitest.HidesPasswords(t, 2, "mysql", "", "bootstrap", "-source", "SLIP")
}
