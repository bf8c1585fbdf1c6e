package hbase

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// connsPerServer bounds the calls that are under way to one server, and so the memory of their replies.
const connsPerServer = 16

// pool keeps connections between calls.
type pool struct {
	config *Config

	mu      sync.Mutex
	servers map[endpoint]*serverConns
	closed  bool
}

type serverConns struct {
	slots chan struct{}
	idle  []*conn
}

// call sends one request, once.
func (p *pool) call(ctx context.Context, to endpoint, method string, request payload) (payload, error) {
	server := p.server(to)
	select {
	case server.slots <- struct{}{}:
		defer func() { <-server.slots }()
	case <-ctx.Done():
		return payload{}, ctx.Err()
	}
	c, err := p.take(server)
	if err != nil {
		return payload{}, err
	}
	if c == nil {
		link, err := p.config.Dial(ctx, "tcp", to.address)
		if err != nil {
			return payload{}, linkError(ctx, to, err)
		}
		c = &conn{Conn: link, service: to.service, greeting: greeting(to.service, p.config.User)}
	}
	reply, reusable, err := c.call(ctx, method, request, p.config.Timeout)
	p.release(server, c, reusable)
	if _, answered := errors.AsType[*exception](err); err == nil || answered || errors.Is(err, ErrKerberos) {
		return reply, err
	}
	if ctx.Err() == nil {
		p.closeIdle(server) // They are older than this one, so the server has most likely closed them too.
	}
	return payload{}, linkError(ctx, to, err)
}

func linkError(ctx context.Context, to endpoint, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("HBase's server %s: %w", to.address, ctx.Err())
	}
	return passingf("no answer from HBase's server %s: %w", to.address, err)
}

func (p *pool) server(to endpoint) *serverConns {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.servers == nil {
		p.servers = map[endpoint]*serverConns{}
	}
	if p.servers[to] == nil {
		p.servers[to] = &serverConns{slots: make(chan struct{}, connsPerServer)}
	}
	return p.servers[to]
}

// take returns an idle connection, or nil.
func (p *pool) take(server *serverConns) (c *conn, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errClosed
	}
	if last := len(server.idle) - 1; last >= 0 {
		c, server.idle = server.idle[last], server.idle[:last]
	}
	return c, nil
}

func (p *pool) release(server *serverConns, c *conn, reusable bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if reusable && !p.closed {
		server.idle = append(server.idle, c)
	} else {
		_ = c.Close()
	}
}

func (p *pool) closeIdle(server *serverConns) {
	p.mu.Lock()
	defer p.mu.Unlock()
	server.closeIdle()
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, server := range p.servers {
		server.closeIdle()
	}
}

func (s *serverConns) closeIdle() {
	for _, c := range s.idle {
		_ = c.Close()
	}
	s.idle = nil
}
