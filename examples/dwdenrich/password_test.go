package main

import (
	"testing"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
)

func TestAMiswrittenAddressShowsNoPassword(t *testing.T) {
	t.Parallel()
	clitest.HidesPasswords(t, 2, "kafka", "", "-store", testenv.NewDatabase(t, testenv.MySQL(t)).URL.String(), "-source", "SLIP")
}
