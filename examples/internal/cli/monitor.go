package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/broadcast/dimjob/open"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
	"github.com/dimflow/dimflow/cdc/metrics"
	"github.com/dimflow/dimflow/cdc/metrics/auditmetrics"
	"github.com/dimflow/dimflow/cdc/metrics/cachemetrics"
	"github.com/dimflow/dimflow/cdc/metrics/kafkametrics"
	"github.com/dimflow/dimflow/cdc/metrics/mysqlmetrics"
	"github.com/dimflow/dimflow/cdc/metrics/phoenixmetrics"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/phoenix"
)

// monitor is what -listen shows: metrics, health, readiness and the job's status page.
type monitor struct {
	address  string
	registry *prometheus.Registry
	commits  *metrics.Commits

	mu     sync.Mutex
	checks map[string]metrics.Check
	page   http.Handler // the job's, once there is one
}

// listen serves the routes if -listen is given, from before any server is open.
// The program is not ready until it has called Monitor.
func (a *App) listen() error {
	m := &a.monitor
	m.registry, m.commits = prometheus.NewRegistry(), metrics.NewCommits()
	m.checks = map[string]metrics.Check{"start": func(context.Context) error { return errors.New("the program is still opening its servers") }}
	if m.address == "" {
		return nil
	}
	m.registry.MustRegister(m.commits, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	handler, err := metrics.NewHandler(metrics.HandlerConfig{
		Gatherer: m.registry,
		Checks:   map[string]metrics.Check{"start": m.check("start"), "source": m.check("source"), "job": m.check("job")},
		Logger:   a.Logger,
	})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", m.address)
	if err != nil {
		return fmt.Errorf("-listen: %w", err)
	}
	routes := http.NewServeMux()
	for _, route := range []string{"/metrics", "/healthz", "/readyz"} {
		routes.Handle(route, handler)
	}
	routes.HandleFunc("/", m.servePage)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	a.Defer(func() error { defer serving.Wait(); return server.Close() })
	a.Logger.Info("serving /metrics, /healthz and /readyz", "address", listener.Addr().String())
	return nil
}

func (m *monitor) servePage(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	page, starting := m.page, m.checks["start"] != nil
	m.mu.Unlock()
	switch {
	case page != nil:
		page.ServeHTTP(w, r)
	case starting:
		w.Header().Set("Refresh", "2")
		http.Error(w, "The program is waiting for a server to answer. Its log says which.", http.StatusServiceUnavailable)
	default:
		http.Error(w, "This program serves /metrics, /healthz and /readyz.", http.StatusNotFound)
	}
}

// check passes unless the program has a check of that name, and it fails.
func (m *monitor) check(name string) metrics.Check {
	return func(ctx context.Context) error {
		m.mu.Lock()
		check := m.checks[name]
		m.mu.Unlock()
		if check == nil {
			return nil
		}
		return check(ctx)
	}
}

// OnCommit is for [cdc.RunConfig] and [dimjob.Config].
func (a *App) OnCommit(commit cdc.Commit) { a.monitor.commits.Observe(commit) }

// Monitor takes all of the program's parts, once they are open. It ignores those
// that have no metrics, such as files.
func (a *App) Monitor(parts ...any) {
	m := &a.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.checks, "start")
	for _, part := range parts {
		switch part := part.(type) {
		case *dimjob.Job:
			m.registry.MustRegister(metrics.Job(part.Stats))
			m.checks["job"], m.page = part.Ready, part.StatusPage()
		case *open.Join:
			m.registry.MustRegister(metrics.Join(part.Stats))
			m.checks["job"] = part.Ready
		case *audit.Auditor:
			m.registry.MustRegister(auditmetrics.Auditor(part.Stats))
		case *kafkacdc.Source:
			m.registry.MustRegister(kafkametrics.Source(part.Stats))
			m.checks["source"] = kafkametrics.Ready(part.Stats)
		case *mysqlcdc.Source:
			m.registry.MustRegister(mysqlmetrics.Source(part.Stats))
			m.checks["source"] = mysqlmetrics.Ready(part.Stats)
		case *kafkacdc.Sink:
			m.registry.MustRegister(kafkametrics.Sink(part.Stats))
		case *phoenix.Store:
			m.registry.MustRegister(phoenixmetrics.Store(part.Stats))
		case *dimcache.Cache:
			if part != nil {
				m.registry.MustRegister(cachemetrics.Cache(part.Stats))
			}
		case *dimcache.Invalidator:
			if part != nil {
				m.registry.MustRegister(cachemetrics.Invalidator(part.Stats))
			}
		}
	}
}
