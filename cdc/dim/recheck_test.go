package dim_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

// unfenced is a store that cannot fence, as it hides its caller's context.
type unfenced struct {
	*spy
	fences    bool
	keysAsked int
}

func (u *unfenced) Apply(ctx context.Context, writes []dim.Write) ([]dim.Refusal, error) {
	if !u.fences {
		ctx = context.Background()
	}
	return u.spy.Apply(ctx, writes)
}

func (u *unfenced) Find(ctx context.Context, table string, by []string, values [][]string) ([]cdc.Row, error) {
	u.keysAsked += len(values)
	return u.spy.Find(ctx, table, by, values)
}

// watched is a sink on such a store, in a bubble's time.
type watched struct {
	*testing.T
	ctx     context.Context
	sink    *dim.Sink
	store   *unfenced
	damaged []string
}

func watch(t *testing.T, config dim.SinkConfig, test func(*watched)) {
	synctest.Test(t, func(t *testing.T) {
		_, spy := newSink(t, config)
		w := &watched{T: t, store: &unfenced{spy: spy}}
		w.ctx = dim.WithDamageHandler(t.Context(), func(_ context.Context, table, _ string) error {
			w.damaged = append(w.damaged, table)
			return nil
		})
		var err error
		w.sink, err = dim.NewSink(w.store, config)
		require.NoError(t, err)
		test(w)
	})
}

func (w *watched) takeOver() context.CancelFunc {
	lease, end := context.WithCancel(w.Context())
	w.ctx = dim.WithFence(w.ctx, &dim.Fence{Shares: []string{"0"}, Lease: lease})
	return end
}

func (w *watched) flush(changes ...cdc.Change) {
	require.NoError(w, w.sink.Write(w.ctx, changes))
	require.NoError(w, w.sink.Flush(w.ctx))
}

func (w *watched) idle(d time.Duration) {
	for range d / time.Second {
		time.Sleep(time.Second)
		w.flush()
	}
}

// land makes writes behind the sink's back.
func (w *watched) land(rows ...string) {
	for _, cells := range rows {
		_, err := w.store.Store.Apply(w.Context(), []dim.Write{{Row: row(cells)}})
		require.NoError(w, err)
	}
}

func (w *watched) rows() string { return strings.Join(dimtest.Lines(w.store, "T"), ";") }

func TestALateWriteIsUndone(t *testing.T) {
	for cause, doubt := range map[string]func(*watched){
		"a failed attempt": func(w *watched) { w.store.failures = 1 },
		"a takeover":       func(w *watched) { w.takeOver() },
		"a flush that was given up": func(w *watched) {
			w.store.failures = 1
			ctx, cancel := context.WithTimeout(w.ctx, time.Microsecond)
			defer cancel()
			require.NoError(w, w.sink.Write(ctx, []cdc.Change{put("1,old,old")}))
			require.Error(w, w.sink.Flush(ctx))
		},
	} {
		watch(t, dim.SinkConfig{}, func(w *watched) {
			doubt(w)
			w.flush(put("1,old,old"), put("2,old,old"), put("3,old,old"))
			w.idle(2 * time.Minute)
			w.flush(put("1,new,-"), remove("2"), remove("3"))
			w.flush(put("3,-,new"))
			w.idle(time.Minute)
			assert.Len(w, w.store.applied, 3, "%s: rows that are right are not written", cause)
			assert.Empty(w, w.damaged, cause)

			for _, wait := range []time.Duration{0, 14 * time.Minute} {
				w.idle(wait)
				w.land("1,old,old", "2,old,old", "3,old,old")
				w.idle(time.Minute)
				assert.Equal(w, "ID=1 A=new B=old;ID=3 B=new", w.rows(), cause)
			}
			assert.Contains(w, w.damaged, "T", cause)

			w.idle(3 * time.Minute)
			w.store.keysAsked = 0
			w.idle(2 * time.Minute)
			assert.Zero(w, w.store.keysAsked, "%s: doubts end", cause)
		})
	}
}

func TestKeysThatAreNotDoubtfulAreNotRead(t *testing.T) {
	for name, prepare := range map[string]func(*watched){
		"a store that fences": func(w *watched) { w.store.fences, w.store.failures = true, 1; w.takeOver() },
		"nothing has failed":  func(*watched) {},
		"long after a takeover": func(w *watched) {
			w.takeOver()
			w.flush(put("9,x,y"))
			w.idle(30 * time.Minute)
			w.store.keysAsked = 0
		},
	} {
		watch(t, dim.SinkConfig{}, func(w *watched) {
			prepare(w)
			w.flush(put("1,x,y"))
			w.idle(time.Minute)
			assert.Zero(w, w.store.keysAsked, name)
		})
	}
}

func TestNothingIsWrittenAgainOverAnotherWritersRows(t *testing.T) {
	watch(t, dim.SinkConfig{}, func(w *watched) {
		end := w.takeOver()
		w.store.failures = 1
		w.flush(put("1,mine,y"))
		end()
		w.takeOver()
		w.land("1,theirs,y")
		w.idle(time.Minute)
		assert.Equal(w, "ID=1 A=theirs B=y", w.rows())
		assert.Equal(w, []string{"T"}, w.damaged, "the failed attempt may still land")

		w.flush(put("1,secret,y"))
		w.sink.Forget("T")
		w.land("1,masked,y")
		w.idle(time.Minute)
		assert.Equal(w, "ID=1 A=masked B=y", w.rows())
	})
}

func TestALateWriteDoesNotOutliveATruncate(t *testing.T) {
	watch(t, dim.SinkConfig{}, func(w *watched) {
		w.takeOver()
		w.flush(put("1,x,y"), put("2,x,y"), cdc.Change{Op: cdc.OpTruncate, Table: layout}, put("2,new,-"))
		w.land("1,x,y", "2,x,y")
		w.idle(time.Minute)
		assert.Equal(w, "ID=2 A=new", w.rows())
	})
}

func TestDoubtsAreBounded(t *testing.T) {
	watch(t, dim.SinkConfig{MaxBytes: 10_000}, func(w *watched) {
		w.takeOver()
		for i := range 400 {
			w.flush(put(strconv.Itoa(i) + ",x,y"))
		}
		w.land("0,late,y")
		w.idle(2 * time.Second)
		assert.InDelta(w, 90, w.store.keysAsked, 15, "half of 40,000 bytes")
		assert.NotContains(w, w.rows(), "late", "the first keys of a replay are kept")

		w.damaged = nil
		for i := range 200 {
			w.store.failures = 1
			w.flush(put(strconv.Itoa(1000+i) + ",x,y"))
		}
		assert.Contains(w, w.damaged, "T", "what cannot be watched is reported")
	})
}
