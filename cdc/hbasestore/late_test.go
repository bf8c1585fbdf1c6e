package hbasestore

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/hbase"
	"github.com/dimflow/dimflow/internal/testenv"
)

// holdup keeps back the next request that has some text in it, as a slow network would.
type holdup struct {
	text           atomic.Pointer[string]
	held, released chan struct{}
}

type heldConn struct {
	net.Conn
	*holdup
}

func (h *holdup) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	return heldConn{conn, h}, err
}

func (c heldConn) Write(p []byte) (int, error) {
	if text := c.text.Load(); text != nil && bytes.Contains(p, []byte(*text)) && c.text.CompareAndSwap(text, nil) {
		close(c.held)
		<-c.released
	}
	return c.Conn.Write(p)
}

// around runs late until its request with text is on its way, then meanwhile, and then lets that request land.
func (h *holdup) around(t *testing.T, text string, late func() error, meanwhile func()) error {
	h.held, h.released = make(chan struct{}), make(chan struct{})
	h.text.Store(&text)
	result := make(chan error, 1)
	go func() { result <- late() }()
	select {
	case <-h.held:
		meanwhile()
	case <-time.After(time.Minute):
		t.Error("no request was held")
	}
	close(h.released)
	return <-result
}

func TestLateWrites(t *testing.T) {
	t.Parallel()
	s, h := newSite(t, testenv.HBase(t)), &holdup{}
	slow, successor := s.open(Config{dial: h.dial}), s.open(Config{})
	define(t, slow, users)
	apply(t, slow, upsert("1", "old"), upsert("2", "old"), upsert("3", "old"), upsert("4", "old"), upsert("5", "old"))
	under := func(fence *dim.Fence, writes ...dim.Write) func() error {
		return func() error {
			_, err := slow.Apply(dim.WithFence(t.Context(), fence), writes)
			return err
		}
	}

	// A request that was sent under its lease lands after the successor's. Only row 6 had no newer write.
	lease, end := context.WithCancel(t.Context())
	defer end()
	late := under(&dim.Fence{Lease: lease}, upsert("1", "late"), upsert("2", "late"), remove("3"), clearName("4"), upsert("5", "late"), upsert("6", "late"))
	require.NoError(t, h.around(t, "late", late, func() {
		end()
		apply(t, successor, upsert("1", "new"), remove("2"), upsert("3", "new"), upsert("4", "new"), clearName("5"))
	}))
	want := []string{"1 info:id=1 info:name=new", "3 info:id=3 info:name=new", "4 info:id=4 info:name=new", "5 info:id=5", "6 info:id=6 info:name=late"}
	assert.Equal(t, want, s.cells("users"))

	// A writer that is held up before it has its stamp gets a higher one than its successor's, and must not use it.
	lease, end = context.WithCancel(t.Context())
	defer end()
	err := h.around(t, clockRow, under(&dim.Fence{Lease: lease}, upsert("1", "late")), func() {
		end()
		apply(t, successor, upsert("1", "new"))
	})
	assert.ErrorIs(t, err, dim.ErrFenced)
	assert.Equal(t, want, s.cells("users"))

	// A repair's write is as old as its fence.
	repair := &dim.Fence{Pinned: true}
	require.NoError(t, under(repair)())
	apply(t, successor, upsert("1", "newer"))
	require.NoError(t, under(repair, upsert("1", "repaired"), upsert("3", "repaired"))())
	assert.Equal(t, []string{"1 info:id=1 info:name=newer", "3 info:id=3 info:name=repaired"}, s.cells("users")[:2])

	require.NoError(t, slow.Truncate(t.Context(), "users"))
	apply(t, successor, upsert("1", "old"), upsert("2", "old"))
	require.NoError(t, h.around(t, "FirstKeyOnly", func() error { return slow.Truncate(t.Context(), "users") }, func() {
		apply(t, successor, upsert("2", "new"))
	}))
	assert.Equal(t, []string{"2 info:id=2 info:name=new"}, s.cells("users"))
}

func TestStampsAndOtherClocks(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.HBase(t))
	define(t, s.open(Config{}), users)
	inFuture := func(d time.Duration) int64 { return time.Now().Add(d).UnixMilli() }

	// A region server whose clock is a little fast has stamped a put and a delete.
	s.put("users", inFuture(time.Second), "1", "info:id=1", "info:name=java")
	_, err := s.client.Mutate(t.Context(), s.path("users"), inFuture(2*time.Second), []string{"2"}, func(_ int, m *hbase.Mutation) { m.DeleteRow() })
	require.NoError(t, err)
	apply(t, s.open(Config{}), upsert("1", "go"), upsert("2", "go"))
	assert.Equal(t, []string{"1 info:id=1 info:name=go", "2 info:id=2 info:name=go"}, s.cells("users"))

	s.put("users", inFuture(time.Hour), "1", "info:name=java")
	store := s.open(Config{})
	_, err = store.Apply(t.Context(), []dim.Write{upsert("1", "hidden")})
	assert.ErrorContains(t, err, "s ahead of HBase's clock")
	assert.True(t, cdc.IsRetryable(err))

	// To the counter, this is as if HBase's clock had been set back by two hours.
	s.put(catalogName, inFuture(2*time.Hour), clockRow, "info:tick=")
	apply(t, store, remove("1"), remove("2"))
	apply(t, s.open(Config{}), upsert("1", "after"))
	assert.Equal(t, []string{"1 info:id=1 info:name=after"}, s.cells("users"))
}
