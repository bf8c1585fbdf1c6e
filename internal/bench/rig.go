package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/redis/rueidis"

	"github.com/dimflow/dimflow/internal/store/avatica"
)

const peerScript = "internal/bench/peers/peer"

// addresses are the servers' host:port.
type addresses struct{ mysql, redis, kafka, hbase, phoenix string }

func findServers() (a addresses, _ error) {
	for name, host := range map[string]*string{"MYSQL": &a.mysql, "REDIS": &a.redis, "KAFKA": &a.kafka, "HBASE": &a.hbase, "PHOENIX": &a.phoenix} {
		address, err := url.Parse(os.Getenv("DIMFLOW_TEST_" + name))
		if err != nil || address.Host == "" {
			return a, fmt.Errorf(`DIMFLOW_TEST_%s names no server: run "make bench", which starts them`, name)
		}
		*host = address.Host
	}
	return a, nil
}

func (a addresses) mysqlURL() string { return "mysql://root@" + a.mysql }

func (a addresses) redisOption() rueidis.ClientOption {
	return rueidis.ClientOption{InitAddress: []string{a.redis}, DisableCache: true}
}

// rig is what the benchmarks share: the servers, the programs and a folder for files.
type rig struct {
	addresses
	options
	dir string

	db, phoenixDB *sql.DB
	redisClient   rueidis.Client
	buildPeers    func() error
}

func newRig(ctx context.Context, o options) (_ *rig, err error) {
	r := &rig{options: o}
	if r.addresses, err = findServers(); err != nil {
		return nil, err
	}
	if _, err := os.Stat(peerScript); err != nil {
		return nil, errors.New("run it from the module's root")
	}
	if r.db, err = openMySQL(ctx, r.mysql); err != nil {
		return nil, err
	}
	if r.redisClient, err = rueidis.NewClient(r.redisOption()); err != nil {
		return nil, err
	}
	r.phoenixDB = sql.OpenDB(avatica.NewConnector(avatica.Config{URL: "http://" + r.phoenix, Timeout: patience}))
	r.buildPeers = sync.OnceValue(func() error {
		log.Print("building the Java peers; the first time also downloads Flink")
		return command(ctx, peerScript, "build")
	})
	if r.dir, err = os.MkdirTemp("", "dimflow-bench"); err != nil || r.bin != "" {
		return r, err
	}
	r.bin = r.dir
	if err := command(ctx, "go", "build", "-o", r.bin, "./examples/dimsink", "./examples/cdcprint", "./examples/dwdenrich"); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *rig) close() {
	r.redisClient.Close()
	_ = errors.Join(r.db.Close(), r.phoenixDB.Close(), os.RemoveAll(r.dir))
}

// scaled applies -scale to a number of rows, and keeps it a multiple of 1,000.
func (r *rig) scaled(rows int) int { return max(1, int(float64(rows)*r.scale)/1000) * 1000 }

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func command(ctx context.Context, name string, args ...string) error {
	if output, err := exec.CommandContext(ctx, name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, output)
	}
	return nil
}
