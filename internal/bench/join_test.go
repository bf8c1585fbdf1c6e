package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestJoinChecksCatchFaults(t *testing.T) {
	good := string(order(1).joined(levelAt(1))) + "\n" + string(order(2).joined(levelAt(2))) + "\n"
	for fault, output := range map[string]string{
		"none":             good,
		"a lost row":       good[strings.Index(good, "\n")+1:],
		"a stale level":    strings.Replace(good, `"user_level":"`, `"user_level":"1`, 1),
		"a missing row":    strings.Replace(good, `"site2"`, "null", 1),
		"a number as text": strings.Replace(good, `"id":2`, `"id":"2"`, 1),
	} {
		_, check := wideLines.read(strings.NewReader(output), 2)
		assert.Equal(t, fault == "none", check() == nil, fault)
		var got tally
		for line := range bytes.Lines([]byte(output)) {
			got.addFact(0, bytes.TrimSpace(line))
		}
		assert.Equal(t, fault == "none", got.check(tallyJoined(2)) == nil, fault)
	}
}
