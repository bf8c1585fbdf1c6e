package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

func TestChaosStoreOutage(t *testing.T) {
	t.Parallel()
	t.Run("short", func(t *testing.T) { storeOutage(t, 3*time.Second, 60) })
	t.Run("long", func(t *testing.T) {
		testenv.Long(t)
		storeOutage(t, 2*time.Minute, 600)
	})
}

// storeOutage sends a MiB in each of so many steps while the store is down: far
// more than the job's memory may grow by.
func storeOutage(t *testing.T, length time.Duration, steps int) {
	const keys, mayGrow = 128, 24 << 20
	topic, schema := newTopic(t, testenv.Kafka(t)), testenv.Name("outage")
	store, link := newPhoenix(t, testenv.Phoenix(t), schema), testenv.NewProxy(t, testenv.Phoenix(t))
	job := clitest.Command(t, clitest.Listen, "-source", topic.address(""), "-rules", writeFile(t, "rules.csv", oneRule),
		"-store", link.URL.JoinPath(schema).String(), "-store-settle=1s").Start()
	padding := strings.Repeat("x", 1<<20/keys)
	var want []string
	send := func(step int) {
		records := make([]*kgo.Record, keys)
		for i := range records {
			id := 10000 + step + i // The first key of each step never changes again.
			text := message("t", "update", fmt.Sprintf(`{"id":%d,"name":"%d","padding":"%s"}`, id, step, padding))
			records[i] = kgo.KeyStringRecord(fmt.Sprint(id), text)
			want = append(want[:step+i], fmt.Sprintf("ID=%d NAME=%d", id, step))
		}
		require.NoError(t, topic.client.ProduceSync(t.Context(), records...).FirstErr())
	}
	caughtUp := func() bool { return topic.lag("") == 0 && job.IsReady() }
	send(0)
	job.Until("it is ready", caughtUp)

	link.SetDown(true)
	assert.False(t, job.IsReady(), "though it has nothing to write")
	var heap, goroutines []float64
	for step := 1; step <= steps; step++ {
		send(step)
		time.Sleep(length / time.Duration(steps))
		if step%(steps/10) == 0 {
			assert.False(t, job.IsReady())
			heap, goroutines = append(heap, job.Metric("go_memstats_heap_inuse_bytes")), append(goroutines, job.Metric("go_goroutines"))
		}
	}
	t.Logf("heap: %.0f; goroutines: %.0f; resident: %.0f", heap, goroutines, job.Metric("process_resident_memory_bytes"))
	assert.Positive(t, heap[0])
	assert.Less(t, slices.Max(heap)-heap[0], float64(mayGrow))
	assert.Less(t, slices.Max(goroutines)-goroutines[0], 10.0)
	status, _ := job.Get("/healthz")
	assert.Equal(t, http.StatusOK, status)
	job.Reaches("dimflow_job_store_failing", 1)
	job.Reaches("dimflow_kafka_source_lag_records", float64(steps*keys))

	link.SetDown(false)
	job.Until("it has recovered", caughtUp)
	assert.Equal(t, want, dimtest.Lines(store, "dim_t"))
	assert.Zero(t, job.Metric("dimflow_job_store_failing"))
	job.Terminate()
}
