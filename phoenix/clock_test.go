package phoenix

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Writers with wrong, drifting clocks and slow readings write one after another.
func TestStampsRiseFromWriterToWriterAndAreNeverSentEarly(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	start := time.Unix(1_800_000_000, 0)
	truth := start
	pass := func(most time.Duration) { truth = truth.Add(time.Duration(random.Int64N(int64(most)))) }
	type writer struct {
		storeClock
		offset, drift time.Duration
	}
	writers := []*writer{{offset: time.Minute, drift: 11_000}, {offset: -time.Minute, drift: -11_000}, {drift: 1 << 60}}
	var last int64
	for range 20_000 {
		w := writers[random.IntN(len(writers))]
		local := func() time.Time { return truth.Add(w.offset + truth.Sub(start)/w.drift) }
		if w.age(local()) > staleAfter || random.IntN(50) == 0 {
			asked := local()
			pass(300 * time.Millisecond)
			reading := truth.UnixMilli()
			pass(300 * time.Millisecond)
			w.observe(reading, asked, local())
		}
		stamp := w.stamp(local())
		require.Greater(t, stamp, max(last, truth.UnixMilli()))
		truth = truth.Add(w.until(stamp, local()))
		for w.until(stamp, local()) > 0 {
			pass(time.Microsecond * 20)
		}
		require.GreaterOrEqual(t, truth.UnixMilli(), stamp)
		w.use(stamp)
		if last = stamp; random.IntN(100) == 0 {
			pass(time.Minute)
		}
	}
}

func TestStampsFollowAClockThatIsSetButNeverFall(t *testing.T) {
	var c storeClock
	now := time.Unix(0, 0)
	c.observe(1_000_000, now, now)
	c.observe(1_060_000, now, now)
	stamp := c.stamp(now)
	assert.InDelta(t, 1_060_000, stamp, 2)
	c.use(stamp)
	c.observe(1_000_000, now, now)
	assert.Equal(t, stamp+1, c.stamp(now))
	assert.Greater(t, c.until(stamp+1, now), time.Minute)
}
