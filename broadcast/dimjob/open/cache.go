package open

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/redis/rueidis"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/internal/conn/login"
)

// Invalidator wraps store so that its writes clear the cache at a redis:// address.
func (o *Opener) Invalidator(ctx context.Context, store dim.Store, address string) (*dimcache.Invalidator, error) {
	client, err := o.redis(ctx, address)
	if err != nil {
		return nil, err
	}
	config := o.Invalidation
	config.KeyLayout, config.Logger = cmp.Or(config.KeyLayout, o.Lookups.KeyLayout), o.Logger
	invalidator, err := dimcache.NewInvalidator(store, client, config)
	if err != nil {
		return nil, invalid("cache", ": %w", err)
	}
	return own(o, invalidator, nil)
}

// Cache returns lookups of store through the cache at a redis:// address, or
// straight from the store if that is empty. If Redis is down the error is retryable.
func (o *Opener) Cache(ctx context.Context, store dim.Finder, address string) (_ *dimcache.Cache, err error) {
	var client rueidis.Client
	if address != "" {
		if client, err = o.redis(ctx, address); err != nil {
			return nil, err
		}
	}
	o.Lookups.Logger = o.Logger
	cache, err := dimcache.New(store, client, o.Lookups)
	if err != nil {
		return nil, invalid("cache", ": %w", err)
	}
	return own(o, cache, nil)
}

func (o *Opener) redis(ctx context.Context, address string) (client rueidis.Client, _ error) {
	option, err := rueidis.ParseURL(address)
	// The parser's message may quote the password, and with no // it would dial localhost.
	if err != nil || Scheme(address) == "" || login.Spilt(address) {
		return nil, invalid("cache", " must be redis://user:password@host:6379/0, or rediss:// for TLS, with the password percent-encoded")
	}
	option.DisableCache = true
	option.ReadBufferEachConn, option.WriteBufferEachConn = 64<<10, 64<<10 // The default is a MiB for each connection.
	option.Sentinel.TopologyRefreshInterval = 5 * time.Second              // Sentinel's word of a failover can be missed.
	err = o.reach(ctx, "Redis", func() (err error) {
		client, err = rueidis.NewClient(option)
		reply, _ := rueidis.IsRedisErr(err)
		if _, unreachable := errors.AsType[net.Error](err); unreachable || errors.Is(err, io.EOF) || reply != nil && reply.IsLoading() {
			return cdc.Retryable(err)
		}
		return err
	})
	if err != nil {
		return nil, failed("cache", err)
	}
	o.closers = append(o.closers, func() error { client.Close(); return nil })
	return client, nil
}
