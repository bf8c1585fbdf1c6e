package dimjob_test

import (
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestThePageOfAJobWithNoStore(t *testing.T) {
	r := newRig(t)
	r.Store, r.Facts = nil, new(factJournal)
	page := func() string {
		reply := httptest.NewRecorder()
		r.job.StatusPage().ServeHTTP(reply, httptest.NewRequest("GET", "/", nil))
		return reply.Body.String()
	}
	r.start()
	assert.Contains(t, page(), "This instance has read nothing yet")
	r.rules.set(factRule("f", "dwd_f", "id"))
	r.add("d.f", "insert", `{"id":1}`)
	r.waitForCommit()
	r.until("the job has counted the commit", func() bool { return r.job.Stats().Commits > 0 })
	assert.Contains(t, page(), "All is well.")
	assert.Contains(t, page(), "sent 1 fact to dwd_f")
	assert.Contains(t, page(), "</html>")
}
