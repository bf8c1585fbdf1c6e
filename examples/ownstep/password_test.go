package main

import (
	"testing"

	"github.com/dimflow/dimflow/examples/internal/clitest"
)

func TestAMiswrittenAddressShowsNoPassword(t *testing.T) {
	t.Parallel()
	clitest.HidesPasswords(t, 1, "mysql", "", "SLIP", "rules.csv", "sqlite:dim.db", "")
}
