package kafkacdc_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
)

func TestSeveralTopics(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){
		"each keeps its offsets":      topicsKeepTheirOffsets,
		"members share them":          membersShareTopics,
		"a gap is one topic's":        gapInOneTopic,
		"one is deleted":              func(t *testing.T) { oneTopicMadeAnew(t) },
		"one is deleted, no group":    func(t *testing.T) { oneTopicMadeAnew(t, noGroup) },
		"one is missing, or repeated": badTopics,
	})
}

func beside(others ...*topic) tweak {
	return func(c *kafkacdc.SourceConfig) {
		for _, other := range others {
			c.MoreTopics = append(c.MoreTopics, other.name)
		}
	}
}

func topicsKeepTheirOffsets(t *testing.T) {
	a, b, c := newTopic(t, 1), newTopic(t, 2), newTopic(t, 1)
	a.sendIDs(0, 1, 2, 3)
	b.sendIDs(1, 4)
	c.sendIDs(0, 5, 6)
	require.Equal(t, []int{1, 2, 3}, a.drain())
	require.ElementsMatch(t, []int{1, 2, 3, 4, 5, 6}, a.drain(beside(b, c), noGroup))
	require.ElementsMatch(t, []int{4, 5, 6}, a.drain(beside(b, c)))

	b.sendIDs(1, 7)
	batch := read(t, a.source(beside(c, b)), 1)
	require.Equal(t, b.position(1, 1), batch.Changes[0].Position)
	require.Equal(t, []cdc.Position{b.position(1, 2)}, batch.Reached)
	require.Equal(t, &cdc.Claim{Job: "kafka:" + a.name + "/" + a.name, Total: 4, Topics: []string{a.name, c.name, b.name}, Parts: []cdc.Part{
		{Start: a.position(0, 3), Resumed: true},
		{Index: 1 << 20, Start: c.position(0, 2), Resumed: true},
		{Index: 2 << 20, Start: b.position(0, 0)},
		{Index: 2<<20 + 1, Start: b.position(1, 1), Resumed: true},
	}}, batch.Claim)
	for _, part := range batch.Claim.Parts {
		index, _ := batch.Claim.Index(part.Start)
		require.Equal(t, part.Index, index)
	}
}

func membersShareTopics(t *testing.T) {
	a, b := newTopic(t, 1), newTopic(t, 1)
	first := a.source(beside(b))
	until(t, first, parts(2))
	require.NoError(t, first.Commit(deadline(t)))
	second := a.source(beside(b))
	require.NotEqual(t, until(t, second, parts(1)).Claim.Parts[0].Start.Name, until(t, first, parts(1)).Claim.Parts[0].Start.Name)
	a.sendIDs(0, 1)
	b.sendIDs(0, 2)
	require.ElementsMatch(t, []int{1, 2}, ids(slices.Concat(read(t, first, 1).Changes, read(t, second, 1).Changes)))
}

func gapInOneTopic(t *testing.T) {
	a, b := newTopic(t, 1), newTopic(t, 1)
	a.sendIDs(0, 1)
	b.sendIDs(0, 2)
	a.drain(beside(b))
	b.sendIDs(0, 3, 4)
	b.deleteBefore(3)
	_, err := a.runOnce(beside(b))
	require.ErrorContains(t, err, "an offset in "+b.name+" is out of range")
	require.Equal(t, []cdc.Part{
		{Start: a.position(0, 1), Resumed: true},
		{Index: 1 << 20, Start: b.position(0, 3), Gap: "in " + b.name + " partition 0 the group is at offset 1, and the log runs from 3 to 3"},
	}, until(t, selecting(a.source(beside(b)), cdc.Selection{Heals: true}), parts(2)).Claim.Parts)
}

func oneTopicMadeAnew(t *testing.T, tweaks ...tweak) {
	a, b := newTopic(t, 1), newTopic(t, 1)
	a.sendIDs(0, 1)
	b.sendIDs(0, 2)
	source := selecting(a.source(append(tweaks, beside(b))...), cdc.Selection{Heals: true})
	read(t, source, 2)
	require.NoError(t, source.Commit(deadline(t)))
	b.makeAnew()

	claim := until(t, source, func(batch cdc.Batch) bool { return len(batch.Claim.Parts) == 2 && batch.Claim.Parts[1].Gap != "" }).Claim
	require.Equal(t, cdc.Part{Start: a.position(0, 1), Resumed: true}, claim.Parts[0])
	require.Equal(t, b.position(0, 0), claim.Parts[1].Start)
	b.sendIDs(0, 3)
	require.Equal(t, []int{3}, ids(read(t, source, 1).Changes))
}

func badTopics(t *testing.T) {
	a := newTopic(t, 1)
	_, err := a.runOnce(beside(&topic{name: a.name + "-missing"}))
	require.ErrorContains(t, err, "topic "+a.name+"-missing does not exist")
	for name, problem := range map[string]string{"a": "named twice", "": "MoreTopics must be"} {
		_, err = kafkacdc.NewSource(kafkacdc.SourceConfig{Brokers: []string{a.broker}, Topic: "a", MoreTopics: []string{name}, Decoder: newDecoder()})
		require.ErrorContains(t, err, problem)
	}
}
