package status

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/internal/testenv"
)

// twoRefreshes lets the page's timers run, on a clock that takes no time.
const twoRefreshes = "--virtual-time-budget=5000"

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestThePageFollowsTheJobAndSaysWhenItIsGone(t *testing.T) {
	t.Parallel()
	var asked atomic.Int64
	page := Page(func() (Status, []time.Duration) {
		if asked.Add(1) == 1 {
			return Empty(now), nil
		}
		return Empty(now, StoreDown()), nil
	})
	dom := testenv.Browse(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asked.Load() == 2 {
			panic(http.ErrAbortHandler)
		}
		page.ServeHTTP(w, r)
	})), twoRefreshes)
	assert.Contains(t, dom, "The store does not answer.")
	assert.NotContains(t, dom, "All is well.")
	assert.Contains(t, dom, `<p id="lost" role="alert">`)
}

// frames shows the page at three widths, and writes down what a browser makes of each.
const frames = `<!doctype html><body><script>
for (const width of [320, 390, 1280]) {
  const frame = Object.assign(document.createElement("iframe"), { src: "/", width });
  document.body.append(frame);
  setTimeout(() => {
    const page = frame.contentDocument, boxes = [...page.querySelectorAll("#flow li")].map(li => li.offsetTop);
    const foreign = frame.contentWindow.performance.getEntriesByType("resource").filter(r => !r.name.startsWith(location.origin));
    document.body.append(width + ": overflow " + (page.documentElement.scrollWidth - width) + ", rows " + new Set(boxes).size +
      ", planted " + page.querySelectorAll("marquee").length + ", named " + page.body.innerText.includes("<marquee>") +
      ", foreign " + foreign.length + ", lost " + !page.getElementById("lost").hidden + ";");
  }, 4500);
}
</script>`

func TestThePageFitsAPhoneAndKeepsNamesAsText(t *testing.T) {
	t.Parallel()
	name := `"><marquee>用户` + strings.Repeat("x", 200)
	troubled := with(report(0, 0, 1), func(r *ledger.Report) {
		r.Positions = []string{name}
		r.Problems = []ledger.Problem{BadRule(&tableprocess.RuleError{Rule: tableprocess.Rule{SourceTable: name, SinkTable: name}, Err: assert.AnError})}
	})
	s := Of(viewOf(t, name, name, ledger.Debt{ID: "a", Dimension: name, Cause: name}), ledger.Reports{Instances: []ledger.Report{troubled}}, now)
	routes := http.NewServeMux()
	routes.Handle("/", Page(func() (Status, []time.Duration) { return s, []time.Duration{0, time.Hour} }))
	routes.HandleFunc("/frames", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, frames) })
	dom := testenv.Browse(t, serve(t, routes)+"/frames", twoRefreshes)
	for width, rows := range map[int]int{320: 5, 390: 5, 1280: 1} {
		assert.Contains(t, dom, fmt.Sprintf("%d: overflow 0, rows %d, planted 0, named true, foreign 0, lost false;", width, rows))
	}
}

func TestThePageIsReadOnly(t *testing.T) {
	page := Page(func() (Status, []time.Duration) { return Empty(now), nil })
	for request, want := range map[string]int{"GET /": 200, "GET /status.json": 200, "POST /": 405, "GET /page.html": 404} {
		method, path, _ := strings.Cut(request, " ")
		reply := httptest.NewRecorder()
		page.ServeHTTP(reply, httptest.NewRequest(method, path, nil))
		assert.Equal(t, want, reply.Code, request)
		assert.Contains(t, reply.Header().Get("Content-Security-Policy"), "default-src 'none'")
	}
}
