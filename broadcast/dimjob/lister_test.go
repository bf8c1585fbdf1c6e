package dimjob

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
)

func TestASlowListingHoldsUpOneCallerAndServesALaterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lists, began := 0, time.Now()
		l := &lister{
			start: func(work func(context.Context)) { go work(t.Context()) },
			list: func(context.Context) ([]*cdc.Table, error) {
				time.Sleep(time.Minute)
				lists++
				return []*cdc.Table{{Name: "t"}}, nil
			},
		}
		for range 3 {
			assert.Nil(t, l.since(t.Context(), time.Now(), time.Second))
		}
		assert.Equal(t, time.Second, time.Since(began))

		time.Sleep(2 * time.Minute)
		found := l.since(t.Context(), began, time.Second)
		require.NotNil(t, found)
		assert.Len(t, found.tables, 1)
		assert.Equal(t, 1, lists)

		assert.NotSame(t, found, l.since(t.Context(), time.Now(), time.Hour), "that one is too old")
		assert.Equal(t, 2, lists)
	})
}
