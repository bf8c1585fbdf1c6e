package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob/open"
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

func TestItTakesAnySource(t *testing.T) {
	dir := t.TempDir()
	changes, rules, address := filepath.Join(dir, "topic_db.jsonl"), filepath.Join(dir, "rules.csv"), "sqlite:"+filepath.Join(dir, "dim.db")
	require.NoError(t, os.WriteFile(changes, []byte(sample.Changes), 0o600))
	require.NoError(t, os.WriteFile(rules, []byte("source_table,sink_table,sink_columns\nuser_info,dim_masked,\"id,phone_num\"\n"), 0o600))
	clitest.Command(t, changes, rules, address, "").Exits(0)

	var opener open.Opener
	defer opener.Close()
	store, err := opener.Store(address)
	require.NoError(t, err)
	assert.Equal(t, "ID=1 PHONE_NUM=*0001", dimtest.Lines(store, "dim_masked")[0])
}
