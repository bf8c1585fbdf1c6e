package phoenix_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

// gateway is an HTTP proxy before a real Query Server, which a test can have
// lose, delay or answer single requests.
type gateway struct {
	t      *testing.T
	target *url.URL
	client http.Client

	mu    sync.Mutex
	traps map[string]trap
	seen  []string
	sent  [][]byte
	kept  [][]byte // the ids of connections that are not to be closed
}

// trap handles a request in the gateway's place. forward sends it on, and returns the answer.
type trap func(w http.ResponseWriter, r *http.Request, forward func() (int, []byte))

var requestName = regexp.MustCompile(`Requests\$(\w+)Request`)

func newGateway(t *testing.T, target *url.URL) *gateway {
	g := &gateway{t: t, target: target, traps: map[string]trap{}, client: http.Client{Transport: &http.Transport{}}}
	t.Cleanup(g.client.CloseIdleConnections)
	return g
}

// serve returns the address of the gateway, over plain HTTP.
func (g *gateway) serve() *url.URL {
	server := httptest.NewServer(g)
	g.t.Cleanup(server.Close)
	return &url.URL{Scheme: "phoenix", Host: server.Listener.Addr().String()}
}

// once sets a trap for the next request of a name, such as "Commit", or with a "DELETE FROM" statement.
func (g *gateway) once(name string, do trap) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.traps[name] = do
}

// before runs do just before the next request of a name goes through.
func (g *gateway) before(name string, do func()) {
	g.once(name, func(w http.ResponseWriter, r *http.Request, forward func() (int, []byte)) {
		do()
		relay(w, r, forward)
	})
}

// requests returns the names of the requests since its last call.
func (g *gateway) requests() (names []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	names, g.seen = g.seen, nil
	return names
}

var (
	connectionID  = regexp.MustCompile(`[A-Z2-7]{26}`)
	statementText = regexp.MustCompile(`SELECT [ -~]*\)`)
)

// keepOpen stops the client from closing the connection of a trapped request.
func (g *gateway) keepOpen(r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.kept = append(g.kept, connectionID.Find(body))
}

// requestWith returns the first request that has held text.
func (g *gateway) requestWith(text string) []byte {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, body := range g.sent {
		if bytes.Contains(body, []byte(text)) {
			return body
		}
	}
	return nil
}

func (g *gateway) statementWith(text string) string {
	return string(statementText.Find(g.requestWith(text)))
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	name := string(requestName.FindSubmatch(body)[1])
	g.mu.Lock()
	g.seen = append(g.seen, name)
	g.sent = append(g.sent, body)
	if name == "PrepareAndExecute" && bytes.Contains(body, []byte("DELETE FROM")) {
		name = "DELETE FROM"
	}
	do := g.traps[name]
	delete(g.traps, name)
	if strings.HasPrefix(name, "Close") && slices.ContainsFunc(g.kept, func(id []byte) bool { return bytes.Contains(body, id) }) {
		do = answerWith(http.StatusBadGateway, "")
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	g.mu.Unlock()
	if do == nil {
		do = relay
	}
	do(w, r, func() (int, []byte) { return g.forward(body) })
}

func (g *gateway) forward(body []byte) (int, []byte) {
	response, err := g.client.Post("http://"+g.target.Host, "application/x-google-protobuf", bytes.NewReader(body))
	if err != nil {
		return http.StatusBadGateway, nil
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	assert.NoError(g.t, err)
	return response.StatusCode, answer
}

func relay(w http.ResponseWriter, _ *http.Request, forward func() (int, []byte)) {
	status, answer := forward()
	w.WriteHeader(status)
	_, _ = w.Write(answer)
}

func loseAnswer(_ http.ResponseWriter, _ *http.Request, forward func() (int, []byte)) {
	forward()
	panic(http.ErrAbortHandler)
}

func neverAnswer(_ http.ResponseWriter, r *http.Request, _ func() (int, []byte)) {
	<-r.Context().Done()
}

func answerWith(status int, body string) trap {
	return func(w http.ResponseWriter, _ *http.Request, _ func() (int, []byte)) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}
