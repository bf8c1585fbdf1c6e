package main

import (
	"testing"

	"github.com/dimflow/dimflow/examples/internal/clitest"
)

func TestAMiswrittenAddressShowsNoPassword(t *testing.T) {
	t.Parallel()
	clitest.HidesPasswords(t, 1, "redis", "", "phoenix://127.0.0.1:1/EDU", "SLIP", "7")
}
