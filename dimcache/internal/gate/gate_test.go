package gate_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/dimcache/internal/gate"
	"github.com/dimflow/dimflow/internal/store/ledgertable"
	"github.com/dimflow/dimflow/internal/util/existed"
)

// ledger is that of a job which writes once a second, and is always so far behind MySQL.
type ledger struct {
	dim.Finder
	skew, lag time.Duration
	debt      string
}

func quoted(t time.Time) string { return `"` + t.Format(time.RFC3339Nano) + `"` }

func (l ledger) Scan(_ context.Context, _ string, after []string, _ int) (rows []cdc.Row, _ error) {
	clock := time.Now().Truncate(time.Second).Add(l.skew)
	for _, entry := range [][2]string{
		{"rule/T/t", `{"Job":"j"}`},
		{"~debt/1", l.debt},
		{"~position/j", fmt.Sprintf(`{"Job":"j","Owned":[0],"Parts":{"0":{"Flushes":1}},"Timed":true,"Heals":true,"Clock":%s,"Through":%s}`,
			quoted(clock), quoted(clock.Add(-l.lag)))},
	} {
		if entry[0] > after[0] && entry[1] != "" {
			rows = append(rows, ledgertable.Put(entry[0], entry[1]).Row)
		}
	}
	return rows, nil
}

// waited returns how long a fact is held, up to a minute. Its statement and its commit were so long ago.
func (l ledger) waited(t *testing.T, written, committed time.Duration) time.Duration {
	var bound existed.Bound
	began := time.Now()
	bound.Raise(began.Add(-committed))
	ctx, cancel := context.WithTimeout(bound.In(t.Context()), time.Minute)
	defer cancel()
	facts := []cdc.Change{{Time: began.Add(l.skew - written)}}
	err := gate.New(l, []string{"t"}, time.Second, slog.New(slog.DiscardHandler)).Do(ctx, facts, func(gate.Pass) error { return nil })
	require.ErrorIs(t, err, ctx.Err())
	return time.Since(began)
}

func TestAFactWaitsForItsCommitOnAnyClock(t *testing.T) {
	for _, skew := range []time.Duration{0, 8 * time.Hour, -8 * time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			l := ledger{skew: skew, lag: 20 * time.Second}
			assert.InDelta(t, 21.5, l.waited(t, time.Hour, 0).Seconds(), 1.5, "a long transaction, with a skew of %s", skew)
			assert.Less(t, l.waited(t, time.Hour, time.Minute), 2*time.Second, "a backlog, with a skew of %s", skew)
		})
	}
}

func TestADebtForManyCausesHoldsFactsFromTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := ledger{debt: fmt.Sprintf(`{"Dimension":"T","Fill":true,"From":%s,"Through":%s}`, quoted(time.Now().Add(-time.Hour)), quoted(time.Now()))}
		assert.Zero(t, l.waited(t, 2*time.Hour, 2*time.Hour))
		assert.Equal(t, time.Minute, l.waited(t, time.Minute, time.Minute))
	})
}
