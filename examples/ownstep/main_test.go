package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/sample"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
	"github.com/dimflow/dimflow/phoenix"
)

func TestMain(m *testing.M) { clitest.Main(m, main) }

func TestPhoneNumbersAreMasked(t *testing.T) {
	edu, rules := testenv.NewSample(t, testenv.MySQL(t)), testenv.NewDatabase(t, testenv.MySQL(t))
	rules.RunSample(t, sample.RulesSQL+"TRUNCATE table_process;"+
		"INSERT INTO table_process VALUES ('user_info', 'dim_masked', 'id,phone_num', NULL, NULL)")
	address := testenv.Phoenix(t).JoinPath(testenv.Name("step")).String()
	store, err := phoenix.Open(address, phoenix.Config{})
	require.NoError(t, err)
	defer store.Close()

	job := clitest.Command(t, edu.URL.String(), rules.URL.String(), address, testenv.Redis(t).String()).Start()
	job.Until("the users are stored", func() bool { return len(dimtest.Lines(store, "dim_masked")) == 200 })
	job.Terminate()
	assert.Equal(t, "ID=1 PHONE_NUM=*0001", dimtest.Lines(store, "dim_masked")[0])
}
