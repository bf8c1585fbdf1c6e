package main

import (
	"testing"

	"github.com/dimflow/dimflow/examples/internal/clitest"
)

func TestAMiswrittenAddressShowsNoPassword(t *testing.T) {
	t.Parallel()
	clitest.HidesPasswords(t, 2, "mysql", "", "-source", "mysql://root@127.0.0.1:1/edu", "-target", "SLIP")
}
