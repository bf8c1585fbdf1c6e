package tableprocess_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
)

// Checkpoints hold these tags, so an upgrade that changed one would copy its table again.
func TestVersion1BackfillTagsStay(t *testing.T) {
	router, err := tableprocess.NewRouter(tableprocess.RouterConfig{Rules: []tableprocess.Rule{
		{SourceTable: "t", SinkTable: "DIM_USER", Key: []string{"ID"}, Columns: []string{"NAME", "ID"}},
		{SourceTable: "t", SinkTable: "DIM_PAIR", Key: []string{"B", "A"}, Columns: []string{"A", "B"}},
	}})
	require.NoError(t, err)
	assert.Equal(t, "363163624835cbc5", router.Fingerprint("edu", "T"))
	assert.Empty(t, router.Fingerprint("edu", "other"))
}
