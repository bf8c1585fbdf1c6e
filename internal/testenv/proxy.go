package testenv

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Proxy stands between a client and a test server, to break the link.
type Proxy struct {
	// URL is the server's address, with the proxy in the server's place.
	URL *url.URL

	mu     sync.Mutex
	conns  map[net.Conn]bool
	down   bool
	downAt []byte
	copies sync.WaitGroup
}

// NewProxy forwards connections to target until the test ends.
func NewProxy(t testing.TB, target *url.URL) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", loopback(0))
	require.NoError(t, err)
	address := *target
	address.Host = listener.Addr().String()
	p := &Proxy{URL: &address, conns: map[net.Conn]bool{}}
	p.copies.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.forward(client, target.Host)
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.SetDown(true)
		p.copies.Wait()
	})
	return p
}

func (p *Proxy) forward(client net.Conn, target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.down {
		_ = client.Close()
		return
	}
	server, err := net.Dial("tcp", target)
	if err != nil {
		_ = client.Close()
		return
	}
	p.conns[client], p.conns[server] = true, true
	p.copies.Go(func() { p.pipe(client, server) })
	p.copies.Go(func() { p.pipe(server, io.TeeReader(client, &tripwire{proxy: p})) })
}

func (p *Proxy) pipe(to net.Conn, from io.Reader) {
	_, _ = io.Copy(to, from)
	_ = to.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, to)
}

// Cut closes every open connection. New ones still work.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.conns {
		_ = conn.Close()
	}
}

// SetDown starts or ends an outage, in which every connection is closed.
func (p *Proxy) SetDown(down bool) {
	p.mu.Lock()
	p.down = down
	p.mu.Unlock()
	if down {
		p.Cut()
	}
}

// SetDownAt starts an outage when a client next sends text, which does not reach the server.
func (p *Proxy) SetDownAt(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.downAt = []byte(text)
}

// tripwire looks for the text of SetDownAt in what one client sends.
type tripwire struct {
	proxy *Proxy
	tail  []byte // The text may come in two reads.
}

func (w *tripwire) Write(sent []byte) (int, error) {
	w.proxy.mu.Lock()
	text, tripped := w.proxy.downAt, false
	if len(text) > 0 {
		w.tail = append(w.tail[max(0, len(w.tail)-len(text)):], sent...)
		if tripped = bytes.Contains(w.tail, text); tripped {
			w.proxy.downAt = nil
		}
	}
	w.proxy.mu.Unlock()
	if tripped {
		w.proxy.SetDown(true)
	}
	return len(sent), nil
}
