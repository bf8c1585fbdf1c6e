package dim_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

// gated holds each Apply until it is given an outcome, or its context ends.
type gated struct {
	*spy
	outcomes chan error
}

func (g gated) Apply(ctx context.Context, writes []dim.Write) ([]dim.Refusal, error) {
	select {
	case err := <-g.outcomes:
		if err != nil {
			return nil, err
		}
		return g.spy.Apply(ctx, writes)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// inFlight returns a sink whose first two rows are held at the store, and whose third waits.
func inFlight(ctx context.Context, t *testing.T) (*dim.Sink, gated) {
	t.Helper()
	_, spy := newSink(t, dim.SinkConfig{})
	store := gated{spy, make(chan error, 2)}
	sink, err := dim.NewSink(store, dim.SinkConfig{FlushKeys: 2})
	require.NoError(t, err)
	require.NoError(t, sink.Write(ctx, []cdc.Change{put("1,old,y"), put("2,refused,y"), put("1,new,y")}))
	return sink, store
}

func TestFlushWaitsForTheBackgroundWriteAndKeepsTheOrder(t *testing.T) {
	sink, store := inFlight(t.Context(), t)
	store.outcomes <- nil
	store.outcomes <- nil
	var rejects cdc.Rejects
	require.NoError(t, rejects.Collect(sink.Flush(t.Context())))
	assert.Len(t, rejects, 1)
	assert.Equal(t, []string{"ID=1 A=new B=y"}, dimtest.Lines(store, "T"))
}

func TestAnInterruptedBackgroundWriteIsMadeAgain(t *testing.T) {
	call, end := context.WithCancel(t.Context())
	sink, store := inFlight(call, t)
	end()
	close(store.outcomes)
	var rejects cdc.Rejects
	require.NoError(t, rejects.Collect(sink.Flush(t.Context())))
	assert.Len(t, rejects, 1)
	assert.Equal(t, []string{"ID=1 A=new B=y"}, dimtest.Lines(store, "T"))
}

func TestAFailedOrDroppedBackgroundWriteFailsTheFlush(t *testing.T) {
	ended, end := context.WithCancel(t.Context())
	end()
	for want, ctx := range map[error]context.Context{assert.AnError: t.Context(), context.Canceled: ended} {
		sink, store := inFlight(t.Context(), t)
		if ctx.Err() == nil {
			store.outcomes <- want
		}
		require.ErrorIs(t, sink.Flush(ctx), want)
		close(store.outcomes)
		require.NoError(t, sink.Flush(t.Context()))
		assert.Empty(t, store.applied, "nothing is left to write")
	}
}
