// Lookup prints users from Phoenix, through Redis.
//
//	go run ./examples/lookup phoenix://localhost:8765/EDU_REALTIME redis://localhost:6379 7 8
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/redis/rueidis"

	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/phoenix"
)

type user struct {
	NickName  string
	UserLevel int
}

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: lookup phoenix://host:8765/SCHEMA redis://host:6379 ID...")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, storeAddress, cacheAddress string, ids []string) error {
	store, err := phoenix.Open(storeAddress, phoenix.Config{})
	if err != nil {
		return err
	}
	defer store.Close()
	redis, err := rueidis.ParseURL(cacheAddress)
	if err != nil || strings.ContainsAny(cacheAddress[:strings.LastIndex(cacheAddress, "@")+1], "?#") {
		// The parser's own error would quote the password.
		return errors.New("the cache must be redis://user:password@host:6379, with the password percent-encoded")
	}
	cache, err := dimcache.Dial(store, redis, dimcache.Config{})
	if err != nil {
		return err
	}
	defer cache.Close()

	users := dimcache.NewTable[user](cache, "dim_user_info")
	for _, id := range ids {
		u, found, err := users.Get(ctx, id)
		if err != nil {
			return err // An outage is never "not found".
		}
		fmt.Printf("%s: found=%t %+v\n", id, found, u)
	}
	return nil
}
