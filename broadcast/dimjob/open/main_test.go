package open

import (
	"testing"

	"github.com/dimflow/dimflow/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithRedis(m) }
