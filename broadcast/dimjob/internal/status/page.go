package status

import (
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
)

//go:embed page.html page.css page.js
var files embed.FS

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page.html").Funcs(template.FuncMap{"number": number}).ParseFS(files, "page.html"))
})

// HistoryLength is how many samples of the lag the page shows. They are a second apart.
const HistoryLength = 300

// Page serves the page at /, and its facts at /status.json. Read must not block.
// The lags that it returns are the oldest first, and negative where not known.
func Page(read func() (Status, []time.Duration)) http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		s, lags := read()
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_ = pageTemplate().Execute(w, page{Status: s, Flow: flowOf(s), Chart: chartOf(lags)}) // It fails only if the reader has gone.
	})
	routes.HandleFunc("GET /status.json", func(w http.ResponseWriter, _ *http.Request) {
		s, _ := read()
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(s) // As above.
	})
	routes.Handle("GET /page.css", http.FileServerFS(files))
	routes.Handle("GET /page.js", http.FileServerFS(files))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		routes.ServeHTTP(w, r)
	})
}

type page struct {
	Status
	Flow  []stage
	Chart chart
}

// Troubled reports whether a problem is about a dimension.
func (p page) Troubled(table string) bool {
	return slices.ContainsFunc(p.Problems, func(p ledger.Problem) bool { return p.Table == table })
}

// stage is one box of the flow from MySQL to the cache.
type stage struct {
	Name, Detail string

	// Trouble is the kind of the stage's first problem, in words.
	Trouble string

	// Unknown says that the job cannot see the stage, or that there is none.
	Unknown bool
}

func flowOf(s Status) []stage {
	var job Job
	if len(s.Jobs) > 0 {
		job = slices.MaxFunc(s.Jobs, func(a, b Job) int { return a.ReportedAt.Compare(b.ReportedAt) })
	}
	var sources, written int64
	for _, d := range s.Dimensions {
		sources, written = sources+int64(len(d.Sources)), written+d.RowsWritten
	}
	idle := job.Instances == 0
	flow := []stage{
		{Name: stageMySQL, Detail: plural(sources, "source table"), Unknown: job.BehindSeconds == nil},
		{Name: stageStream, Unknown: idle, Detail: map[string]string{
			"kafka": "Kafka, " + plural(int64(len(job.Positions)), "partition"), "binlog": "the binlog", "file": "a file", "": "not read yet",
		}[job.Source]},
		{Name: stageJob, Detail: plural(int64(job.Instances), "instance"), Unknown: idle},
		{Name: stageStore, Detail: plural(int64(len(s.Dimensions)), "table") + ", " + plural(written, "row") + " written", Unknown: idle || len(s.Dimensions) == 0},
		{Name: stageCache, Detail: map[bool]string{true: "Redis", false: "none"}[job.HasCache], Unknown: !job.HasCache},
	}
	for _, p := range s.Problems {
		at := &flow[slices.IndexFunc(flow, func(f stage) bool { return f.Name == cmp.Or(stages[p.Kind], stageJob) })]
		at.Trouble = cmp.Or(at.Trouble, strings.ReplaceAll(p.Kind, "_", " "))
	}
	return flow
}

// chart is the recent lag as an SVG path, in a box of HistoryLength by 100.
type chart struct{ Path, Top, Now string }

func chartOf(lags []time.Duration) chart {
	top := 5 * time.Second // A healthy job's jitter should look flat.
	for _, lag := range lags {
		top = max(top, lag)
	}
	c, move := chart{Top: span(top), Now: "unknown"}, "M"
	var path strings.Builder
	for i, lag := range lags {
		if lag < 0 {
			c.Now, move = "unknown", "M"
			continue
		}
		fmt.Fprintf(&path, "%s%d %.1f", move, HistoryLength-len(lags)+i+1, 98-96*lag.Seconds()/top.Seconds())
		c.Now, move = span(lag), "L"
	}
	c.Path = path.String()
	return c
}
