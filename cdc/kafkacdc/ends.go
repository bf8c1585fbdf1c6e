package kafkacdc

import (
	"maps"
	"slices"
	"sort"
	"time"
)

const maxEnds = 1024

// topicEnds is the last stable offsets, which were asked for after a time. A source
// that has delivered up to them has delivered all that the topic held then.
type topicEnds struct {
	at   time.Time
	ends offsets
	seen time.Time // when they were first known
}

// endsHistory holds the ends that the source has yet to reach, oldest first. With
// only one, a reader that is an hour behind would hear of its progress once an hour.
type endsHistory []topicEnds

func (h *endsHistory) add(now topicEnds) {
	past := *h
	switch n := len(past); {
	case n > 0 && maps.Equal(past[n-1].ends, now.ends):
		past, now.seen = past[:n-1], past[n-1].seen
	case n == maxEnds: // The one that is missed least goes.
		span := func(i int) time.Duration { return past[i+1].at.Sub(past[i-1].at) }
		closest := 1
		for i := 2; i < n-1; i++ {
			if span(i) < span(closest) {
				closest = i
			}
		}
		past = slices.Delete(past, closest, closest+1)
	}
	past = append(past, now)
	*h = past
}

// existedBy returns when the first ends that cover some records were seen, or else now.
func (h endsHistory) existedBy(cover func(offsets) bool, now time.Time) time.Time {
	if i := sort.Search(len(h), func(i int) bool { return cover(h[i].ends) }); i < len(h) {
		return h[i].seen
	}
	return now
}

// take drops the ends that are reached, and returns the time of the last, or zero.
func (h *endsHistory) take(reached func(offsets) bool) (at time.Time) {
	for len(*h) > 0 && reached((*h)[0].ends) {
		at, *h = (*h)[0].at, (*h)[1:]
	}
	return at
}
