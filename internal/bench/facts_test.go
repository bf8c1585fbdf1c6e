package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheCheckOfFactsCatchesFaults(t *testing.T) {
	sum := func(kind int, fact string) (got tally) { got.addFact(kind, []byte(fact)); return got }
	const fact = `{"id":1,"amount":1.50,"ts":2}`
	want := sum(1, fact)
	assert.NoError(t, sum(1, `{"ts":2,"id":1,"amount":1.50}`).check(want))
	assert.Error(t, sum(2, fact).check(want), "another topic")
	for _, amount := range []string{`"amount":1.5,`, `"amount":"1.50",`, "", `"amount":1.50,"more":1,`} {
		assert.Error(t, sum(1, strings.Replace(fact, `"amount":1.50,`, amount, 1)).check(want), amount)
	}
}
